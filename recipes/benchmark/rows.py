"""The rows of the table. A row yields its systems by name, ours first, each as a function that loads it.

A system takes a turn's inputs, without the prefix, and returns their outputs as text.
"""

import atexit
import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.apps.benchmark.meters import System
from hf_lengthreward.apps.benchmark.systems import (
    CTRANSLATE2,
    OURS,
    TRANSFORMERS,
    generate,
    import_ctranslate2,
    search_settings,
)

from .models import Subject
from .script import in_sorted_batches

Row = Iterator[tuple[str, Callable[[], System]]]


def _batched(subject: Subject, system: System, size: int | None = None) -> System:
    size = size or subject.args.batch_size
    return lambda texts: in_sorted_batches(system, size, [subject.prefix + text for text in texts])


def _generate(subject: Subject, load: Callable[[], Any], enabled: bool, **options: Any) -> System:
    model = hlr.enable(load()) if enabled else load()
    system = partial(generate, model, subject.tokenizer, **{"num_beams": subject.beams} | options)
    return _batched(subject, system, None if enabled else subject.args.transformers_batch_size)


def _ctranslate2(subject: Subject, precision: str = "float32", **options: Any) -> System:
    return _batched(subject, partial(subject.ctranslate2(precision), **{"num_beams": subject.beams} | options))


def _both(subject: Subject, load: Callable[[], Any], **options: Any) -> Row:
    yield OURS, partial(_generate, subject, load, True, **options)
    yield TRANSFORMERS, partial(_generate, subject, load, False, **options)


def _peers(subject: Subject) -> Row:
    yield TRANSFORMERS, partial(_generate, subject, subject.load, False)
    yield CTRANSLATE2, partial(_ctranslate2, subject)


# generate() in each mode.


def beam(subject: Subject) -> Row:
    yield OURS, partial(_generate, subject, subject.load, True)
    yield from _peers(subject)


def greedy(subject: Subject) -> Row:
    yield from _both(subject, subject.load, num_beams=1)
    yield CTRANSLATE2, partial(_ctranslate2, subject, num_beams=1)


def sampling(subject: Subject) -> Row:
    def seeded(load: Callable[[], System]) -> System:
        system = load()

        def sample(texts: Sequence[str]) -> list[str]:
            torch.manual_seed(0)
            return system(texts)

        return sample

    for name, load in _both(subject, subject.load, num_beams=1, do_sample=True, temperature=0.7, top_k=50, top_p=0.9):
        yield name, partial(seeded, load)
    theirs: dict[str, Any] = {"sampling_temperature": 0.7, "sampling_topk": 50, "sampling_topp": 0.9}
    yield CTRANSLATE2, partial(_ctranslate2, subject, num_beams=1, **theirs)


def scores(subject: Subject) -> Row:
    yield from _both(subject, subject.load, output_scores=True, return_dict_in_generate=True)


def lora(subject: Subject) -> Row:
    """CTranslate2 can run only a merged adapter, which is the row `beam`."""

    def load() -> Any:
        import peft

        model = subject.load()
        torch.manual_seed(0)
        targets = ["q", "v"] if model.config.model_type == "t5" else ["q_proj", "v_proj"]
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_2_SEQ_LM", r=16, target_modules=targets))
        for name, weight in model.named_parameters():
            if "lora_B" in name:  # it starts at zero
                torch.nn.init.normal_(weight, std=0.001)
        return model.eval()

    yield from _both(subject, load)


def bfloat16(subject: Subject) -> Row:
    yield from _both(subject, partial(subject.load, "bfloat16"))


def autocast(subject: Subject) -> Row:
    for name, load in _both(subject, subject.load):
        yield name, lambda load=load: torch.autocast("cpu", torch.bfloat16)(load())  # type: ignore[misc]


def _inexact(subject: Subject, **switch: bool) -> Row:
    yield OURS, partial(_generate, subject, subject.load, True, **switch)
    yield TRANSFORMERS, partial(_generate, subject, subject.load, False)
    yield f"{CTRANSLATE2} int8", partial(_ctranslate2, subject, "int8")


def int8(subject: Subject) -> Row:
    yield from _inexact(subject, int8=True)


def fast(subject: Subject) -> Row:
    yield from _inexact(subject, fast=True)
    yield f"{CTRANSLATE2} int8 greedy", partial(_ctranslate2, subject, "int8", num_beams=1)


# The other interfaces. Transformers 5 has no text pipeline, command or server, so their peers are those of `beam`.


