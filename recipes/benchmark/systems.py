"""One timed run of one system. Each runs in a process of its own, so that the peak memory is its own."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers as tf

import hf_lengthreward as hlr

SYSTEMS = ("transformers", "ours", "ctranslate2", "ours-int8", "ctranslate2-int8")
Translate = Callable[[list[str], int], list[list[int]]]  # (texts, the most tokens) → output ids


@dataclass(frozen=True)
class Run:
    system: str
    model: str
    converted: Path  # CTranslate2's copy of the model
    texts: list[str]
    num_beams: int
    batch_size: int
    max_tokens: int
    forced_length: bool
    device: str
    dtype: str
    threads: int


def measure(run: Run) -> dict[str, Any]:
    """Translate the texts, sorted by length. Loading and a warm-up are not timed: two steps, or on a GPU a batch."""
    torch.set_num_threads(run.threads)
    tf.logging.disable_progress_bar()
    tokenizer = tf.AutoTokenizer.from_pretrained(run.model)
    translate = (_ctranslate2 if run.system.startswith("ctranslate2") else _generate)(run, tokenizer)
    order = sorted(range(len(run.texts)), key=lambda index: -len(tokenizer(run.texts[index]).input_ids))
    translate([run.texts[order[-1]]], 2)
    if run.device != "cpu":
        translate([run.texts[index] for index in order[: run.batch_size]], run.max_tokens)
    # With one thread, CPU time is the wall time of an idle machine, and other programs disturb it less.
    clock = time.process_time if (run.device, run.threads) == ("cpu", 1) else time.perf_counter
    outputs: dict[int, str] = {}
    start = clock()
    for first in range(0, len(order), run.batch_size):
        batch = order[first : first + run.batch_size]
        ids = translate([run.texts[index] for index in batch], run.max_tokens)
        outputs.update(zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
    seconds = clock() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if run.device != "cpu":
        peak = torch.cuda.max_memory_allocated()  # blind to CTranslate2
    return {"seconds": seconds, "peak_bytes": peak, "outputs": [outputs[index] for index in sorted(outputs)]}


def _generate(run: Run, tokenizer: Any) -> Translate:
    model = tf.AutoModelForSeq2SeqLM.from_pretrained(run.model, dtype=run.dtype).to(run.device)
    if run.system != "transformers":
        hlr.enable(model, int8=run.system.endswith("int8"))

    def translate(texts: list[str], max_tokens: int) -> list[list[int]]:
        inputs = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False).to(run.device)
        lengths = {"max_new_tokens": max_tokens} | ({"min_new_tokens": max_tokens - 1} if run.forced_length else {})
        # early_stopping=True is CTranslate2's stop rule, and Transformers' fastest.
        return model.generate(**inputs, **lengths, num_beams=run.num_beams, early_stopping=True).tolist()

    return translate


def _ctranslate2(run: Run, tokenizer: Any) -> Translate:
    import ctranslate2

    precision = "int8" if run.system.endswith("int8") else run.dtype
    translator = ctranslate2.Translator(
        str(run.converted), run.device, compute_type=precision, intra_threads=run.threads
    )

    def translate(texts: list[str], max_tokens: int) -> list[list[int]]:
        sources = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(texts).input_ids]
        most = max_tokens - run.forced_length  # it does not count the end token that the others are forced to
        lengths = {"max_decoding_length": most, "min_decoding_length": most if run.forced_length else 0}
        results = translator.translate_batch(sources, beam_size=run.num_beams, **lengths)
        return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    return translate


def convert(model: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model).convert(str(folder), force=True)
