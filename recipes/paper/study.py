"""What the studies share: their options, a fixed sample of lines, and the plots' style."""

import argparse
import json
import random
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import hf_lengthreward as hlr
from recipes.common import Pair, kept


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
    return parser


def claim_output(args: argparse.Namespace, free: Collection[str]) -> None:
    """Work that was done with other options must not pass for this run's. The `free` options may differ."""
    settings = {name: value for name, value in vars(args).items() if name != "output" and name not in free}
    args.output.mkdir(parents=True, exist_ok=True)
    earlier = kept(args.output / "settings.json", lambda: settings)
    if changed := [name for name in settings if json.dumps(earlier.get(name)) != json.dumps(settings[name])]:
        raise hlr.InputError(f"{args.output} holds a run with another {', '.join(changed)}: choose a new --output")


def sample(pairs: Sequence[Pair], count: int, max_words: int | None) -> list[Pair]:
    """Always the same random pairs, so that smaller samples nest in larger ones."""
    shuffled = list(pairs)
    random.Random(0).shuffle(shuffled)
    return [pair for pair in shuffled if max_words is None or len(pair.source.split()) <= max_words][:count]


def style_by_beam(axes: Any, beams: Sequence[int]) -> None:
    axes.set(xscale="log", xlabel="beam size")
    axes.set_xticks(beams, map(str, beams))
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
