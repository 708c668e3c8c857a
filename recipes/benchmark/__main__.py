"""Time our beam search, Transformers' and CTranslate2's on the same sorted input, each at its best batch size.

    python -m recipes.benchmark --source news.en --reference news.de --output benchmark
    python -m recipes.benchmark --device cuda --dtype float16 --output benchmark     # needs no network

Finished runs are kept in the output folder, so the same command on the same code goes on where it stopped.
"""

import argparse
import hashlib
import importlib.util
import json
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hf_lengthreward
from hf_lengthreward.atomic import write_atomically
from hf_lengthreward.files import read_lines
from hf_lengthreward.metrics import score_corpus

from .models import random_sentences, save_random_opus_mt
from .systems import SYSTEMS, Run, convert, measure

T5, PREFIX, FIRST_TEST_LINE = "google-t5/t5-small", "translate English to German: ", 1000
EXACT = SYSTEMS[:3]


@dataclass(frozen=True)
class Workload:
    real: bool  # t5-small on the given text, or opus-mt's shape on random text with a forced output length
    num_beams: int
    sentences: int
    batch_sizes: tuple[int, ...]
    systems: tuple[str, ...] = EXACT
    source_tokens: tuple[int, int] = (16, 40)
    forced_tokens: int = 28


WORKLOADS = {
    "t5-beam-4": Workload(True, 4, 100, (10, 50), SYSTEMS),
    "t5-beam-32": Workload(True, 32, 4, (1, 4)),
    "t5-beam-100": Workload(True, 100, 2, (1, 2)),
    "t5-one-at-a-time": Workload(True, 4, 8, (1,)),
    "opus-beam-4": Workload(False, 4, 24, (8, 24), SYSTEMS),
    "opus-beam-32": Workload(False, 32, 2, (1, 2)),
    "opus-long-beam-100": Workload(False, 100, 1, (1,), ("ours",), (60, 60), 60),
    "opus-long-beam-1000": Workload(False, 1000, 1, (1,), ("ours",), (60, 60), 60),
}
GPU_SCALE = 16  # a GPU needs more sentences and larger batches to be busy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", help="NTREX's English file; without it the t5-small workloads are left out")
    parser.add_argument("--reference", help="its German translation, for BLEU")
    parser.add_argument("--output", type=Path, required=True, help="a folder for the models and the results")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of sentences")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--dtype", default="float32", choices=("float32", "float16", "bfloat16"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--together",
        action="store_true",
        help="start a workload's runs at once, so that a machine whose speed drifts treats them all alike",
    )
    args = parser.parse_args()
    if args.together and (args.device, args.threads) != ("cpu", 1):
        parser.error("--together needs --device cpu and --threads 1")
    args.output.mkdir(parents=True, exist_ok=True)
    print("| workload | sentences | system | batch | seconds | speed-up | peak GB | BLEU | identical |")
    print("| --- " * 9 + "|")
    for name in args.workloads:
        if args.source or not WORKLOADS[name].real:
            _report(name, args)


def _report(name: str, args: argparse.Namespace) -> None:
    workload, growth = WORKLOADS[name], GPU_SCALE if args.device == "cuda" else 1
    count = max(1, round(workload.sentences * args.scale * growth))
    model, texts, references = _inputs(workload, count, args)
    sizes = sorted({min(size * factor, count) for size in workload.batch_sizes for factor in (1, growth)})
    systems = [system for system in workload.systems if system in args.systems and _available(system, args)]
    converted = args.output / f"{Path(model).name}-ctranslate2"
    if any(system.startswith("ctranslate2") for system in systems) and not (converted / "model.bin").exists():
        _in_own_process(convert, model, converted)

    lengths = (200, False) if workload.real else (workload.forced_tokens, True)
    machine = args.device, args.dtype, args.threads
    digest = _digest(texts, machine, args.together)
    runs = {
        args.output / f"{name}-{system}-{size}-{digest}.json": Run(
            system, model, converted, texts, workload.num_beams, size, *lengths, *machine
        )
        for size in ((1,) if workload.batch_sizes == (1,) else sizes)
        for system in systems
    }

    def keep(path: Path) -> None:
        run = runs[path]
        path.unlink(missing_ok=True)
        try:
            write_atomically(path, json.dumps(_in_own_process(measure, run) | {"batch": run.batch_size}))
        except RuntimeError as error:  # out of memory, or no CUDA libraries: the other runs still count
            print(f"{name}: {run.system} failed at batch size {run.batch_size}: {error}", file=sys.stderr)

    missing = [path for path in runs if not path.exists()]
    with ThreadPoolExecutor(len(runs) if args.together and runs else 1) as pool:
        list(pool.map(keep, runs if missing and args.together else missing))
    best: dict[str, dict[str, Any]] = {}
    for path in filter(Path.exists, runs):
        system, result = runs[path].system, json.loads(path.read_text(encoding="utf-8"))
        best[system] = min(best.get(system, result), result, key=lambda kept: kept["seconds"])
    for system, result in best.items():
        print(
            f"| {name} | {len(texts)} | {system} | {_figures(result, best.get('transformers'), references)} |",
            flush=True,
        )


def _digest(*inputs: Any) -> str:
    """Of all that a kept time depends on, our own code included."""
    code = [path.read_bytes() for path in sorted(Path(hf_lengthreward.__file__).parent.rglob("*.py"))]
    return hashlib.sha256(ascii([inputs, code]).encode()).hexdigest()[:12]


def _figures(result: dict[str, Any], baseline: dict[str, Any] | None, references: list[str] | None) -> str:
    outputs, speed_up, identical = result["outputs"], "", ""
    if baseline is not None:
        speed_up = f"{baseline['seconds'] / result['seconds']:.2f}"
        identical = f"{sum(a == b for a, b in zip(outputs, baseline['outputs'], strict=True)) / len(outputs):.0%}"
    bleu = f"{score_corpus(outputs, [references])['bleu']:.1f}" if references else ""
    seconds, peak = f"{result['seconds']:.2f}", f"{result['peak_bytes'] / 1e9:.1f}" if result["peak_bytes"] else ""
    return " | ".join([str(result["batch"]), seconds, speed_up, peak, bleu, identical])


def _inputs(workload: Workload, count: int, args: argparse.Namespace) -> tuple[str, list[str], list[str] | None]:
    if workload.real:
        lines = slice(FIRST_TEST_LINE, FIRST_TEST_LINE + count)
        texts = [PREFIX + line for line in read_lines(args.source)[lines]]
        if not texts:
            raise SystemExit(f"{args.source} must have more than {FIRST_TEST_LINE} lines")
        return T5, texts, read_lines(args.reference)[lines] if args.reference else None
    folder = args.output / "random-opus-mt"
    if not (folder / "tokenizer.json").exists():
        _in_own_process(save_random_opus_mt, folder)
    return str(folder), random_sentences(count, *workload.source_tokens), None


def _available(system: str, args: argparse.Namespace) -> bool:
    if system.endswith("int8") and (args.device, args.dtype) != ("cpu", "float32"):
        return False
    return not system.startswith("ctranslate2") or importlib.util.find_spec("ctranslate2") is not None


def _in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["transformers.models.auto.modeling_auto", "hf_lengthreward.hf", "transformers.models.t5.modeling_t5"]
    )
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    main()
