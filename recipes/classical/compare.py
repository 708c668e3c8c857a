"""Run OptBeam and the baselines on each sentence, and append what happened to a file that `summary` reads."""

import argparse
import gc
import json
import resource
import sys
import time
import zlib
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

from hf_lengthreward.errors import InputError, finite_number, whole_number
from hf_lengthreward.optbeam import Result
from recipes.classical import options
from recipes.classical.baselines import METHODS
from recipes.classical.files import read_sentences
from recipes.classical.runs import Run, append_run, read_runs
from recipes.classical.task import Task

_NOT_THE_MODEL = ("output", "methods", "time_limit", "max_words", "every")


def compare(args: argparse.Namespace) -> None:
    options.fill_in_example(args)
    finite_number("--time-limit", args.time_limit, 0.001)
    lines = [(line, source) for line, source in enumerate(read_sentences(args.input), 1) if source]
    lines = [(line, source) for line, source in lines if args.max_words is None or len(source) <= args.max_words]
    settings, earlier = _settings(args), read_runs(args.output) if args.output.exists() else []
    if any(run.settings != settings for run in earlier):
        raise InputError(f"{args.output} holds runs of another model or input; name another --output")
    done = {(run.line, run.method) for run in earlier if run.certified or run.time_limit >= args.time_limit}
    model = options.load_model(args)
    _warm_up(model.task(("a", "b")))
    for line, source in lines[:: whole_number("--every", args.every, 1)]:
        if not (methods := [method for method in args.methods if (line, method) not in done]):
            continue
        start = _processor_time()
        task = model.task(source)
        sentence = (settings, line, len(source), len(task.problem.heads), _processor_time() - start)
        for method in methods:
            start = _processor_time()
            result = METHODS[method](task, args.time_limit)
            seconds, rounds = _processor_time() - start, [astuple(bounds) for bounds in result.rounds]
            _check_score(task, result)
            run = Run(*sentence, method, args.time_limit, seconds, result.score, result.certified, rounds)
            append_run(args.output, run)
            print(f"line {line}, {method}: {result.score:.3f} in {seconds:.2f} s", file=sys.stderr)


def _check_score(task: Task, result: Result) -> None:
    """All the methods search one graph, so they would agree on a fault in it. The model files would not."""
    if result.certified and result.path is not None and abs((score := task.read(result.path)[1]) - result.score) > 1e-6:
        raise RuntimeError(f"a certified path scores {result.score} in the graph, but {score} under the model")


def _settings(args: argparse.Namespace) -> str:
    chosen = {name: value for name, value in vars(args).items() if name not in _NOT_THE_MODEL}
    return json.dumps(chosen, default=lambda path: f"{path.name}:{zlib.crc32(path.read_bytes()):08x}", sort_keys=True)


def _warm_up(task: Task) -> None:
    """Compile or load the inner loops before anything is timed."""
    for name in ("beam-100", "pass-100", "optbeam"):
        METHODS[name](task, 600)
    gc.freeze()  # or the collector's walks over the model would be charged to whichever method runs


def _processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m recipes.classical.compare", description=__doc__)
    for command in options.add_models(parser):
        command.add_argument("--output", type=Path, required=True, help="JSON lines; what is there is not run again")
        command.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
        command.add_argument("--time-limit", type=float, default=5.0, help="processor seconds a run (default: 5)")
        command.add_argument("--max-words", type=int, help="skip longer sentences")
        command.add_argument("--every", type=int, default=1, metavar="N", help="take every N-th sentence")
    return options.run(compare, parser.parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
