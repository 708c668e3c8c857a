"""Make the sets on which `recipes.measure rewards` was run: NAME.{train,dev,test}.{src,ref} in one folder.

    python -m recipes.domains sets --help-folder /usr/share/libreoffice/help --news en.txt de.txt fr.txt

A source comes once, whatever its letter case and its numbers. No part has a near-duplicate of a later part's source.
"""

import argparse
import html
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import polib

from .common import Pair, read_pairs

_PARAGRAPH = re.compile(r'<(p|h\d) id="((?:par|hd)_id\w+)"[^>]*>(.*?)</\1>', re.DOTALL)
_NEAR = 0.6  # of all the words of two sources
_MISALIGNED = range(390, 911)  # lines of TICO-19 whose French belongs to other sources

Parts = tuple[list[Pair], list[Pair], list[Pair]]


def words(text: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"\d+", "0", text.lower()))


def unique(pairs: Sequence[Pair]) -> list[Pair]:
    first: dict[tuple[str, ...], Pair] = {}
    for pair in pairs:
        if key := tuple(words(pair.source)):
            first.setdefault(key, pair)
    return list(first.values())


def far_from(held: Sequence[Pair], pairs: Sequence[Pair]) -> list[Pair]:
    having = defaultdict[str, list[frozenset[str]]](list)
    for own in (frozenset(words(pair.source)) for pair in held):
        for word in own:
            having[word].append(own)

    def is_near(own: set[str]) -> bool:
        rare = sorted(own, key=lambda word: len(having[word]))[: int(len(own) * (1 - _NEAR)) + 1]  # it must share one
        return any(len(own & other) >= _NEAR * len(own | other) for word in rare for other in having[word])

    return [pair for pair in unique(pairs) if not is_near(set(words(pair.source)))]


def at_random(pairs: Sequence[Pair], dev: int, test: int) -> Parts:
    random.Random(0).shuffle(pairs := unique(pairs))
    return pairs[test + dev :], pairs[test : test + dev], pairs[:test]


def paragraphs(page: Path) -> dict[str, str]:
    found = _PARAGRAPH.findall(page.read_text(encoding="utf-8")) if page.exists() else []
    shown = ((name, text) for _, name, text in found if "hidden" not in text and "switch" not in text)
    return {name: " ".join(html.unescape(re.sub(r"<[^>]+>", "", text)).split()) for name, text in shown}


def manual(folder: Path, language: str) -> Iterator[Pair]:
    for page in sorted((folder / language).rglob("*.html")):
        translated = paragraphs(page)
        for name, source in paragraphs(folder / "en-US" / page.relative_to(folder / language)).items():
            reference = translated.get(name, source)
            if reference != source and 40 <= len(source) <= 200 and 0.6 < len(reference) / len(source) < 2:
                yield Pair(source, reference)


def sets(args: argparse.Namespace) -> Iterator[tuple[str, Parts]]:
    def stripped(source: Path, reference: Path) -> list[Pair]:
        return [Pair(*map(str.strip, pair)) for pair in read_pairs(source, reference)]

    for language in ("de", "fr") if args.help_folder else ():
        yield f"manual-{language}", at_random(list(manual(args.help_folder, language)), 550, 1000)
    for language, path in zip(("de", "fr"), args.news[1:], strict=False):
        pairs = stripped(args.news[0], path)
        yield f"news-{language}", (pairs[:700], pairs[700:1000], pairs[1000:])
    if args.medical:
        numbered = [each for each in enumerate(stripped(*args.medical), 1) if each[0] not in _MISALIGNED]
        even, odd = ([pair for line, pair in numbered if line % 2 == rest] for rest in (0, 1))
        random.Random(0).shuffle(even)
        yield "medical-fr", (odd, even[:250], even[250:])
    if args.catalogue:
        entries = (entry for entry in polib.pofile(args.catalogue).translated_entries() if entry.msgstr)
        pairs = [Pair(*(" ".join(text.split()) for text in (entry.msgid, entry.msgstr))) for entry in entries]
        yield "messages-de", at_random(pairs, 80, 90)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("output", type=Path)
    add("--help-folder", type=Path, help="LibreOffice's help in English, German and French")
    add("--news", type=Path, nargs=3, default=(), metavar=("EN", "DE", "FR"), help="NTREX")
    add("--medical", type=Path, nargs=2, metavar=("EN", "FR"), help="TICO-19")
    add("--catalogue", type=Path, help="django-allauth's German PO file")
    args = parser.parse_args(argv)
    args.output.mkdir(parents=True, exist_ok=True)
    for name, (train, dev, test) in sets(args):
        dev = far_from(test := unique(test), dev)
        random.Random(1).shuffle(train := far_from(dev + test, train))
        for part, pairs in {"train": train, "dev": dev, "test": test}.items():
            for side, ending in enumerate(("src", "ref")):
                lines = "".join(f"{pair[side]}\n" for pair in pairs)
                (args.output / f"{name}.{part}.{ending}").write_text(lines, encoding="utf-8")


if __name__ == "__main__":
    main()
