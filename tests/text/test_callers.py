"""Calls from several threads, and from asyncio."""

import asyncio
import gc
import signal
import subprocess
import sys
import threading
import weakref

import pytest
import torch

from hf_lengthreward import Translator, WordRewardScorer
from hf_lengthreward.core import callers
from hf_lengthreward.core.engine import decoding
from hf_lengthreward.core.engine.scheduler import Scheduler
from hf_lengthreward.core.search.constraint import PerSentence, of_batch
from hf_lengthreward.errors import InputError
from hf_lengthreward.text import translator as module
from tests.text.crowd import PATIENCE, Crowd, started, until
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

TEXTS = tiny_texts(40)
FIRST = ["w5 w6"]


@pytest.fixture
def translator():
    return Translator(
        tiny_model(), tiny_tokenizer(), word_reward=0.3, min_new_tokens=3, max_new_tokens=8, faithful=False
    )


@pytest.fixture
def crowd(translator, monkeypatch):
    return Crowd(translator.model, monkeypatch)


def test_calls_that_wait_share_a_batch_and_each_gets_what_it_would_alone(translator, crowd):
    other = Translator(
        translator.model,
        tiny_tokenizer(),
        word_reward=0.3,
        min_new_tokens=3,
        max_new_tokens=8,
        prefix="w9 ",
        faithful=False,
    )
    calls = [(translator, TEXTS[:1], {}), (translator, TEXTS[1:4], {"prefix": "w7 "}), (other, TEXTS[4:6], {})]
    calls += [(translator, TEXTS[6:8], {"num_beams": 2}), (translator, TEXTS[8:9], {"num_beams": 2})]
    held = crowd.hold(translator, FIRST)
    _, *found = crowd.results(held, *(crowd.queue(each.translate, texts, **own) for each, texts, own in calls))
    assert crowd.sizes == [1, 6, 3]
    assert found == [each.translate(texts, **own) for each, texts, own in calls]


def test_repairs_share_batches_and_each_caller_keeps_its_own_glossary(translator, crowd, monkeypatch):
    monkeypatch.setattr(crowd.scheduler, "_delay", lambda order: 0 if crowd.waiting() == 3 else 1)  # however late
    glossaries = [{"w10": f"w{20 + caller}"} for caller in range(3)]
    futures = [started(translator, ["w10 w11"], glossary=glossary) for glossary in glossaries]
    outputs = crowd.results(*futures)
    assert all(glossary["w10"] in text.split() for glossary, (text,) in zip(glossaries, outputs, strict=True))
    assert len(crowd.sizes) > 1 and min(crowd.sizes) >= 3
    monkeypatch.undo()
    assert outputs == [translator(["w10 w11"], glossary=glossary) for glossary in glossaries]


def test_scores_share_batches(translator, crowd, monkeypatch):
    sizes, real = [], decoding._forced
    monkeypatch.setattr(decoding, "_forced", lambda *given: sizes.append(len(given[1])) or real(*given))
    pairs = [(TEXTS[i : i + 2], TEXTS[i + 9 : i + 11]) for i in (0, 2)]
    _, *found = crowd.results(crowd.hold(translator, FIRST), *(crowd.queue(translator.score, *pair) for pair in pairs))
    assert sizes == [4]
    assert found == [translator.score(*pair) for pair in pairs]


def test_the_settings_of_opus_mt_stay_constraints_of_the_whole_batch(translator, crowd):
    translator.model.generation_config.update(bad_words_ids=[[0]], forced_eos_token_id=1, renormalize_logits=True)
    crowd.results(crowd.hold(translator, FIRST), *(crowd.queue(translator, [text]) for text in TEXTS[:2]))
    shared = of_batch([request.constraints for request in crowd.searches[1]])
    assert crowd.sizes == [1, 2] and len(shared) > 3 and not any(isinstance(each, PerSentence) for each in shared)


def test_a_short_call_gets_in_between_two_steps_of_a_long_one(translator, crowd):
    translator.model.train()
    long, short = crowd.results(crowd.hold(translator.translate, TEXTS), crowd.queue(translator.translate, FIRST))
    batches = [size for size, _ in crowd.steps]
    assert batches[:2] == [40, 1] and batches[-1] == 40
    assert all(module.training for module in translator.model.modules())
    assert (long, short) == (translator.translate(TEXTS), translator.translate(FIRST))


