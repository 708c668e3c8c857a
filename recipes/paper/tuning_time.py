"""Tuning time by beam size: one decode that is replayed, against a decode for each pass of the perceptron.

    python -m recipes.paper.tuning_time --source news.en --reference news.de --output timing

The defaults suit two cores. At full size, on a GPU: --sentences 1000 --beams 10 100 1000 --clock wall
"""

import argparse
import time
from functools import partial
from statistics import fmean
from typing import Any

import hf_lengthreward as hlr
from hf_lengthreward.tuning.methods import perceptron
from recipes.common import Pair, kept, markdown_table, read_pairs, sides

from .study import claim_output, make_parser, sample


def measure(model: Any, tokenizer: Any, pairs: list[Pair], num_beams: int, args: argparse.Namespace) -> list[Any]:
    now = time.process_time if args.clock == "cpu" else time.perf_counter
    sources, references = sides(pairs)
    options = {"num_beams": num_beams, "prefix": args.prefix, "int8": args.int8, "config": hlr.LengthConfig()}

    def shortfall(reward: float) -> float:
        search: dict[str, Any] = {"word_reward": reward, "search_ratio": result.config.search_ratio}
        outputs = hlr.Translator(model, tokenizer, faithful=False, **search, **options)(sources)
        return fmean(len(a.split()) - len(b.split()) for a, b in zip(references, outputs, strict=True))

    start = now()
    result = hlr.tune(model, tokenizer, sources, references, progress=False, **options)
    middle = now()
    *_, reward = passes = perceptron(shortfall)
    replayed, decoded = middle - start, now() - middle
    return [num_beams, f"{replayed:.1f}", f"{result.word_reward:.2f}", len(passes), f"{decoded:.1f}", f"{reward:.2f}"]


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--sentences", type=int, default=50, help="the size of the random sample")
    add("--beams", type=int, nargs="+", default=[4, 16, 32])
    add("--clock", choices=["cpu", "wall"], default="cpu", help="CPU time, of all threads, suits a shared machine")
    args = parser.parse_args(argv)
    pairs = sample(read_pairs(args.source, args.reference), args.sentences, args.max_words)
    claim_output(args, free={"beams"})
    model, tokenizer = hlr.load_model(args.model, device=args.device, dtype=args.dtype)
    hlr.tune(model, tokenizer, *sides(pairs[:1]), prefix=args.prefix, int8=args.int8, progress=False)  # warms up
    rows = [
        kept(args.output / f"beam-{k}.json", partial(measure, model, tokenizer, pairs, k, args)) for k in args.beams
    ]
    print(markdown_table(["beam", "tune() (s)", "γ", "passes", "a decode per pass (s)", "γ"], rows))


if __name__ == "__main__":
    main()