def trainer(subject: Subject) -> Row:
    """`Seq2SeqTrainer.evaluate()`, which also computes the loss. The sources serve as the labels."""

    def load(enabled: bool) -> System:
        model, tokenizer, args = subject.load(), subject.tokenizer, subject.args
        settings = tf.Seq2SeqTrainingArguments(
            str(args.output / "trainer"),
            per_device_eval_batch_size=args.batch_size if enabled else args.transformers_batch_size or args.batch_size,
            predict_with_generate=True,
            use_cpu=True,
            disable_tqdm=True,
        )
        outputs: list[str] = []

        def keep(found: Any) -> dict[str, float]:
            ids = np.where(found.predictions < 0, tokenizer.pad_token_id, found.predictions)
            outputs[:] = tokenizer.batch_decode(ids, skip_special_tokens=True)
            return {}

        collator = tf.DataCollatorForSeq2Seq(tokenizer, model)
        model = hlr.enable(model) if enabled else model
        runner = tf.Seq2SeqTrainer(model, settings, collator, processing_class=tokenizer, compute_metrics=keep)
        runner.remove_callback(tf.PrinterCallback)
        search = search_settings(model, subject.beams)  # evaluating writes max_length=20 into the generation config

        def evaluate(texts: Sequence[str]) -> list[str]:
            rows = [tokenizer(text, text_target=text, return_token_type_ids=False) for text in texts]
            runner.evaluate(rows, **search)
            return outputs

        return _batched(subject, evaluate, sys.maxsize)

    yield OURS, partial(load, True)
    yield TRANSFORMERS, partial(load, False)


def pipeline(subject: Subject) -> Row:
    def load() -> System:
        model = subject.load()
        pipe = hlr.pipeline("text2text-generation", model, tokenizer=subject.tokenizer, device="cpu")
        options = search_settings(model, subject.beams) | {"batch_size": subject.args.batch_size}
        return _batched(subject, lambda texts: [each["generated_text"] for each in pipe(texts, **options)], sys.maxsize)

    yield OURS, load
    yield from _peers(subject)


def _translator(subject: Subject, **options: Any) -> System:
    return hlr.Translator(subject.load(), subject.tokenizer, prefix=subject.prefix, num_beams=subject.beams, **options)


def translator(subject: Subject) -> Row:
    yield OURS, partial(_translator, subject)
    yield from _peers(subject)


def _command(subject: Subject, name: str) -> list[str]:
    options = ["--model", subject.path, "--prefix", subject.prefix, "--num-beams", str(subject.beams)]
    return [sys.executable, "-m", "hf_lengthreward", name, *options, "--device", "cpu"]


