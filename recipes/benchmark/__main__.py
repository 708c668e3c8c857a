"""Time our beam search, Transformers' and CTranslate2's on the same sorted input, each at its best batch size.

    python -m recipes.benchmark --source news.en --reference news.de --output benchmark
    python -m recipes.benchmark --device cuda --dtype float16 --output benchmark     # needs no network

On one core, the systems take turns in one process. Finished workloads are kept in the output folder, so the same
command on the same code goes on where it stopped.
"""

import argparse
import hashlib
import importlib.util
import json
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

import hf_lengthreward
from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.core.kernels import simd
from hf_lengthreward.text.readers.lines import read_lines
from hf_lengthreward.tuning.metrics.corpus import score_corpus

from .comparisons import comparisons
from .models import MAKERS, T5, random_sentences
from .plot import draw
from .systems import Run, convert, measure, measure_in_turns
from .workloads import WORKLOADS, Entry, Workload

PREFIX, FIRST_TEST_LINE = "translate English to German: ", 1000
GPU_SCALE = 8  # a GPU needs more sentences and larger batches to be busy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", help="NTREX's English file; without it the t5-small workloads are left out")
    parser.add_argument("--reference", help="its German translation, for BLEU")
    parser.add_argument("--output", type=Path, required=True, help="a folder for the models and the results")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--systems", nargs="+", help="of those in workloads.py; else all that apply")
    parser.add_argument("--beams", nargs="+", type=int, help="only the runs with these beams")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of sentences")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--dtype", default="float32", choices=("float32", "float16", "bfloat16"))
    parser.add_argument("--cores", type=int, default=1, help="each system tries them as threads and as workers")
    parser.add_argument("--batch-sizes", type=int, help="try only so many of each workload's batch sizes")
    parser.add_argument("--apart", action="store_true", help="give each run a process, to measure its memory")
    parser.add_argument("--repeats", type=int, default=1, help="passes: their mean counts, or with --apart the best")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
    args.output.mkdir(parents=True, exist_ok=True)
    print(_hardware(args))
    for name in args.workloads:
        if args.source or not WORKLOADS[name].real:
            _report(name, args)


def _hardware(args: argparse.Namespace) -> str:
    if args.device == "cuda":
        return f"{torch.cuda.get_device_name()}, {args.dtype}"
    return f"{args.cores} core{'s' * (args.cores > 1)}, {simd.build.name} kernels"


def _report(name: str, args: argparse.Namespace) -> None:
    workload = WORKLOADS[name]
    growth = GPU_SCALE if args.device == "cuda" and workload.batch_sizes != (1,) else 1
    model, texts, references = _inputs(workload, max(1, round(workload.sentences * args.scale * growth)), args)
    runs = _runs(name, model, texts, growth, args)
    _measure_missing(runs, args)
    best: dict[Entry, dict[str, Any]] = {}
    for path in filter(Path.exists, runs):
        entry, result = (runs[path].system, runs[path].num_beams), json.loads(path.read_text(encoding="utf-8"))
        best[entry] = min(best.get(entry, result), result, key=lambda kept: kept["seconds"])
    print(
        f"\n| {name} ({len(texts)} texts) | beam | batch | workers | seconds | speed-up | peak GB | BLEU | identical |"
    )
    print("| --- " * 9 + "|")
    for (system, beam), result in best.items():
        result["bleu"] = references and score_corpus(result["outputs"], [references])["bleu"]
        figures = _figures(result, best.get(("transformers", beam)))
        print(f"| {system} | {beam} | {figures} |")
    print("", *comparisons(best, references), sep="\n", flush=True)
    if references and best:
        points = {entry: (result["seconds"], result["bleu"]) for entry, result in best.items()}
        draw(points, f"t5-small, {len(texts)} news sentences, {_hardware(args)}", args.output / f"{name}.png")


def _in_turns(args: argparse.Namespace) -> bool:
    compiles = any(system.endswith("compile") for system in args.systems or ())  # it needs a whole pass to warm up
    return args.device == "cpu" and args.cores == 1 and not (args.apart or compiles)


