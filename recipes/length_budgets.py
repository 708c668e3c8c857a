"""How many lines fit a length budget and what BLEU it costs, beside cutting with max_new_tokens.

    python -m recipes.length_budgets --source news.en --reference news.de

The files are NTREX-128's (github.com/MicrosoftTranslator/NTREX). One decode serves every budget; the baseline decodes
each line that is too long again. The smallest size is `--lines 4`.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_lengthreward.config import LengthConfig
from hf_lengthreward.engine import own_scorer
from hf_lengthreward.files import Pairs, read_lines
from hf_lengthreward.metrics import References
from hf_lengthreward.text import Translator, load_model
from hf_lengthreward.text.budgets import Budget
from hf_lengthreward.text.joining import Draft

from .paragraphs import kept_candidates


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True)
    parser.add_argument("--reference", required=True)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    parser.add_argument("--num-beams", type=int, default=4)
    parser.add_argument("--beam-styles", nargs="+", default=["standard", "exhaustive"])
    parser.add_argument("--lines", type=int, default=200)
    parser.add_argument("--every", type=int, default=5, help="take every nth line")
    parser.add_argument("--ratios", type=float, nargs="+", default=[1.2], help="of the source's characters")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.99, 0.98], help="of the unlimited word count")
    parser.add_argument("--no-cutting", action="store_true", help="leave out the max_new_tokens baseline")
    parser.add_argument("--work", type=Path, default=Path("length-budgets"), help="keeps the decodes for another run")
    return parser.parse_args(argv)


def first_options(drafts: Sequence[Draft]) -> list[str]:
    return [draft.pieces[0][0].text for draft in drafts]


def cut_with_max_new_tokens(
    model: Any, tokenizer: Any, config: LengthConfig, sources: Sequence[str], free: Sequence[Draft], limits: Any
) -> list[str]:
    """The baseline at its best: only lines that are too long are cut, each at the most tokens that fitted before."""
    outputs, by_cap = first_options(free), defaultdict(list)
    for line, (draft, limit) in enumerate(zip(free, limits, strict=True)):
        if len(outputs[line]) > limit:
            tokens = draft.pieces[0][0].candidate.tokens
            starts = tokenizer.batch_decode([tokens[:n] for n in range(1, len(tokens))], skip_special_tokens=True)
            by_cap[max(sum(len(start) <= limit for start in starts), 1)].append(line)
    for cap, lines in by_cap.items():
        translator = Translator(model, tokenizer, config, max_new_tokens=cap)
        for line, text in zip(lines, translator([sources[line] for line in lines]), strict=True):
            outputs[line] = text
    return outputs


def line_limits(systems: dict[str, list[str]], limits: Any, ratio: float, pairs: Pairs) -> None:
    references = References(pairs.references)
    for name, outputs in systems.items():
        scores = references.scores(outputs)
        fit = sum(len(output) <= limit for output, limit in zip(outputs, limits, strict=True))
        print(f"| {ratio} | {name} | {fit} | {scores['bleu']:.1f} | {scores['chrf']:.1f} |", flush=True)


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
    pairs = pairs.subset(pairs.filled()[:: args.every][: args.lines])
    model, tokenizer = load_model(args.model)
    config, drafts = LengthConfig(num_beams=args.num_beams, prefix=args.prefix), {}
    for style in args.beam_styles:
        path = args.work / f"{style}-beam-{args.num_beams}-{len(pairs)}.jsonl"
        found = kept_candidates(Translator(model, tokenizer, config, beam_style=style), pairs, path, args.model)
        plain = style == "standard"  # as in Translator.translate, which would decode again for each budget
        drafts[style] = [Draft.of([found.subset([i])], own_scorer(model), None, plain) for i in range(len(pairs))]
    free = drafts[args.beam_styles[0]]

    print(f"| ratio | method | lines of {len(pairs)} that fit | BLEU | chrF |\n" + "| --- " * 5 + "|")
    for ratio in args.ratios:
        budget = Budget.of(pairs.sources, None, ratio, None, "words")
        assert budget is not None
        systems = {"no limit": first_options(free)}
        systems |= {f"`max_ratio`, {s}": first_options(budget.apply(d, args.num_beams)) for s, d in drafts.items()}
        if not args.no_cutting:
            cut = cut_with_max_new_tokens(model, tokenizer, config, pairs.sources, free, budget.limits)
            systems["`max_new_tokens`"] = cut
        line_limits(systems, budget.limits, ratio, pairs)
    document_budgets(free, pairs, args.shares, args.num_beams)


if __name__ == "__main__":
    main()
