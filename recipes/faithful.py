"""Measure what the checks and repairs keep, and what they cost.

    python -m recipes.faithful plain --source news.en --reference news.de
    python -m recipes.faithful tags --source news.en --reference news.de
    python -m recipes.faithful terms --pairs tico19.en-fr.jsonl --language French
    python -m recipes.faithful placeholders --catalogue allauth.de.po
    python -m recipes.faithful size --source news.en

A record of `--pairs` has the keys "en", the target's code and "terms", which maps each term to its translations.
"""

import argparse
import json
import random
import re
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import hf_lengthreward as hlr
from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.readers.glossaries import read_glossary
from hf_lengthreward.text.readers.lines import read_lines
from hf_lengthreward.text.terms import Glossary, find_terms, missing_terms, terms_present
from hf_lengthreward.tuning.metrics.significance import paired_bootstrap
from hf_lengthreward.tuning.metrics.statistics import References

CHUNK = 100  # lines; the systems take turns, so that both meet the same load
LOSSES = {"placeholder", "tag", "number", "symbol"}
_TAG = re.compile(r"</?(?:b|i|a|span)\b[^>]*>")
_PLACEHOLDER = re.compile(r"%\(\w+\)[sd]|%[sd]|\{\w*\}|</?\w+[^>]*>")
_MSGID = re.compile(r'^msgid(?:_plural)? ((?:".*"\n)+)', re.MULTILINE)

System = Callable[[slice], list[Any]]


def side_by_side(count: int, plain: System, other: System) -> tuple[list[Any], list[Any]]:
    plain(slice(2))  # a first call prepares the decoder
    results: tuple[list[Any], list[Any]] = ([], [])
    seconds = [0.0, 0.0]
    for start in range(0, count, CHUNK):
        for side, system in enumerate((plain, other)):
            began = time.process_time()
            results[side].extend(system(slice(start, start + CHUNK)))
            seconds[side] += time.process_time() - began
    print(f"{count} lines; {seconds[0]:.1f} s → {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.2f} times")
    for each in results:
        print("flags:", dict(Counter(flag for result in each for flag in result.flags)))
    return results


def print_bleu(references: Sequence[str], before: Sequence[str], after: Sequence[str]) -> None:
    scorer = References([list(references)], None)
    gain = paired_bootstrap("bleu", scorer.statistics("bleu", after), scorer.statistics("bleu", before))
    print(f"BLEU {scorer.scores(before)['bleu']:.2f} → {scorer.scores(after)['bleu']:.2f}: {gain}")


def texts(results: Sequence[Any]) -> list[str]:
    return [result.text for result in results]


def plain(args: argparse.Namespace, translate: Any) -> None:
    sources, references = read_lines(args.source)[args.lines], read_lines(args.reference)[args.lines]
    before, after = side_by_side(
        len(sources), lambda part: translate(sources[part]), lambda part: translate(sources[part], faithful=True)
    )
    print_bleu(references, texts(before), texts(after))
    flagged = [(source, result) for source, result in zip(sources, before, strict=True) if LOSSES & set(result.flags)]
    print(f"with no repair, {len(flagged) / len(sources):.1%} of lines are flagged for a loss; judge them here:")
    for source, result in flagged:
        print(f"  {source}\n  {result.text} {list(result.flags)}")


def with_tags(source: str, generator: random.Random) -> str:
    """One to three pairs of tags, each around one to five words, apart or nested."""
    words, ranges = source.split(), list[tuple[int, int]]()
    for opener in generator.sample(
        ["<b>", "<i>", '<a href="/page?id=7">', '<span class="x">'], generator.randint(1, 3)
    ):
        first = generator.randrange(len(words))
        last = min(first + generator.randrange(5), len(words) - 1)
        if all(last < a or b < first or (first <= a and b <= last) for a, b in ranges):
            ranges.append((first, last))
            words[first] = opener + words[first]
            words[last] += f"</{opener.strip('<>').split()[0]}>"
    return " ".join(words)


def is_whole(source: str, output: str) -> bool:
    """Whether the output is well formed, has the source's tags, and has something in each."""
    skeleton = "".join(
        part if _TAG.fullmatch(part) else "x" * bool(part.strip()) for part in re.split(f"({_TAG.pattern})", output)
    )
    try:
        filled = all("".join(element.itertext()) for element in ElementTree.fromstring(f"<p>{skeleton}</p>").iter())
    except ElementTree.ParseError:
        return False
    return filled and sorted(_TAG.findall(source)) == sorted(_TAG.findall(output))


