"""How well `confidence`, and other signs that the search gives, find the worst lines.

    python -m recipes.review_order --source news.en --reference news.de --lines :1000

A line is bad if it is in the worst tenth by chrF. An order finds it if it puts it in its own first tenth.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import sacrebleu

import hf_lengthreward as hlr
from hf_lengthreward.text.readers.lines import read_lines

# Beside the mean log-probability, by least squares on the first 1,000 lines of NTREX.
WEIGHTS = {"weakest token": 0.02, "margin": 0.85, "agreement": 0.28}
DRAWS = 1000


def overlap(one: str, other: str) -> float:
    a, b = (Counter(pairwise(text.split())) for text in (one, other))
    return 2 * (a & b).total() / max(a.total() + b.total(), 1)


def signs(
    translator: hlr.Translator, sources: Sequence[str], results: Sequence[hlr.Translation]
) -> dict[str, np.ndarray]:
    scores = translator.score(sources, [result.text for result in results])
    found = {
        "weakest token": [min(each.token_log_probs, default=0) for each in scores],
        "margin": [each.score - each.n_best[:2][-1].score for each in results],
        "agreement": [
            np.mean([overlap(each.text, other.text) for other in each.n_best[1:]] or [1]) for each in results
        ],
    }
    return {name: np.array(values) for name, values in found.items()}


def share_found(order: np.ndarray, chrf: np.ndarray) -> float:
    first, worst = (set(np.argsort(each, kind="stable")[: len(chrf) // 10]) for each in (order, chrf))
    return len(first & worst) / len(worst)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("source", "reference"):
        parser.add_argument(f"--{name}", required=True, metavar="FILE")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    parser.add_argument("--lines", default=":", metavar="START:STOP:STEP")
    parser.add_argument("--int8", action="store_true")
    args = parser.parse_args(argv)
    lines = slice(*(int(part) if part else None for part in args.lines.split(":")))
    sources, references = (read_lines(path)[lines] for path in (args.source, args.reference))
    translator = hlr.Translator(*hlr.load_model(args.model), prefix=args.prefix, int8=args.int8)
    results = translator.translate(sources, n_best=4)
    chrf = np.array([sacrebleu.sentence_chrf(a.text, [b]).score for a, b in zip(results, references, strict=True)])
    mean, confidence = (np.array([getattr(each, name) for each in results]) for name in ("score", "confidence"))
    flagged, others = np.array([bool(each.flags) for each in results]), signs(translator, sources, results)
    combined = mean + sum(weight * others[name] for name, weight in WEIGHTS.items()) - 100 * flagged
    orders = {"confidence": confidence, "mean log-probability": mean, **others, "flags, then all four": combined}
    draws = np.random.default_rng(0).integers(len(chrf), size=(DRAWS, len(chrf)))
    print(f"{len(chrf)} lines; flags: {dict(Counter(flag for each in results for flag in each.flags))}")
    for name, order in orders.items():
        gains = [share_found(order[each], chrf[each]) - share_found(confidence[each], chrf[each]) for each in draws]
        low, high = np.quantile(gains, [0.025, 0.975])
        print(f"{name}: {share_found(order, chrf):.0%} ({low:+.0%} to {high:+.0%} against confidence)")
    for source, result in zip(sources, results, strict=True):
        if {"number", "currency"} & {*result.flags}:
            print(f"  {source}\n  {result.text} {list(result.flags)}")


if __name__ == "__main__":
    main()