def command(subject: Subject) -> Row:
    """Each turn starts a process, so imports and loading count."""

    def run(program: list[str], prefix: str, texts: Sequence[str]) -> list[str]:
        lines = "".join(f"{prefix}{text}\n" for text in texts)
        done = subprocess.run(program, input=lines, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout.splitlines()

    def script(size: int, *more: Any) -> System:
        arguments = map(str, (subject.path, subject.beams, size, *more))
        return partial(run, [sys.executable, "-m", "recipes.benchmark.script", *arguments], subject.prefix)

    args = subject.args
    yield OURS, lambda: partial(run, _command(subject, "translate"), "")
    yield TRANSFORMERS, lambda: script(args.transformers_batch_size or args.batch_size)
    yield CTRANSLATE2, lambda: script(args.batch_size, subject.converted())


def _server(subject: Subject, *options: str) -> System:
    """`hf-lengthreward serve` on a free local port, until this program ends."""
    languages = ["--source-lang", "en", "--target-lang", "de"]
    program = [*_command(subject, "serve"), *languages, "--no-faithful", "--port", "0", *options]
    process, log = subprocess.Popen(program, stderr=subprocess.PIPE, text=True), ""
    atexit.register(process.terminate)
    while not (line := process.stderr.readline()).startswith("listening on"):  # type: ignore[union-attr]
        log += line
        if not line:
            raise SystemExit(log)

    def ask(texts: Sequence[str]) -> list[str]:
        connection = HTTPConnection("127.0.0.1", int(line.rpartition(":")[2]))
        body = json.dumps({"q": texts, "source": "en", "target": "de"})
        connection.request("POST", "/translate", body, {"Content-Type": "application/json"})
        reply = json.load(connection.getresponse())
        connection.close()
        return reply.get("translatedText") or sys.exit(f"the server said {reply}")

    return ask


def server(subject: Subject) -> Row:
    yield OURS, partial(_server, subject)
    yield from _peers(subject)


def callers(subject: Subject) -> Row:
    """Each of `--batch-size` callers sends one sentence, and the next as soon as it has the answer. Ours use `fast`.

    CTranslate2 merges no calls. So it also gets what a perfect batcher would give it: one sentence of every caller.
    """
    count = subject.args.batch_size

    def crowd(system: System, size: int = count) -> System:
        pool = ThreadPoolExecutor(size)
        return lambda texts: list(pool.map(lambda text: system([text])[0], texts))

    def batcher(**options: Any) -> System:
        system = _ctranslate2(subject, "int8", **options)
        return lambda texts: [out for first in range(0, len(texts), count) for out in system(texts[first:][:count])]

    yield OURS, lambda: crowd(_translator(subject, fast=True))
    yield "ours with one caller", lambda: crowd(_translator(subject, fast=True), 1)
    yield "ours over HTTP", lambda: crowd(_server(subject, "--fast"))
    yield f"{CTRANSLATE2} int8", lambda: crowd(_ctranslate2(subject, "int8"))
    yield f"{CTRANSLATE2} int8 batched", batcher
    yield f"{CTRANSLATE2} int8 batched greedy", partial(batcher, num_beams=1)


# Models that are not text-to-text. They have the rows `beam` and `int8`.


def _other_model(subject: Subject, call: Callable[..., list[str]], **switch: Any) -> Row:
    def load(enabled: bool) -> System:
        model = hlr.enable(subject.load(), **switch) if enabled else subject.load()
        size = not enabled and subject.args.transformers_batch_size
        return partial(in_sorted_batches, partial(call, model), size or subject.args.batch_size)

    yield OURS, partial(load, True)
    yield TRANSFORMERS, partial(load, False)


def five_shot(subject: Subject, **switch: bool) -> Row:
    tokenizer = subject.tokenizer
    tokenizer.pad_token, ends = tokenizer.eos_token, [tokenizer.eos_token_id, tokenizer("\n").input_ids[-1]]
    options = {"eos_token_id": ends, "pad_token_id": ends[0], "max_new_tokens": 64, "early_stopping": True}

    def call(model: Any, prompts: list[str]) -> list[str]:
        inputs = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
        rows = model.generate(**inputs, **options, num_beams=subject.beams)[:, inputs.input_ids.shape[1] :]
        return [text.strip() for text in tokenizer.batch_decode(rows, skip_special_tokens=True)]

    yield from _other_model(subject, call, **switch)


def whisper(subject: Subject, **switch: bool) -> Row:
    """The spectrograms are not timed."""
    decode = partial(subject.tokenizer.batch_decode, skip_special_tokens=True)
    precision = "int8" if switch else "float32"

    def call(model: Any, clips: list[np.ndarray]) -> list[str]:
        options = {"num_beams": subject.beams, "max_new_tokens": 200, "early_stopping": True}
        return decode(model.generate(torch.from_numpy(np.stack(clips)), language="en", task="transcribe", **options))

    def load() -> System:
        ctranslate2, threads = import_ctranslate2(), torch.get_num_threads()
        model = ctranslate2.models.Whisper(str(subject.converted()), compute_type=precision, intra_threads=threads)
        prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

        def transcribe(clips: list[np.ndarray]) -> list[str]:
            features = ctranslate2.StorageView.from_array(np.stack(clips))
            results = model.generate(features, [prompt] * len(clips), beam_size=subject.beams)
            return decode([result.sequences_ids[0] for result in results])

        return partial(in_sorted_batches, transcribe, subject.args.batch_size)

    yield from _other_model(subject, call, **switch)
    yield f"{CTRANSLATE2} {precision}", load


_OF_TEXT = (beam, greedy, sampling, scores, lora, bfloat16, autocast, int8, fast)
ROWS = {row.__name__: row for row in (*_OF_TEXT, trainer, pipeline, translator, command, server, callers)}
SAME_PEERS = {"beam", "int8", "fast", "pipeline", "translator", "server"}  # in these, one name means one system


def rows_of(model: str) -> dict[str, Callable[[Subject], Row]]:
    row = {"whisper": whisper, "five-shot": five_shot}.get(model)
    return dict(ROWS) if row is None else {"beam": row, "int8": partial(row, int8=True)}
