"""Measure what one of `Translator`'s features gains and costs, for docs/measurements.md.

    python -m recipes.measure faithful --source news.en --reference news.de --lines 1000:

| study | what it measures | it needs |
| paragraphs | what `tune` gains on sentences mixed with paragraphs | --source, --reference, --documents |
| faithful | what the repairs change on ordinary text | --source, --reference |
| tags | whether tags at random places come back whole | --source, --reference |
| terms | how many terms a glossary gets in | --pairs |
| placeholders | how many messages keep their placeholders | --catalogue |
| fit | how many lines fit 1.1 times their source's length | --source, --reference |
| review | how many of the worst lines `confidence` finds | --source, --reference |
| certify | how often, and how far, the search is proved optimal | --source |
| rewards | what `tune` or LoRA gains on test sets, and at what cost | --source, --reference, --work |
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, cycle, groupby
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polib
import sacrebleu

import hf_lengthreward as hlr

from .adaptation import rewards
from .common import Pair, find_phrases, gain, markdown_table, read_pairs, scores, sides

LANGUAGES = {"de": "German", "fr": "French", "ro": "Romanian"}
CHUNK = 100  # lines; two systems take turns, so that both meet the same load
TAG = re.compile(r"</?(?:b|i|a|span)\b[^>]*>")
PLACEHOLDER = re.compile(r"%\(\w+\)[sd]|%[sd]|\{\w*\}|</?\w+[^>]*>")

Terms = dict[str, list[str]]  # a term → its allowed translations


def side_by_side(
    translator: hlr.Translator, sources: list[str], feature: Callable[[slice], list[hlr.Translation]]
) -> tuple[list[str], list[str]]:
    """The plain outputs, and those that `feature` gives for slices of the lines. Prints their times and flags."""
    translator(sources[:2])  # a first call prepares the decoder
    results: tuple[list[hlr.Translation], ...] = ([], [])
    seconds = [0.0, 0.0]
    for start in range(0, len(sources), CHUNK):
        part = slice(start, start + CHUNK)
        for side in (0, 1):
            began = time.process_time()
            results[side].extend(feature(part) if side else translator.translate(sources[part]))
            seconds[side] += time.process_time() - began
    print(f"{len(sources)} lines; {seconds[0]:.1f} s → {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.2f} times")
    flags = [dict(Counter(flag for result in side for flag in result.flags)) for side in results]
    print(f"flags: {flags[0]} → {flags[1]}")
    before, after = ([result.text for result in side] for side in results)
    return before, after


def print_gain(name: str, references: list[str], before: list[str], after: list[str]) -> None:
    shown = "BLEU {bleu:.1f}, chrF {chrf:.1f}, length ratio {length_ratio:.2f}"
    old, new = (shown.format(**scores(references, outputs)) for outputs in (before, after))
    print(f"{name}: {old} → {new}; {gain(references, after, before)}")


def lines_of(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")


def mixed_lines(documents: Sequence[str], lines: range, count: int) -> list[list[int]]:
    """Runs of 1, 1 and 3 neighbouring lines of one article, in turn: a random `count` of them, in order."""
    runs, sizes = [], cycle((1, 1, 3))
    for _, group in groupby(lines, key=documents.__getitem__):
        article = list(group)
        while article:
            size = next(sizes)
            runs.append(article[:size])
            del article[:size]
    return sorted(random.Random(0).sample(runs, min(count, len(runs))))


def paragraphs(args: argparse.Namespace, translator: hlr.Translator, model: Any, tokenizer: Any) -> None:
    pairs, documents = read_pairs(args.source, args.reference), lines_of(args.documents)
    if len(pairs) != len(documents):
        raise hlr.InputError(f"{len(pairs)} pairs have text, but {args.documents} has {len(documents)} lines")
    dev = mixed_lines(documents, range(args.tuning_lines), 120)
    test = mixed_lines(documents, range(args.tuning_lines, len(pairs)), 180)

    def joined(runs: list[list[int]]) -> tuple[list[str], list[str]]:
        return sides([Pair(*map(" ".join, sides([pairs[line] for line in run]))) for run in runs])

    result = hlr.tune(model, tokenizer, *joined(dev), config=translator.config, int8=args.int8)
    tuned = hlr.Translator(model, tokenizer, result.recommended, int8=args.int8)
    print(result.verdict)
    sources, references = joined(test)
    print_gain(f"{len(test)} lines, the config", references, translator(sources), tuned(sources))
    sources, references = joined([run for run in test if len(run) > 1])
    plain, whole = translator(sources), tuned(sources, faithful=False, split_sentences=False)
    print_gain(f"{len(plain)} paragraphs, the config unsplit", references, plain, whole)
    print_gain("splitting alone", references, plain, translator(sources, split_sentences=True))


def faithful(args: argparse.Namespace, translator: hlr.Translator, *_: Any) -> None:
    sources, references = sides(read_pairs(args.source, args.reference, args.lines))
    outputs = side_by_side(translator, sources, lambda part: translator.translate(sources[part], faithful=True))
    print_gain("faithful", references, *outputs)


def with_tags(source: str, generator: random.Random) -> str:
    """One to three pairs of tags, each around one to five words, apart or nested."""
    words, ranges = source.split(), list[tuple[int, int]]()
    openers = ["<b>", "<i>", '<a href="/page?id=7">', '<span class="x">']
    for opener in generator.sample(openers, generator.randint(1, 3)):
        first = generator.randrange(len(words))
        last = min(first + generator.randrange(5), len(words) - 1)
        if all(last < a or b < first or (first <= a and b <= last) for a, b in ranges):
            ranges.append((first, last))
            words[first] = opener + words[first]
            words[last] += f"</{opener.strip('<>').split()[0]}>"
    return " ".join(words)


def is_whole(source: str, output: str) -> bool:
    """Whether the output is well formed, has the source's tags, and has something in each."""
    parts = re.split(f"({TAG.pattern})", output)
    skeleton = "".join(part if TAG.fullmatch(part) else "x" * bool(part.strip()) for part in parts)
    try:
        filled = all("".join(element.itertext()) for element in ElementTree.fromstring(f"<p>{skeleton}</p>").iter())
    except ElementTree.ParseError:
        return False
    return filled and sorted(TAG.findall(source)) == sorted(TAG.findall(output))


