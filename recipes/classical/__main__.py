"""Translate with a classical model, and prove that no translation scores higher.

Prints a line for each sentence: the translation, its score, the upper bound, and whether it is certified.
"""

import argparse
import io
import sys
from collections.abc import Sequence
from dataclasses import replace

from hf_lengthreward.errors import finite_number
from hf_lengthreward.optbeam import solve
from recipes.classical import options
from recipes.classical.files import read_sentences
from recipes.classical.phrase import PhraseModel, Words
from recipes.classical.syntax import SyntaxModel


def translate(args: argparse.Namespace) -> None:
    options.fill_in_example(args)
    finite_number("--time-limit", args.time_limit, 0)
    sentences, model = read_sentences(args.input), options.load_model(args)
    for source in sentences:
        if not source:
            print()
            continue
        task = model.task(source)
        result = solve(task.problem, multipliers=task.multipliers, time_limit=args.time_limit)
        words, score = _fall_back(model, source) if result.path is None else task.read(result.path)
        status = "certified" if result.certified else "uncertified"
        print(" ".join(words), f"{score:.4f}", f"{result.upper_bound:.4f}", status, sep="\t", flush=True)


def _fall_back(model: PhraseModel | SyntaxModel, source: Words) -> tuple[Words, float]:
    """With no valid path in time, solve the much smaller problem that has no reordering."""
    simpler = replace(model, distortion_limit=0) if isinstance(model, PhraseModel) else replace(model, max_span=1)
    task = simpler.task(source)
    return task.read(solve(task.problem, multipliers=task.multipliers).path or ())


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m recipes.classical", description=__doc__)
    for command in options.add_models(parser):
        command.add_argument("--time-limit", type=float, default=120.0, help="seconds a sentence (default: 120)")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    return options.run(translate, parser.parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