@pytest.mark.filterwarnings("ignore:the slower generic decoder")
def test_a_caller_under_autocast_shares_no_batch_with_one_that_is_not(translator, crowd):
    translator.model.lm_head.register_forward_hook(lambda *_: None)  # only the generic decoder heeds autocast

    def in_bfloat16():
        with torch.autocast("cpu", torch.bfloat16):
            return translator.translate(TEXTS[:2])

    async def awaited():
        with torch.autocast("cpu", torch.bfloat16):
            return await translator.atranslate(TEXTS[:2])

    held = crowd.hold(translator, FIRST)
    _, rounded, exact = crowd.results(held, crowd.queue(in_bfloat16), crowd.queue(translator.translate, TEXTS[:2]))
    assert rounded == in_bfloat16() == asyncio.run(awaited()) != exact == translator.translate(TEXTS[:2])


def test_a_batch_has_its_callers_number_of_threads_and_new_threads_keep_the_one_that_was_set_last(translator, crowd):
    seen, before = [], torch.get_num_threads()
    crowd.on_step = lambda beam: seen.append(torch.get_num_threads())
    try:
        for count in (2, 1, 1):
            torch.set_num_threads(count)
            seen.clear()
            asyncio.run(translator.atranslate(FIRST))
            assert {*seen, started(torch.get_num_threads).result(PATIENCE)} == {count}
    finally:
        torch.set_num_threads(before)


def test_scorers_of_a_users_class_that_only_seem_equal_share_no_batch(translator, crowd):
    class Aimed(WordRewardScorer):
        def __init__(self, aim):
            super().__init__(0.0)
            object.__setattr__(self, "aim", aim)

        def score(self, log_prob, length, source_length):
            return log_prob - 100 * abs(length - self.aim)

    options = {"max_new_tokens": 8, "faithful": False}
    both = [Translator(translator.model, tiny_tokenizer(), beam_scorer=Aimed(aim), **options) for aim in (2, 7)]
    _, *found = crowd.results(crowd.hold(translator, FIRST), *(crowd.queue(each, TEXTS[:1]) for each in both))
    assert crowd.sizes == [1, 1, 1] and found == [each(TEXTS[:1]) for each in both]


@pytest.mark.parametrize("error", [MemoryError, IndexError])
def test_one_callers_failure_is_its_own(translator, crowd, error):
    def fail(beam):
        if 20 in beam.batch.source_lengths:
            raise error("too much")

    crowd.on_step, calls = fail, [TEXTS[:1], ["w4 " * 19], TEXTS[1:3]]
    _, first, failed, last = crowd.results(crowd.hold(translator, FIRST), *(crowd.queue(translator, c) for c in calls))
    assert crowd.sizes[1] == 4 and type(failed) is error
    assert (first, last) == (translator(calls[0]), translator(calls[2]))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals")
def test_ctrl_c_ends_the_main_threads_call_and_no_other(translator, crowd):
    def interrupt(beam):
        if len(beam.sentences) == 2 and not interrupted.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            assert interrupted.wait(PATIENCE)

    def second_caller():
        until(crowd.waiting)
        return crowd.results(crowd.queue(translator, TEXTS[1:2]))[0]

    crowd.on_step, interrupted = interrupt, threading.Event()
    held, other = crowd.hold(translator, FIRST), started(second_caller)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    with pytest.raises(KeyboardInterrupt):
        translator(TEXTS[:1])
    signal.signal(signal.SIGINT, handler)
    interrupted.set()
    found = crowd.results(held, other)
    assert crowd.sizes == [1, 2]
    assert found == [translator(FIRST), translator(TEXTS[1:2])]


def test_a_slow_callback_holds_nobody_up_and_may_itself_translate(translator):
    small, inner = Translator(translator.model, tiny_tokenizer(), batch_size=2, max_new_tokens=4), []

    def on_progress(_):
        inner.append([started(translator, FIRST).result(PATIENCE), translator(FIRST)])

    assert small(TEXTS[:4], on_progress=on_progress) == small(TEXTS[:4])
    assert len(inner) > 1 and inner == [[translator(FIRST)] * 2] * len(inner)


