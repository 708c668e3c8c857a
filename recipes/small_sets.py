"""Does what `tune` recommends on a small development set hold on fresh text?

    hf-lengthreward tune --model ... --source pairs.en --reference pairs.fr --candidate-file pool.jsonl
    python -m recipes.small_sets pool.jsonl

Each draw tunes on some lines of the candidate file, and scores the result on all its other lines. No model is needed.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from hf_lengthreward.tuning.methods import Method
from hf_lengthreward.tuning.metrics.statistics import corpus_value
from hf_lengthreward.tuning.recommendation import recommend
from hf_lengthreward.tuning.replay import Replay

from .common import markdown_table

LOSS = 0.2  # BLEU
FEWEST_FRESH_LINES = 500


def subset(replay: Replay, lines: list[int]) -> Replay:
    trials = {option: subset(trial, lines) for option, trial in replay.trials.items()}
    return replace(replay, pairs=replay.pairs.subset(lines), candidates=replay.candidates.subset(lines), trials=trials)


def draw(pool: Replay, lines: list[int]) -> tuple[float, float, bool, int | None]:
    """On the other lines, the gains of the tuned reward and of the recommendation. Then what `tune` said."""
    own, fresh = subset(pool, lines), sorted(set(range(len(pool))).difference(lines))
    result, best = recommend(own, Method())
    decode = next((pool.trials[option] for option, trial in own.trials.items() if trial is best.replay), pool)
    plain, tuned, recommended = (
        float(corpus_value("bleu", replay.statistics("bleu", scorer)[fresh].sum(0)))
        for replay, scorer in ((pool, None), (pool, result.config.scorer), (decode, best.scorer))
    )
    return tuned - plain, recommended - plain, best.scorer is not None or decode is not pool, result.lines_needed


def row(pool: Replay, size: int, draws: int, rng: random.Random) -> list[str]:
    """Half of the draws are random lines. The others are runs of neighbouring lines, which cover few documents."""
    count = len(pool)
    samples = [rng.sample(range(count), size) for _ in range(draws // 2)]
    starts = [rng.randrange(count) for _ in range(draws - draws // 2)]
    samples += [[(start + i) % count for i in range(size)] for start in starts]
    tuned, recommended, changed, needed = zip(*(draw(pool, sorted(lines)) for lines in samples), strict=True)
    cells = [
        f"{sum(g < -LOSS for g in gains)}; {fmean(gains):+.2f}; {min(gains):+.2f}" for gains in (tuned, recommended)
    ]
    asked = [lines for lines in needed if lines]
    return [f"{size:,}", *cells, str(sum(changed)), f"{len(asked)}; {median(asked):,.0f}" if asked else "0"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("candidate_file")
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 200, 1000])
    parser.add_argument("--draws", type=int, default=50)
    args = parser.parse_args(argv)
    pool, rng = Replay.load(args.candidate_file), random.Random(0)
    print(f"{args.draws} draws from {len(pool):,} lines. Options tried: {', '.join(pool.trials) or 'none'}.")
    gains = f"losses over {LOSS} BLEU; mean; worst"
    header = [
        "lines",
        f"tuned reward: {gains}",
        f"recommended: {gains}",
        "not plain",
        "too few lines; median asked for",
    ]
    sizes = [size for size in args.sizes if size + FEWEST_FRESH_LINES <= len(pool)]
    print(markdown_table(header, (row(pool, size, args.draws, rng) for size in sizes)))


if __name__ == "__main__":
    main()
