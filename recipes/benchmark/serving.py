"""Time many callers who each send one sentence at a time, and a short call during a long one.

    OMP_NUM_THREADS=1 python -m recipes.benchmark.serving --source news.en --reference news.de

The systems take turns in rounds, so that the machine's drift meets all alike. Every system has one thread to compute.
"""

import argparse
import os
import queue
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tabulate import tabulate

import hf_lengthreward as hlr
from hf_lengthreward.text.readers.lines import read_lines
from hf_lengthreward.tuning.metrics.corpus import score_corpus

from .local_server import PREFIX, T5, LocalServer, local_server
from .systems import convert, load_ctranslate2

T = TypeVar("T")
System = tuple[Callable[[str], str], int]  # what a caller calls, and how many callers there are

FIRST_TEST_LINE, LONG_CALL = 1000, 400
IN_PROCESS = "ours"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True)
    parser.add_argument("--reference", required=True)
    parser.add_argument("--model", default=T5)
    parser.add_argument("--callers", type=int, default=16)
    parser.add_argument("--sentences", type=int, default=96, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--long-calls", type=int, default=2)
    parser.add_argument("--systems", nargs="+", default=[""], help="only those whose names have one of these words")
    args = parser.parse_args()
    texts, references = (read_lines(path)[FIRST_TEST_LINE:] for path in (args.source, args.reference))
    model, tokenizer = hlr.load_model(args.model, device="cpu")
    translator = hlr.Translator(model, tokenizer, prefix=PREFIX, fast=True)
    translator(texts[:1])
    if args.rounds:
        with local_server(args.model, "--no-faithful") as server, tempfile.TemporaryDirectory() as folder:
            systems: dict[str, System] = {
                "ours, one caller": (lambda text: translator([text])[0], 1),
                IN_PROCESS: (lambda text: translator([text])[0], args.callers),
                "ours over HTTP": (server.translate, args.callers),
                **_ctranslate2_systems(args.model, Path(folder), tokenizer, args.callers),
            }
            wanted = [name for name in systems if name == IN_PROCESS or any(word in name for word in args.systems)]
            _compare({name: systems[name] for name in wanted}, server, texts, references, args)
    for first in range(0, args.long_calls * LONG_CALL, LONG_CALL):
        _short_during_long(translator, texts[first : first + LONG_CALL], texts[-20:])


def _ctranslate2_systems(model: str, folder: Path, tokenizer: Any, callers: int) -> dict[str, System]:
    """It does not merge calls, so it also gets a batcher that knows how many callers there are."""
    ctranslate2 = load_ctranslate2()
    convert(model, folder)
    translator = ctranslate2.Translator(str(folder), compute_type="int8", intra_threads=1, max_queued_batches=-1)

    def translate(texts: list[str], beams: int = 4, size: int = 0) -> list[str]:
        sources = [tokenizer.convert_ids_to_tokens(tokenizer(PREFIX + text).input_ids) for text in texts]
        results = translator.translate_batch(sources, beam_size=beams, max_batch_size=size, max_decoding_length=200)
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    def batched(beams: int, size: int) -> System:
        return _Batcher(lambda texts: translate(texts, beams, size), callers), callers

    translate(["Hello."])
    return {
        "CTranslate2 int8, called directly": (lambda text: translate([text])[0], callers),
        "CTranslate2 int8 behind a batcher": batched(4, 0),
        "CTranslate2 int8 behind a batcher, in sorted halves": batched(4, max(1, callers // 2)),
        "CTranslate2 int8 behind a batcher, beam 2": batched(2, 0),
        "CTranslate2 int8 behind a batcher, beam 1": batched(1, 0),
    }


class _Batcher:
    def __init__(self, translate: Callable[[list[str]], list[str]], size: int) -> None:
        self._translate, self._size, self._queue = translate, size, queue.Queue[tuple[str, Future[str]]]()
        threading.Thread(target=self._serve, daemon=True).start()

    def __call__(self, text: str) -> str:
        self._queue.put((text, future := Future[str]()))
        return future.result()

    def _serve(self) -> None:
        while True:
            batch = [self._queue.get()]
            with suppress(queue.Empty):
                while len(batch) < self._size:
                    batch.append(self._queue.get(timeout=0.05))
            for (_, future), output in zip(batch, self._translate([text for text, _ in batch]), strict=True):
                future.set_result(output)


def _timed(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def _under_load(system: System, texts: Sequence[str]) -> list[tuple[str, float]]:
    """Each caller sends the next sentence as soon as it has its last answer."""
    with ThreadPoolExecutor(system[1]) as pool:
        return list(pool.map(lambda text: _timed(system[0], text), texts))


def _compare(
    systems: dict[str, System], server: LocalServer, texts: list[str], references: list[str], args: argparse.Namespace
) -> None:
    def cpu_time() -> float:
        return time.process_time() + sum(server.process.cpu_times()[:2])

    answers, wall, cpu, loads = (
        defaultdict[str, list](list),
        defaultdict[str, list](list),
        defaultdict[str, float](float),
        [],
    )
    count = args.rounds * args.sentences
    for first in range(0, count, args.sentences):
        for name, system in systems.items():
            before = cpu_time()
            found, seconds = _timed(_under_load, system, texts[first : first + args.sentences])
            answers[name] += found
            wall[name].append(seconds)
            cpu[name] += cpu_time() - before
            loads.append(os.getloadavg()[0])
    rows = []
    for name in systems:
        outputs, latencies = zip(*answers[name], strict=True)
        shares = np.divide(wall[IN_PROCESS], wall[name])
        share = f"{sum(wall[IN_PROCESS]) / sum(wall[name]):.2f} ({shares.min():.2f} to {shares.max():.2f})"
        same = sum(ours == theirs for (ours, _), theirs in zip(answers[IN_PROCESS], outputs, strict=True))
        bleu = score_corpus(list(outputs), [references[:count]])["bleu"]
        rows.append(
            [name, count / sum(wall[name]), share, count / cpu[name], *np.percentile(latencies, [50, 99]), bleu, same]
        )
    header = ["system", "sentences/s", "of ours (rounds)", "per CPU second", "median s", "99th s", "BLEU", "identical"]
    print(f"{count} sentences, {args.callers} callers, load average {min(loads):.1f} to {max(loads):.1f}")
    print(tabulate(rows, header, "github", floatfmt=".2f"), flush=True)


def _short_during_long(translator: Any, texts: list[str], shorts: list[str]) -> None:
    """The first short call comes at the worst moment: as the batch of the longest lines is being encoded."""
    alone = [_timed(translator, [text])[1] for text in shorts]
    expected, undisturbed = _timed(translator, texts)
    began, latencies = threading.Event(), list[float]()
    with ThreadPoolExecutor(1) as pool:
        # A blank line is reported as done just before the search.
        long = pool.submit(_timed, lambda: translator([*texts, ""], on_progress=lambda _: began.set()))
        began.wait()
        time.sleep(0.05)
        while not long.done() and len(latencies) < len(shorts):
            latencies.append(_timed(translator, [shorts[len(latencies)]])[1])
            time.sleep(undisturbed / len(shorts))
    outputs, seconds = long.result()
    assert outputs[:-1] == expected
    print(
        f"{len(texts)} lines take {undisturbed:.1f} s, and {seconds:.1f} s with {len(latencies)} short calls. "
        f"Those take {np.median(latencies):.2f} s at the median (alone {np.median(alone[: len(latencies)]):.2f} s) and "
        f"{max(latencies):.2f} s at most, which is {max(latencies) / undisturbed:.1%} of the long call's time. "
        f"Load average {os.getloadavg()[0]:.1f}.",
        flush=True,
    )


if __name__ == "__main__":
    main()