def test_a_model_that_was_shared_can_be_freed():
    translator = Translator(tiny_model(), tiny_tokenizer(), max_new_tokens=2)
    asyncio.run(translator.atranslate(FIRST, prefix="w9 "))
    model, thread = weakref.ref(translator.model), Scheduler.of(translator.model)._thread
    del translator
    until(lambda: gc.collect() >= 0 and model() is None)
    thread.join(PATIENCE)
    assert not thread.is_alive()


def own_threads():
    return [thread for thread in threading.enumerate() if thread.name == "hf_lengthreward"]


def test_awaited_calls_share_batches_and_leave_no_thread(translator, crowd, monkeypatch):
    monkeypatch.setattr(callers, "MOST_THREADS", 12)

    async def main():
        calls = asyncio.gather(
            *map(translator.atranslate, [*([t] for t in TEXTS[:15]), [None]]), return_exceptions=True
        )
        await asyncio.to_thread(until, lambda: crowd.waiting() == 12)
        assert len(own_threads()) == 12
        crowd.go_on.set()
        return await calls

    crowd.hold(translator, FIRST)
    *found, refused = asyncio.run(main())
    assert crowd.sizes[1] == 12 and isinstance(refused, InputError)
    assert [each for (each,) in found] == translator.translate(TEXTS[:15])
    until(lambda: not own_threads())


def test_cancelled_calls_leave_the_queue_and_the_running_search(translator, crowd):
    async def main():
        queued, running, kept = (asyncio.ensure_future(translator.atranslate([text])) for text in TEXTS[:3])
        await asyncio.to_thread(until, lambda: crowd.waiting() == 3)
        queued.cancel()
        await asyncio.to_thread(until, lambda: crowd.waiting() == 2)

        async def cancel():
            running.cancel()
            await asyncio.wait([running])

        def on_step(beam):
            if len(beam.sentences) == 2:
                asyncio.run_coroutine_threadsafe(cancel(), loop).result(PATIENCE)

        crowd.on_step, loop = on_step, asyncio.get_running_loop()
        crowd.go_on.set()
        return await kept

    crowd.hold(translator, FIRST)
    found = asyncio.run(main())
    assert crowd.sizes == [1, 2]
    assert [live for size, live in crowd.steps if size == 2][:2] == [2, 1]
    assert found == translator.translate(TEXTS[2:3])


def test_a_long_call_that_is_cancelled_takes_no_further_step(translator, crowd):
    async def main():
        call, in_step, cancelled = asyncio.ensure_future(translator.atranslate(TEXTS)), *events
        crowd.on_step = lambda beam: (in_step.set(), cancelled.wait(PATIENCE))
        await asyncio.to_thread(in_step.wait, PATIENCE)
        call.cancel()
        await asyncio.wait([call])
        cancelled.set()

    events = threading.Event(), threading.Event()
    asyncio.run(main())
    until(lambda: not own_threads() and not crowd.scheduler._running)
    assert crowd.steps == [(40, 40)]


def test_a_call_that_is_cancelled_while_its_texts_are_prepared_prepares_no_more(translator, monkeypatch):
    def prepare(texts, *others):
        sizes.append(len(texts))
        callers.Caller.current().cancel()
        return real(texts, *others)

    real, sizes = module.prepare_lines, []
    monkeypatch.setattr(module, "prepare_lines", prepare)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(translator.atranslate(TEXTS * 10))
    assert sizes == [module.PREPARED_AT_ONCE]


def test_a_program_that_ends_in_the_middle_of_an_awaited_call_exits():
    program = """
import asyncio
from hf_lengthreward.core.callers import Caller, in_thread
def endless():
    loop.call_soon_threadsafe(loop.stop)
    while not Caller.current().has_left:
        pass
    print("left")
loop = asyncio.new_event_loop()
task = loop.create_task(in_thread(endless))
loop.run_forever()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=PATIENCE)
    assert (run.returncode, run.stdout) == (0, "left\n")
