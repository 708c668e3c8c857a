"""What the studies share: their options, a fixed sample of lines, tables and plots."""

import argparse
import random
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hf_lengthreward.text.readers.pairs import Pairs, read_parallel


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--source", required=True, help="one sentence a line, such as NTREX's English file")
    add("--reference", required=True, help="its translation")
    add("--output", required=True, type=Path, help="a folder; the same command goes on with the work that is in it")
    add("--model", default="google-t5/t5-small")
    add("--prefix", default="translate English to German: ")
    add("--device", help="default: a GPU if there is one")
    add("--dtype", choices=["float32", "float16", "bfloat16"])
    add("--int8", action="store_true", help="approximate matrix products, faster on a CPU")
    add("--max-words", type=int, help="sample only sources up to this long, which cost less")
    add("--minutes", type=float, default=float("inf"), help="start no new piece of work after this long")
    return parser


def shuffled_pairs(args: argparse.Namespace, start: int = 0, stop: int = sys.maxsize) -> Pairs:
    """These lines in a fixed random order, so that the first n are a fair sample and smaller samples nest in it."""
    sources, references = read_parallel([args.source, args.reference])
    pairs = Pairs(sources, [references])
    order = [line for line in pairs.filled() if start <= line < stop]
    random.Random(0).shuffle(order)
    return pairs.subset(order)


def sample(pairs: Pairs, count: int, max_words: int | None) -> list[int]:
    return [i for i, source in enumerate(pairs.sources) if max_words is None or len(source.split()) <= max_words][
        :count
    ]


class Clock:
    def __init__(self, minutes: float) -> None:
        self._end = time.monotonic() + 60 * minutes

    def check(self) -> None:
        if time.monotonic() > self._end:
            raise SystemExit("Out of time: run the same command again to go on.")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def style_by_beam(axes: Any, beams: Sequence[int]) -> None:
    axes.set(xscale="log", xlabel="beam size")
    axes.set_xticks(beams, map(str, beams))
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