def _measure_missing(runs: dict[Path, Run], args: argparse.Namespace) -> None:
    in_turns = _in_turns(args)
    for paths in [list(runs)] if in_turns else [[path] for path in runs]:
        if all(path.exists() for path in paths):
            continue
        group = [runs[path] for path in paths]
        try:
            if any(
                run.system.startswith("ctranslate2") and not (run.converted / "model.bin").exists() for run in group
            ):
                _in_own_process(convert, group[0].model, group[0].converted)
            if in_turns:
                results = _in_own_process(measure_in_turns, group, args.repeats)
            else:
                results = [_in_own_process(measure, *group)]
        except RuntimeError as error:  # out of memory, or no CUDA libraries: the other runs still count
            print(f"{', '.join(path.stem for path in paths)} failed: {error}", file=sys.stderr)
            continue
        for path, run, result in zip(paths, group, results, strict=True):
            write_atomically(path, json.dumps(result | {"batch": run.batch_size, "workers": run.workers}))


def _runs(name: str, model: str, texts: list[str], growth: int, args: argparse.Namespace) -> dict[Path, Run]:
    """Each run, under the file that keeps its result."""
    workload, converted = WORKLOADS[name], args.output / f"{Path(model).name}-ctranslate2"
    lengths = (200, False) if workload.real else (workload.forced_tokens, True)
    # One sentence a call is a matter of latency, so its calls do not overlap.
    workers = {1} if workload.batch_sizes == (1,) else {1, args.cores}
    theirs = _digest(
        texts, _hardware(args), args.dtype, _in_turns(args) * args.repeats, version("torch"), version("transformers")
    )
    ours = _digest(theirs, _code())
    return {
        args.output
        / f"{name}-{system}-{beam}-{size}-{count}-{repeat}-{ours if 'ours' in system else theirs}.json": Run(
            system, model, converted, texts, beam, size, *lengths, args.device, args.dtype, count, args.cores // count
        )
        for repeat in range(1 if _in_turns(args) else args.repeats)
        for largest in workload.batch_sizes[: args.batch_sizes]
        for count in sorted(workers)
        for system, beam in workload.entries
        if _available(system, args) and beam in (args.beams or [beam])
        if (size := min(max(1, largest * growth // (4 if system == "transformers" else 1)), len(texts)))
    }


def _digest(*inputs: Any) -> str:
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:12]


def _code() -> list[bytes]:
    """What our own times depend on."""
    package = Path(hf_lengthreward.__file__).parent
    folders = [package / name for name in ("engine", "hf", "models", "search")]
    files = [package / "options.py", *(path for folder in folders for path in sorted(folder.rglob("*")))]
    return [path.read_bytes() for path in files if path.suffix in (".py", ".c", ".h")]


def _figures(result: dict[str, Any], baseline: dict[str, Any] | None) -> str:
    outputs, speed_up, identical = result["outputs"], "", ""
    if baseline is not None:
        speed_up = f"{baseline['seconds'] / result['seconds']:.2f}"
        identical = f"{sum(a == b for a, b in zip(outputs, baseline['outputs'], strict=True)) / len(outputs):.0%}"
    bleu = f"{result['bleu']:.2f}" if result["bleu"] is not None else ""
    seconds, peak = f"{result['seconds']:.2f}", f"{result['peak_bytes'] / 1e9:.1f}" if result["peak_bytes"] else ""
    return " | ".join([str(result["batch"]), str(result["workers"]), seconds, speed_up, peak, bleu, identical])


def _inputs(workload: Workload, count: int, args: argparse.Namespace) -> tuple[str, list[str], list[str] | None]:
    model, folder = T5, args.output / workload.model
    if workload.model in MAKERS:
        model = str(folder)
        if not (folder / "tokenizer.json").exists():
            _in_own_process(MAKERS[workload.model], folder)
    if not workload.real:
        return model, random_sentences(count, *workload.source_tokens), None
    lines = slice(FIRST_TEST_LINE, FIRST_TEST_LINE + count)
    texts = [PREFIX + line for line in read_lines(args.source)[lines]]
    if not texts:
        raise SystemExit(f"{args.source} must have more than {FIRST_TEST_LINE} lines")
    return model, texts, read_lines(args.reference)[lines] if args.reference else None


def _available(system: str, args: argparse.Namespace) -> bool:
    if args.systems and system not in args.systems:
        return False
    if system.endswith("compile") and args.device == "cpu" and not args.systems:
        return False
    if system.endswith("int8") and (args.device, args.dtype) != ("cpu", "float32"):
        return False
    return not system.startswith("ctranslate2") or importlib.util.find_spec("ctranslate2") is not None


def _in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    context = multiprocessing.get_context("forkserver")
    # Not our own package: in a process that is forked after its import, it keeps to one thread.
    context.set_forkserver_preload(["transformers.models.auto.modeling_auto", "transformers.models.t5.modeling_t5"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    main()
