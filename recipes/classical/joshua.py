"""Check the syntax model's scores against n-best lists from Apache Joshua, in its output format "%c %s"."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from hf_lengthreward.optbeam import solve
from recipes.classical import options
from recipes.classical.files import ModelFileError, read_lines, read_number, read_sentences
from recipes.classical.forest import Branch, Forest
from recipes.classical.grammar import escape
from recipes.classical.syntax import SyntaxModel

_WIDEST_MARGIN = 5.0
_SECONDS = 120.0  # for each sentence that is decoded
_ROUNDING = 2e-3  # Joshua sums in single precision and prints three decimals


def forced_scores(forest: Forest, words: Sequence[str], margin: float = 0.0) -> list[float]:
    """The rule scores, within `margin` of the best, with which the forest gives exactly these words."""
    escaped, known = escape(words), {*escape(words), *range(len(forest))}

    @cache
    def branches(node: int) -> list[Branch]:
        return [branch for branch in forest[node] if known.issuperset(branch.target)]

    @cache
    def ends(node: int, start: int) -> list[tuple[int, float]]:
        found: set[tuple[int, float]] = set()
        for target, score in branches(node):
            partial = [(start, score)]
            for symbol in target:
                if isinstance(symbol, int):
                    partial = [(stop, total + more) for at, total in partial for stop, more in ends(symbol, at)]
                else:
                    partial = [(at + 1, total) for at, total in partial if escaped[at : at + 1] == (symbol,)]
            found.update((stop, round(total, 9)) for stop, total in partial)
        best = dict(sorted(found))
        return [(stop, total) for stop, total in found if total >= best[stop] - margin]

    return [total for stop, total in ends(len(forest) - 1, 0) if stop == len(words)]


def rescore(
    model: SyntaxModel, sources: list[tuple[str, ...]], path: Path
) -> Iterator[tuple[int, float, float, float]]:
    """Yield each output's sentence, Joshua's score, and the nearest and the best scores of its derivations here.

    The format has no sentence numbers. A list ends where the score rises, an output repeats, or the forest lacks it.
    """
    sentence, last, forest = -1, -math.inf, Forest()
    seen: set[tuple[str, ...]] = set()
    for line, text in read_lines(path):
        if not (fields := (text[1:-1] if text.startswith('"') else text).split()):
            continue
        theirs, words = read_number(path, line, fields[0]), tuple(fields[1:])
        scores = forced_scores(forest, words) if theirs <= last and words not in seen else []
        if not scores and (sentence := sentence + 1) < len(sources):
            forest, seen = model.forest(sources[sentence]), set()
            scores = forced_scores(forest, words)
        if not scores:
            raise ModelFileError(path, line, f"the grammar cannot give this for input sentence {sentence + 1}")
        last, wanted = theirs, theirs - model.fluency(words)
        seen.add(words)
        if scores[0] > wanted + _ROUNDING:  # Joshua's pruning may have lost the best derivation of these words
            scores = forced_scores(forest, words, min(scores[0] - wanted + _ROUNDING, _WIDEST_MARGIN))
        yield (
            sentence,
            theirs,
            theirs + min((score - wanted for score in scores), key=abs),
            theirs + max(scores) - wanted,
        )


def check(args: argparse.Namespace) -> int:
    options.fill_in_example(args)
    model, sources = options.load_syntax_model(args), [source for source in read_sentences(args.input) if source]
    rows = list(rescore(model, sources, args.nbest))
    firsts = {sentence: theirs for sentence, theirs, _, _ in reversed(rows)}
    errors = [abs(ours - theirs) for _, theirs, ours, _ in rows]
    wrong = sum(error > _ROUNDING for error in errors)
    print(f"{len(rows) - wrong} of {len(rows)} outputs of {len(firsts)} sentences have Joshua's score here.")
    best = sum(abs(best - theirs) <= _ROUNDING for _, theirs, _, best in rows)
    print(f"{best} match the best derivation of their words, and {len(rows) - wrong - best} only a worse one.")
    print(f"The largest difference is {max(errors, default=0):.4f}.")

    gaps = []
    for sentence, theirs in firsts.items():
        if len(sources[sentence]) <= args.solve_up_to:
            task = model.task(sources[sentence])
            result = solve(task.problem, multipliers=task.multipliers, time_limit=_SECONDS)
            gaps += [result.score - theirs] if result.certified else []
    if gaps:
        optimal, impossible = sum(abs(gap) <= _ROUNDING for gap in gaps), sum(gap < -_ROUNDING for gap in gaps)
        print(f"Of {len(gaps)} certified optima, Joshua's best equals {optimal} and exceeds {impossible}.")
        wrong += impossible
    return 1 if wrong or not rows else 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m recipes.classical.joshua", description=__doc__)
    parser.set_defaults(model="syntax")
    options.add_syntax_arguments(parser)
    options.add_common_arguments(parser, order=5)
    parser.add_argument("--nbest", type=Path, required=True, help="Joshua's output for --input")
    parser.add_argument("--solve-up-to", type=int, default=0, metavar="WORDS", help="also decode these sentences")
    return options.run(check, parser.parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
