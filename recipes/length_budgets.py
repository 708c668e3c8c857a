"""How many lines fit a limit, and what that costs in BLEU and time; and the same for a document's budget.

    python -m recipes.length_budgets --source isometric.en --reference isometric.de

The files are the blind test set of the IWSLT 2022 isometric task (github.com/amazon-science/isometric-slt). The
smallest size is `--lines 4`.
"""

import argparse
import time
from collections.abc import Sequence

from hf_lengthreward import Translator, load_model
from hf_lengthreward.core.engine.settings import own_scorer
from hf_lengthreward.text.budgets import Budget
from hf_lengthreward.text.drafts import Draft
from hf_lengthreward.text.readers.lines import read_lines
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.metrics.significance import paired_bootstrap
from hf_lengthreward.tuning.metrics.statistics import References


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True)
    parser.add_argument("--reference", required=True)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    parser.add_argument("--num-beams", type=int, default=4)
    parser.add_argument("--lines", type=int, default=200)
    parser.add_argument("--ratios", type=float, nargs="*", default=[1.1], help="of the source's characters")
    parser.add_argument("--shares", type=float, nargs="*", default=[], help="of the words with no budget, as in 0.98")
    return parser.parse_args(argv)


def first_options(drafts: Sequence[Draft]) -> list[str]:
    return [draft.pieces[0][0].text for draft in drafts]


def line_limits(translator: Translator, pairs: Pairs, ratios: Sequence[float]) -> None:
    references, gains = References(pairs.references), []
    print(f"| ratio | limit | lines of {len(pairs)} that fit | BLEU | chrF | seconds |\n" + "| --- " * 6 + "|")
    for ratio in ratios:
        limits = [int(ratio * len(source.strip()) + 1e-9) for source in pairs.sources]
        statistics = []
        for name, options in {"none": {}, "`max_ratio`": {"max_ratio": ratio}}.items():
            started = time.process_time()
            outputs = translator(pairs.sources, **options)
            seconds, scores = time.process_time() - started, references.scores(outputs)
            fit = sum(len(output) <= limit for output, limit in zip(outputs, limits, strict=True))
            print(f"| {ratio} | {name} | {fit} | {scores['bleu']:.1f} | {scores['chrf']:.1f} | {seconds:.1f} |")
            statistics.append(references.statistics("bleu", outputs))
        gains.append(f"At {ratio}, the limit gives {paired_bootstrap('bleu', *reversed(statistics))}.")
    print("", *gains, sep="\n")


def document_budgets(drafts: list[Draft], pairs: Pairs, shares: Sequence[float], num_beams: int) -> None:
    references, free = References(pairs.references), first_options(drafts)
    words, copies = sum(len(text.split()) for text in free), -(-2000 // len(drafts))
    print(f"\n| budget | words | lines changed | BLEU | certified | seconds for {copies * len(drafts):,} lines |")
    print("| --- " * 6 + "|")
    for share in (1.0, *shares):
        total = int(share * words)
        chosen = Budget((None,) * len(drafts), total, "words").apply(drafts, num_beams)
        started = time.process_time()
        Budget((None,) * len(drafts) * copies, total * copies, "words").apply(drafts * copies, num_beams)
        seconds, outputs, certificate = time.process_time() - started, first_options(chosen), chosen[0].certificate
        used, changed = sum(len(text.split()) for text in outputs), sum(map(str.__ne__, outputs, free))
        certified = "nothing fits" if certificate is None else certificate.certified
        print(
            f"| {total} | {used} | {changed} | {references.scores(outputs)['bleu']:.1f} | {certified} | {seconds:.2f} |"
        )


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    pairs = Pairs(read_lines(args.source), [read_lines(args.reference)])
    pairs = pairs.subset(pairs.filled()[: args.lines])
    model, tokenizer = load_model(args.model)
    translator = Translator(model, tokenizer, num_beams=args.num_beams, prefix=args.prefix)
    translator(pairs.sources[:2])  # what is done once for a model is not timed
    if args.ratios:
        line_limits(translator, pairs, args.ratios)
    if args.shares:  # one decode serves every budget
        found = translator.candidates(pairs.sources)
        drafts = [Draft.of([found.subset([i])], own_scorer(model), True) for i in range(len(pairs))]
        document_budgets(drafts, pairs, args.shares, args.num_beams)


if __name__ == "__main__":
    main()