def tags(args: argparse.Namespace, translator: hlr.Translator, *_: Any) -> None:
    sources, references = sides(read_pairs(args.source, args.reference, args.lines))
    generator = random.Random(0)
    tagged = [with_tags(source, generator) for source in sources]
    before, after = side_by_side(translator, sources, lambda part: translator.translate(tagged[part], faithful=True))
    print(f"well formed with all tags: {sum(map(is_whole, tagged, after))} of {len(tagged)}")
    print_gain("with tags", references, before, [TAG.sub("", text) for text in after])


def count_terms(glossary: Terms, source: str, output: str) -> tuple[int, int]:
    """How many of the terms' occurrences in the source have a translation in the output, and how many there are."""
    wanted = Counter(tuple(glossary[term]) for term in find_phrases(glossary, source))
    return sum(min(count, len(find_phrases(allowed, output))) for allowed, count in wanted.items()), wanted.total()


def as_in_reference(glossary: Terms, reference: str) -> Terms:
    used = {term: [each for each in allowed if find_phrases([each], reference)] for term, allowed in glossary.items()}
    return {term: allowed for term, allowed in used.items() if allowed}


def terms(args: argparse.Namespace, translator: hlr.Translator, *_: Any) -> None:
    """A term may have only the translations that its line's reference has, which flatters BLEU."""
    records = [json.loads(line) for line in lines_of(args.pairs)[args.lines]]
    sources, references = ([record[key] for record in records] for key in ("en", args.target_lang))
    glossaries = [as_in_reference(record["terms"], record[args.target_lang]) for record in records]
    outputs = side_by_side(
        translator, sources, lambda part: translator.translate(sources[part], glossary=glossaries[part])
    )
    before, after = (np.array(list(map(count_terms, glossaries, sources, side))) for side in outputs)
    print(f"terms present: {before[:, 0].sum()} → {after[:, 0].sum()} of {after[:, 1].sum()}")
    print_gain("with the glossary", references, *outputs)
    if (lacking := before[:, 0] < before[:, 1]).any():
        chosen = (list(compress(texts, lacking)) for texts in (references, *outputs))
        print_gain(f"the {lacking.sum()} lines that lacked a term", *chosen)


def placeholders(args: argparse.Namespace, translator: hlr.Translator, *_: Any) -> None:
    entries = [entry for entry in polib.pofile(args.catalogue) if not entry.obsolete]
    sources = [text for each in entries for text in (each.msgid, each.msgid_plural) if PLACEHOLDER.search(text)]
    sources = sources[args.lines]
    outputs = side_by_side(translator, sources, lambda part: translator.translate(sources[part], faithful=True))
    wanted, *found = ([sorted(PLACEHOLDER.findall(text)) for text in texts] for texts in (sources, *outputs))
    before, after = (sum(map(list.__eq__, side, wanted)) for side in found)
    print(f"messages with all their placeholders: {before} → {after} of {len(sources)}")


def fit(args: argparse.Namespace, translator: hlr.Translator, *_: Any) -> None:
    sources, references = sides(read_pairs(args.source, args.reference, args.lines))
    limits = [int(args.max_ratio * len(source.strip()) + 1e-9) for source in sources]
    outputs = side_by_side(
        translator, sources, lambda part: translator.translate(sources[part], max_ratio=args.max_ratio)
    )
    before, after = (sum(len(text) <= limit for text, limit in zip(side, limits, strict=True)) for side in outputs)
    print(f"lines that fit: {before} → {after}")
    print_gain("with the limit", references, *outputs)


