"""The systems, and the two ways to time them: alone in a process, or in turns."""

import os
import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers as tf

import hf_lengthreward as hlr

from .turns import take_turns

Translate = Callable[[Sequence[str], int], list[list[int]]]  # (texts, the most tokens) → output ids


@dataclass(frozen=True)
class Run:
    system: str  # "transformers", "ours" or "ctranslate2", perhaps with "-int8", or one of our switches
    model: str
    converted: Path  # CTranslate2's copy of the model
    texts: list[str]
    num_beams: int
    batch_size: int
    max_tokens: int
    forced_length: bool
    device: str
    dtype: str
    workers: int  # batches that are decoded at the same time ...
    threads: int  # ... and the threads of each


def measure_in_turns(runs: list[Run], passes: int) -> list[dict[str, Any]]:
    """Runs of one model on the same texts, on one thread. A busy or drifting machine slows them all alike."""
    tokenizer, order = _prepare(runs[0])
    distinct = {(run.system, run.num_beams): run for run in runs}  # its batch sizes share one copy of the model
    loaded = {entry: _load(run, tokenizer) for entry, run in distinct.items()}
    texts = [runs[0].texts[index] for index in order]
    for translate in loaded.values():
        translate(texts[-1:], 2)
    systems = {index: (loaded[run.system, run.num_beams], run.batch_size) for index, run in enumerate(runs)}
    found = [take_turns(systems, texts, runs[0].max_tokens) for _ in range(passes)]
    results = []
    for index in systems:
        seconds, outputs = [each[index][0] for each in found], _texts(found[0][index][1], order, tokenizer)
        mean = sum(map(sum, seconds)) / passes
        results.append({"seconds": mean, "by_sentence": seconds, "peak_bytes": None, "outputs": outputs})
    return results


def measure(run: Run) -> dict[str, Any]:
    """Alone, so that the peak memory is its own. Loading and a warm-up are not timed: two steps, or on a GPU a pass."""
    tokenizer, order = _prepare(run)
    translate = _load(run, tokenizer)
    batches = [order[first : first + run.batch_size] for first in range(0, len(order), run.batch_size)]

    def ids_of(batch: list[int]) -> list[list[int]]:
        return translate([run.texts[index] for index in batch], run.max_tokens)

    translate([run.texts[order[-1]]], 2)
    for batch in batches if run.device != "cpu" or run.system.endswith("compile") else ():
        ids_of(batch)
    # With one thread, CPU time is the wall time of an idle machine, and other programs disturb it less.
    clock = time.process_time if (run.device, run.workers, run.threads) == ("cpu", 1, 1) else time.perf_counter
    with ThreadPoolExecutor(run.workers, initializer=torch.set_num_threads, initargs=(run.threads,)) as pool:
        start = clock()
        outputs = [ids for found in (pool.map if run.workers > 1 else map)(ids_of, batches) for ids in found]
        seconds = clock() - start
    assert torch.get_num_threads() == run.threads
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if run.device != "cpu":
        peak = torch.cuda.max_memory_allocated()  # blind to CTranslate2
    return {"seconds": seconds, "peak_bytes": peak, "outputs": _texts(outputs, order, tokenizer)}


def _prepare(run: Run) -> tuple[Any, list[int]]:
    """The tokenizer, and the order of the texts: longest first."""
    torch.set_num_threads(run.threads)
    tf.logging.disable_progress_bar()
    tokenizer = tf.AutoTokenizer.from_pretrained(run.model)
    return tokenizer, sorted(range(len(run.texts)), key=lambda index: -len(tokenizer(run.texts[index]).input_ids))


def _texts(outputs: list[list[int]], order: list[int], tokenizer: Any) -> list[str]:
    return tokenizer.batch_decode(
        [ids for _, ids in sorted(zip(order, outputs, strict=True))], skip_special_tokens=True
    )


def _load(run: Run, tokenizer: Any) -> Translate:
    return (_ctranslate2 if run.system.startswith("ctranslate2") else _generate)(run, tokenizer)


def _generate(run: Run, tokenizer: Any) -> Translate:
    model = tf.AutoModelForSeq2SeqLM.from_pretrained(run.model, dtype=run.dtype).to(run.device)
    switches = dict.fromkeys(run.system.split("-")[1:], True)
    if run.system != "transformers":
        hlr.enable(model)

    def translate(texts: Sequence[str], max_tokens: int) -> list[list[int]]:
        inputs = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False).to(run.device)
        lengths = {"max_new_tokens": max_tokens} | ({"min_new_tokens": max_tokens - 1} if run.forced_length else {})
        # early_stopping=True is CTranslate2's stop rule, and Transformers' fastest.
        return model.generate(**inputs, **lengths, **switches, num_beams=run.num_beams, early_stopping=True).tolist()

    return translate


def load_ctranslate2() -> Any:
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")  # it stops at AVX2 unless asked
    import ctranslate2

    return ctranslate2


def _ctranslate2(run: Run, tokenizer: Any) -> Translate:
    precision = "int8" if run.system.endswith("int8") else run.dtype
    translator = load_ctranslate2().Translator(
        str(run.converted), run.device, compute_type=precision, inter_threads=run.workers, intra_threads=run.threads
    )

    def translate(texts: Sequence[str], max_tokens: int) -> list[list[int]]:
        sources = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(texts).input_ids]
        most = max_tokens - run.forced_length  # it does not count the end token that the others are forced to
        lengths = {"max_decoding_length": most, "min_decoding_length": most if run.forced_length else 0}
        results = translator.translate_batch(sources, beam_size=run.num_beams, **lengths)
        return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    return translate


def convert(model: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model).convert(str(folder), force=True)
