"""A short request gets past any other, and a hang-up stops any work. These count steps and calls, never seconds."""

import json
import sys
import threading
from contextlib import contextmanager

import pytest

from hf_lengthreward.apps.serve.service import Service
from hf_lengthreward.core.callers import on_check_in
from hf_lengthreward.core.decoders import encoder
from hf_lengthreward.text import splitting
from tests.apps.serve.conftest import PAIR, sent
from tests.text.crowd import PATIENCE, Crowd, started, until
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:the target language")
SHORT, RUN_ON = "w5 w6", " ".join(["w10"] * 100)
RUN_ONS = [f"{RUN_ON} w{20 + n}" for n in range(20)]
STEPS = 6  # of every search


def tiny_service(**options):
    lengths = {"min_new_tokens": STEPS, "max_new_tokens": STEPS}
    model = tiny_model(max_position_embeddings=256)
    return Service.of(model, tiny_tokenizer(), None, source_lang="en", target_lang="de", **lengths | options)


@contextmanager
def hanging_up(server, q):
    """The client waits while the block runs. After it, the server knows that the client has gone."""
    body = json.dumps({"q": q} | PAIR)
    with sent(server, f"Content-Type: application/json\r\nContent-Length: {len(body)}", body):
        yield
    until(lambda: not server.state.admission.sizes)
    assert server.get("/health").ok  # so the event loop has passed the cancellation on


def wait_until_idle(crowd):
    until(lambda: "hf_lengthreward" not in [each.name for each in threading.enumerate()])
    until(lambda: not crowd.scheduler._running)


class Gate:
    """Counts the calls of a function, and holds the first one up."""

    def __init__(self, monkeypatch, module, name):
        self.calls, self.is_reached, self.go_on, real = 0, threading.Event(), threading.Event(), getattr(module, name)

        def held(*args):
            self.calls += 1
            self.is_reached.set()
            assert self.go_on.wait(PATIENCE)
            return real(*args)

        monkeypatch.setattr(module, name, held)


@pytest.mark.parametrize("slow", [[RUN_ON], RUN_ONS, tiny_texts(60)], ids=len)
def test_a_short_request_waits_for_one_step_of_a_slow_one(serve, monkeypatch, slow):
    service = tiny_service(faithful=False)
    server, crowd, longest = serve(service), Crowd(service.translator.model, monkeypatch), []
    held = crowd.hold(server.translate, slow)
    crowd.on_step = lambda beam: longest.append(beam.batch.source_lengths.max())
    replies = crowd.results(held, crowd.queue(server.translate, SHORT))
    assert [length == 3 for length in longest] == [False] + [True] * STEPS + [False] * (STEPS - 1)
    assert [reply.json()["translatedText"] for reply in replies] == [
        service.translator(slow),
        *service.translator([SHORT]),
    ]


def test_a_short_request_shares_no_batch_with_a_run_on_that_waits_before_it(serve, monkeypatch):
    service = tiny_service(faithful=False)
    server, crowd = serve(service), Crowd(service.translator.model, monkeypatch)
    held = crowd.hold(server.translate, "w7")
    crowd.results(held, crowd.queue(server.translate, RUN_ON), crowd.queue(server.translate, SHORT))
    assert crowd.sizes == [1, 1, 1]


def test_a_short_request_gets_past_a_repair_and_a_hang_up_ends_it(serve, monkeypatch):
    service = tiny_service(faithful=False, glossary={"w10": "w20 w21"})
    server, crowd = serve(service), Crowd(service.translator.model, monkeypatch)
    in_repair, hung_up, steps = threading.Semaphore(0), threading.Event(), []

    def on_step(beam):
        steps.append(is_slow := beam.batch.source_lengths.max() > 3)
        if is_slow and sum(steps) == STEPS + 1:
            in_repair.release()
            until(crowd.waiting)
        elif is_slow and sum(steps) == STEPS + 2:
            assert hung_up.wait(PATIENCE)

    crowd.on_step = on_step
    with hanging_up(server, RUN_ON):
        assert in_repair.acquire(timeout=PATIENCE)
        assert server.translate(SHORT).ok
        until(lambda: sum(steps) == STEPS + 2)
    hung_up.set()
    wait_until_idle(crowd)
    assert steps == [True] * (STEPS + 1) + [False] * STEPS + [True]


def test_a_short_request_waits_for_one_part_of_a_slow_ones_encoder(serve, monkeypatch):
    service = tiny_service(faithful=False)
    service.warm_up()
    server, crowd = serve(service), Crowd(service.translator.model, monkeypatch)
    gate, parts = Gate(monkeypatch, encoder.Padding, "remove"), []
    crowd.on_step = lambda beam: parts.append((len(beam.batch.places), gate.calls))
    slow = started(server.translate, RUN_ONS)
    assert gate.is_reached.wait(PATIENCE)
    short = crowd.queue(server.translate, SHORT)
    gate.go_on.set()
    assert all(reply.ok for reply in crowd.results(slow, short))
    assert parts[:STEPS] == [(1, 3)] * STEPS  # one part of the slow one's, its own, and its keys
    assert parts[STEPS][1] > 10


def test_a_hang_up_ends_the_encoder(serve, monkeypatch):
    service = tiny_service(faithful=False)
    service.warm_up()
    server, crowd = serve(service), Crowd(service.translator.model, monkeypatch)
    gate = Gate(monkeypatch, encoder.Padding, "remove")
    with hanging_up(server, RUN_ONS):
        assert gate.is_reached.wait(PATIENCE)
    gate.go_on.set()
    wait_until_idle(crowd)
    assert (gate.calls, crowd.steps) == (1, [])


def test_a_hang_up_ends_the_preparation_of_one_long_text(serve, monkeypatch):
    service = tiny_service(faithful=True)
    server, crowd = serve(service), Crowd(service.translator.model, monkeypatch)
    gate = Gate(monkeypatch, splitting, "sentence_ranges")
    with hanging_up(server, "w5 w6\n" * 100):
        assert gate.is_reached.wait(PATIENCE)
    gate.go_on.set()
    wait_until_idle(crowd)
    assert (gate.calls, crowd.steps) == (1, [])


FILES = {
    "txt": "Open the door of room {0}, {{name}}. ",
    "srt": "{0}\n00:00:01,000 --> 00:00:09,000\nOpen the door of room {0}.\n\n",
    "html": "<p>Open the <b>door</b> of room {0}.</p>",
    "md": "Open the *door* of room {0}.\n\n",
    "po": 'msgid "Open the door of room {0}, %s."\nmsgstr ""\n\n',
    "yaml": 'key{0}: "Open the door of room {0}, {{name}}."\n',
}


@pytest.mark.parametrize("suffix", FILES)
def test_no_phase_of_the_work_on_a_file_goes_far_without_checking_in(service_of, suffix):
    def translate(count):
        content = "".join(FILES[suffix].format(number + 1) for number in range(count))
        service.file(f"a.{suffix}", content.encode(), ("en", "de"))

    def count_call(frame, event, _):
        stretches[-1] += event == "call" and "hf_lengthreward" in frame.f_code.co_filename

    service, stretches, before = service_of(), [0], sys.getprofile()
    translate(2)  # fills the caches
    try:
        sys.setprofile(count_call)
        with on_check_in(lambda: stretches.append(0)):
            translate(100)
    finally:
        sys.setprofile(before)
    assert max(stretches) < 0.1 * sum(stretches)