def review(args: argparse.Namespace, translator: hlr.Translator, *_: Any) -> None:
    """A line is bad if it is in the worst tenth by chrF. An order finds it if it puts it in its own first tenth."""
    sources, references = sides(read_pairs(args.source, args.reference, args.lines))
    results, tenth = translator.translate(sources), max(len(sources) // 10, 1)
    chrf = [sacrebleu.sentence_chrf(a.text, [b]).score for a, b in zip(results, references, strict=True)]
    bad = np.argsort(chrf, kind="stable")[:tenth]
    for order in ("confidence", "score"):
        first = np.argsort([getattr(result, order) for result in results], kind="stable")[:tenth]
        print(f"{order}: {np.isin(bad, first).sum()} of {tenth} bad lines")


def certify(args: argparse.Namespace, translator: hlr.Translator, model: Any, tokenizer: Any) -> None:
    lines, rows, further = sorted(set(lines_of(args.source))), [], (0, 3, 6, 10)
    random.Random(0).shuffle(lines)
    hlr.enable(model)
    for fewest, most in ((1, 4), (5, 8), (9, 14)):
        texts = [translator.config.prefix + line for line in lines if fewest <= len(line.split()) <= most][args.lines]
        for reward in (0.0, 0.4) if texts else ():
            options = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False).to(model.device)
            options = {**options, "num_beams": 4, "word_reward": reward, "return_dict_in_generate": True}
            plain, proved = model.generate(**options), model.generate(**options, certify=True, max_beams=args.max_beams)
            tokens = ((proved.sequences[:, 1:] == tokenizer.eos_token_id).cumsum(1) == 0).sum(1) + 1
            missed = proved.sequences_scores > plain.sequences_scores + 1e-4  # a better output shows the miss
            reached = [proved.certified | (proved.proved_up_to >= tokens + more) for more in further]
            counts = [int(each.sum()) for each in (proved.certified, missed, *reached)]
            rows.append([f"{fewest}-{most}", reward, len(texts), *counts])
    header = ["words", "γ", "sentences", "certified", "beam 4 missed", *(f"proved to length + {n}" for n in further)]
    print(markdown_table(header, rows))


PARALLEL = ("source", "reference")
STUDIES: dict[str, tuple[Callable[..., None], tuple[str, ...]]] = {  # each with the files that it needs
    "paragraphs": (paragraphs, (*PARALLEL, "documents")),
    "faithful": (faithful, PARALLEL),
    "tags": (tags, PARALLEL),
    "terms": (terms, ("pairs",)),
    "placeholders": (placeholders, ("catalogue",)),
    "fit": (fit, PARALLEL),
    "review": (review, PARALLEL),
    "certify": (certify, ("source",)),
    "rewards": (rewards, (*PARALLEL, "work")),
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("study", choices=STUDIES)
    add("--source", type=Path, help="English sentences, one a line")
    add("--reference", type=Path, help="their translations")
    add("--documents", type=Path, help="each line's article")
    add("--pairs", type=Path, help='JSON Lines with the keys "en", the target\'s code, and "terms"')
    add("--catalogue", type=Path, help="a PO file")
    add(
        "--lines",
        type=lambda text: slice(*(int(part) if part else None for part in text.split(":"))),
        default=slice(None),
        metavar="START:STOP:STEP",
        help="for certify, of each class of lengths; paragraphs takes all",
    )
    add("--model", default="google-t5/t5-small")
    add("--target-lang", choices=LANGUAGES, default="de")
    add("--prefix", help="default: T5's for that language")
    add("--int8", action="store_true")
    add("--tuning-lines", type=int, default=1000, help="paragraphs: the lines after these are held out")
    add("--max-ratio", type=float, default=1.1, help="fit: the limit")
    add("--max-beams", type=int, default=64, help="certify: the widest beam")
    add("--work", type=Path, help="rewards: a folder that keeps the configs and the outputs")
    add("--test", type=Path, nargs=2, action="append", metavar=("SOURCE", "REFERENCE"), help="rewards: may be repeated")
    add("--fast", action="store_true", help="rewards: translate the test sets with fast")
    add("--speed", action="store_true", help="rewards: also time decoding with and without them")
    add("--lora", type=float, metavar="RATE", help="rewards: train an adapter in their place")
    args = parser.parse_args(argv)
    study, files = STUDIES[args.study]
    if missing := [f"--{name}" for name in files if getattr(args, name) is None]:
        parser.error(f"{args.study} needs {' and '.join(missing)}")
    prefix = f"translate English to {LANGUAGES[args.target_lang]}: " if args.prefix is None else args.prefix
    model, tokenizer = hlr.load_model(args.model)
    study(args, hlr.Translator(model, tokenizer, prefix=prefix, int8=args.int8, faithful=False), model, tokenizer)


if __name__ == "__main__":
    try:
        main()
    except (hlr.InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