def tags(args: argparse.Namespace, translate: Any) -> None:
    sources, references = read_lines(args.source)[args.lines], read_lines(args.reference)[args.lines]
    generator = random.Random(0)
    tagged = [with_tags(source, generator) for source in sources]
    before, after = side_by_side(
        len(sources), lambda part: translate(sources[part]), lambda part: translate(tagged[part], faithful=True)
    )
    print(f"well formed with all tags: {sum(map(is_whole, tagged, texts(after)))} of {len(tagged)}")
    print_bleu(references, texts(before), [_TAG.sub("", text) for text in texts(after)])


def as_in_reference(mapping: dict[str, list[str]], reference: str) -> dict[str, list[str]]:
    """Only the translations that the reference has, which flatters BLEU."""
    used = {
        term: [each for each in allowed if not missing_terms([(each,)], reference)] for term, allowed in mapping.items()
    }
    return {term: allowed for term, allowed in used.items() if allowed}


def terms(args: argparse.Namespace, translate: Any) -> None:
    records = list(map(json.loads, read_lines(args.pairs)))[args.lines]
    keys = "en", Language.of(args.language).code, "terms"
    sources, references, mappings = ([record[key] for record in records] for key in keys)
    if args.as_in_reference:
        mappings = list(map(as_in_reference, mappings, references))
    before, after = side_by_side(
        len(sources),
        lambda part: translate(sources[part]),
        lambda part: translate(sources[part], glossary=mappings[part]),
    )
    for results in (before, after):
        present, total = terms_present(map(Glossary.of, mappings), sources, texts(results))
        print(f"terms present: {present} of {total}, {present / total:.1%}")
    print_bleu(references, texts(before), texts(after))
    counts = [
        terms_present([Glossary.of(each)], [a], [b.text]) for each, a, b in zip(mappings, sources, before, strict=True)
    ]
    lacking = [present < total for present, total in counts]
    if any(lacking):
        print(f"on the {sum(lacking)} lines that lacked a term:")
        print_bleu(*(list(compress(each, lacking)) for each in (references, texts(before), texts(after))))


def placeholders(args: argparse.Namespace, translate: Any) -> None:
    ids = _MSGID.findall(Path(args.catalogue).read_text(encoding="utf-8"))
    sources = [text for each in ids if _PLACEHOLDER.search(text := "".join(map(json.loads, each.splitlines())))]
    both = side_by_side(
        len(sources), lambda part: translate(sources[part]), lambda part: translate(sources[part], faithful=True)
    )
    wanted = [sorted(_PLACEHOLDER.findall(source)) for source in sources]
    for results in both:
        kept = sum(
            sorted(_PLACEHOLDER.findall(text)) == each for text, each in zip(texts(results), wanted, strict=True)
        )
        print(f"messages with all their placeholders: {kept} of {len(sources)} ({sum(map(len, wanted))} placeholders)")


def size(args: argparse.Namespace) -> None:
    """A glossary of one to four words a term, drawn from the sources themselves."""
    sources, generator = read_lines(args.source), random.Random(0)
    words, entries = sorted(set(re.findall("[a-z]+", " ".join(sources)))), set[str]()
    while len(entries) < args.terms:
        entries.add(" ".join(generator.choices(words, k=generator.randint(1, 4))))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "terms.csv")
        path.write_text("".join(f"{term},{term[::-1]}\n" for term in sorted(entries)))
        began = time.process_time()
        glossary = read_glossary(path)
        loaded = time.process_time()
        found = sum(len(find_terms([glossary], source)) for source in sources)
        each = (time.process_time() - loaded) / len(sources)
        tracemalloc.start()
        read_glossary(path)
    peak = tracemalloc.get_traced_memory()[1]
    print(f"{len(glossary):,} terms: read in {loaded - began:.1f} s, at most {peak / 1e6:.0f} MB")
    print(f"{found:,} matches in {len(sources):,} lines, {each * 1000:.2f} ms a line")


def main() -> None:
    studies = {study.__name__: study for study in (plain, tags, terms, placeholders)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=[*studies, "size"])
    for name in ("source", "reference", "pairs", "catalogue"):
        parser.add_argument(f"--{name}", metavar="FILE")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--language", default="German", help="the target, for T5's prefix")
    parser.add_argument("--int8", action="store_true")
    parser.add_argument(
        "--as-in-reference", action="store_true", help="allow only the reference's translation of a term"
    )
    parser.add_argument("--terms", type=int, default=100_000)
    parser.add_argument(
        "--lines",
        type=lambda text: slice(*(int(part) if part else None for part in text.split(":"))),
        default=slice(None),
        metavar="START:STOP:STEP",
    )
    args = parser.parse_args()
    if args.study == "size":
        return size(args)
    prefix = f"translate English to {args.language}: "
    studies[args.study](args, hlr.Translator(*hlr.load_model(args.model), prefix=prefix, int8=args.int8).translate)


if __name__ == "__main__":
    main()
