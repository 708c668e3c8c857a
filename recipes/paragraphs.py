"""What helps a sentence-level model on paragraphs: a tuned reward, or translating sentence by sentence?

    python -m recipes.paragraphs --source news.en --reference news.de --documents documents.tsv

The files are NTREX-128's (github.com/MicrosoftTranslator/NTREX). Paragraphs are runs of sentences from one article.
The smallest size is `--sentences 3 --tune-paragraphs 4 --test-paragraphs 4`.
"""

import argparse
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from hf_lengthreward.candidates import Candidates
from hf_lengthreward.files import CandidateFile, Pairs, read_lines
from hf_lengthreward.metrics import References, paired_bootstrap
from hf_lengthreward.text import Translator, load_model
from hf_lengthreward.tuning import tune


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True)
    parser.add_argument("--reference", required=True)
    parser.add_argument("--documents", required=True, help="each line's article")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    parser.add_argument("--num-beams", type=int, default=4)
    parser.add_argument("--sentences", type=int, nargs="+", default=[3, 4], help="sentences in a paragraph")
    parser.add_argument("--tuning-lines", type=int, default=1000, help="the lines after these are held out")
    parser.add_argument("--tune-paragraphs", type=int, default=80)
    parser.add_argument("--test-paragraphs", type=int, default=120)
    parser.add_argument("--no-splitting", action="store_true", help="leave out the sentence-by-sentence system")
    parser.add_argument("--work", type=Path, default=Path("paragraphs"), help="keeps the decodes, so a run can resume")
    return parser.parse_args(argv)


def paragraphs(documents: Sequence[str], lines: range, size: int, count: int) -> list[list[int]]:
    """Up to `count` runs of `size` lines, each within one article, spread evenly over `lines`."""
    articles = [list(article) for _, article in groupby(lines, key=documents.__getitem__)]
    runs = [article[i : i + size] for article in articles for i in range(0, len(article) - size + 1, size)]
    if not runs:
        raise SystemExit(f"lines {lines.start + 1} to {lines.stop} have no article of {size} sentences")
    return [runs[i] for i in np.linspace(0, len(runs) - 1, min(count, len(runs))).round().astype(int)]


def compare(model: Any, tokenizer: Any, args: argparse.Namespace, size: int) -> None:
    sources, references, documents = map(read_lines, (args.source, args.reference, args.documents))
    if not len(sources) == len(references) == len(documents):
        raise SystemExit(f"the files have {len(sources)}, {len(references)} and {len(documents)} lines")

    def pairs(lines: range, count: int) -> Pairs:
        runs = paragraphs(documents, lines, size, count)
        source, reference = ([" ".join(side[i] for i in run) for run in runs] for side in (sources, references))
        return Pairs(source, [reference])

    dev = pairs(range(min(args.tuning_lines, len(sources))), args.tune_paragraphs)
    test = pairs(range(args.tuning_lines, len(sources)), args.test_paragraphs)
    options = {"prefix": args.prefix, "num_beams": args.num_beams}
    kept = args.work / f"{size}-sentences-{len(dev)}-{len(test)}"
    kept.mkdir(parents=True, exist_ok=True)
    config = tune(model, tokenizer, dev, candidate_file=kept / "tuning.jsonl", resume=True, **options).config
    assert config.scorer is not None  # the perceptron always gives a reward
    whole = kept_candidates(Translator(model, tokenizer, config), test, kept / "whole.jsonl", args.model)
    systems = {"Transformers' default": plain_texts(whole), "tuned reward": texts(whole.best(config.scorer))}
    if not args.no_splitting:
        translator = Translator(model, tokenizer, split_sentences=True, **options)
        systems["split sentences"] = plain_texts(kept_candidates(translator, test, kept / "split.jsonl", args.model))
    print(f"\n{size} sentences: tuned on {len(dev)} paragraphs, tested on {len(test)}")
    print(f"{config.scorer}, search_ratio={config.search_ratio:.2f}\n")
    print_table(systems, test)


def kept_candidates(translator: Translator, pairs: Pairs, path: Path, model_name: str) -> Candidates:
    """Decode what an earlier run has not left in `path`."""
    config = translator.config
    file = CandidateFile.create(path, pairs, config, config.search(), {"model": model_name}, resume=True)
    while chunk := file.missing[:100]:
        file.append(dict(zip(chunk, translator.candidates([pairs.sources[i] for i in chunk]), strict=True)))
    return file.candidates()


def texts(candidates: Iterable[Any]) -> list[str]:
    return [candidate.text for candidate in candidates]


def plain_texts(candidates: Candidates) -> list[str]:
    return texts(sentence.plain for sentence in candidates)


def print_table(systems: dict[str, list[str]], test: Pairs) -> None:
    """Gains are over the first system."""
    references = References(test.references, None)
    baseline, *_ = statistics = [references.statistics("bleu", outputs) for outputs in systems.values()]
    print("| system | BLEU | chrF | length ratio | gain |\n| --- | --- | --- | --- | --- |")
    for (name, outputs), own in zip(systems.items(), statistics, strict=True):
        scores, gain = references.scores(outputs), "" if own is baseline else paired_bootstrap("bleu", own, baseline)
        print(f"| {name} | {scores['bleu']:.1f} | {scores['chrf']:.1f} | {scores['length_ratio']:.2f} | {gain} |")


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    model, tokenizer = load_model(args.model)
    for size in args.sentences:
        compare(model, tokenizer, args, size)


if __name__ == "__main__":
    main()
