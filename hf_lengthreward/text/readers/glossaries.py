"""Glossaries and memories in CSV and TSV files: a source, then its translations."""

import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from os import PathLike
from typing import Any

from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.errors import InputError

from ..language.language import Language, Languages
from ..terms import MAX_TERMS, Glossary
from .columns import Columns
from .delimited import read_sheet
from .lines import PathName, display_name

logger = logging.getLogger(__name__)


_HEADER_WITHIN = 20  # rows
_SOURCE = re.compile(
    r"(source|src|original|term|word|phrase|from|msgid|text)( ?(term|text|word|phrase|language|lang))?s?"
)
_TARGET = re.compile(
    r"(target|tgt|trg|translation|translated|alternative|synonym|variant)"
    r"(?!.*\b(id|key|by|date|status|state|notes?|comments?)$)[\w ]*|to|msgstr|reference"
)


def read_glossary(path: PathName, languages: Languages = Languages(), *, encoding: str | None = None) -> Glossary:
    rows = paired_rows(path, languages, encoding, MAX_TERMS)
    entries = ((f"line {line}", term, "|".join(others).split("|")) for line, _, term, *others in rows)
    if not (glossary := Glossary(entries, display_name(path))):
        raise InputError(f"{display_name(path)} has no terms")
    return glossary


def paired_rows(path: PathName, languages: Languages, encoding: str | None, most: int = 0) -> Iterator[Any]:
    """Each row's line number, its context or None, its source, and then one or more cells of translations.

    A header is optional. The languages choose among columns that are named for languages. Fuzzy rows are left out.
    """
    sheet = read_sheet(path, Columns("1", None), encoding=encoding)
    if most and next(islice(filter(str.strip, sheet.lines()), most + _HEADER_WITHIN, None), None):  # before indexing
        raise InputError(f"{sheet.name} has over {most:,} lines, which is the limit")
    if sheet.width == 1:  # most terms may stand alone, to be kept as they are
        head = "".join(islice(sheet.lines(), 1000))
        sheet.separator, sheet.width = next((each for each in "\t;," if each in head), ","), 2
    # A header may be wider than most rows, which have no note. So the widths are checked once it is known.
    rows = enumerate(replace(sheet, width=sys.maxsize).rows(), len(sheet.above))
    filled = ((index, number, cells) for index, (number, cells) in rows if "".join(cells).strip())
    top = list(islice(filled, _HEADER_WITHIN))
    margin = min((next(place for place, cell in enumerate(cells) if cell.strip()) for *_, cells in top), default=0)
    places: Sequence[int] = range(margin, max(sheet.width, margin + 2))
    context = fuzzy = None
    for index, number, row in top:
        cells = row[margin:]
        if named := _header_places(cells, languages, sheet.name):
            source, *others = (repr(cells[place].strip()) for place in named)
            message = "%s: line %d is the header; the sources are under %s, and their translations under %s"
            logger.info(message, sheet.name, number, source, " and ".join(others))
            places, sheet.above, sheet.header = [margin + place for place in named], [[]] * index, row
            others_named = {name.strip().lower(): at for at, name in enumerate(row)}
            context, fuzzy = others_named.get("context", others_named.get("msgctxt")), others_named.get("fuzzy")
            break
        if sum(bool(cell.strip()) for cell in cells) > 1 and not cells[0].strip().endswith(":"):
            break  # no title
    blanks = [""] * (max(*places, context or 0, fuzzy or 0) + 1)
    for number, cells in sheet.rows():
        cells += blanks[len(cells) :]
        if "".join(cells).strip() and (fuzzy is None or cells[fuzzy].strip().lower() in ("", "0", "false", "no")):
            yield number, None if context is None else cells[context].strip(), *[cells[place] for place in places]


def _header_places(cells: Sequence[str], wanted: Languages, name: str) -> list[int]:
    """The source's column, then those of its translations. Nothing if the row is no header."""
    source_lang, target_lang = wanted.source.code, wanted.target.code
    names = [re.sub(r"\(.*", "", cell.casefold().replace("_", " ")).strip() for cell in cells]
    sources = [place for place, each in enumerate(names) if _SOURCE.fullmatch(each)]
    targets = [place for place, each in enumerate(names) if _TARGET.fullmatch(each)]
    if sources and targets:
        return [
            min(sources, key=lambda place: "lang" in names[place]),
            *(t for t in targets if "lang" not in names[t] or len(targets) == 1),
        ]
    named = _languages(cells, wanted)
    languages = {place: language.code for place, language in named.items()}
    if len({*languages.values()}) < 2:
        return [*sources[:1], *languages, *targets] if languages and sources + targets else []
    if min(languages) > 1 or ((source_lang or "en") not in languages.values() and not languages.keys() >= {0, 1}):
        return []  # an entry that is followed by its languages
    are_short_words = all(len(cell := cells[place].strip()) <= 3 and cell.istitle() for place in languages)
    if are_short_words and source_lang and target_lang and not {source_lang, target_lang} & {*languages.values()}:
        return []  # as in "To,An"
    source = next((place for place, code in languages.items() if code == source_lang), None)
    if source is None:
        source = next(place for place, code in languages.items() if code != target_lang)
    others = {place: code for place, code in languages.items() if code != languages[source]}
    if same := [place for place, code in others.items() if code == target_lang]:
        return [source, *([place for place in same if named[place] == wanted.target] or same)]  # pt-BR is not pt-PT
    if target_lang or len({*others.values()}) > 1:
        listed = ", ".join(cells[place].strip() for place in languages)
        raise InputError(f"{name} has the columns {listed}: give one of them as the target language (--target-lang)")
    return [source, *others]


def _languages(cells: Sequence[str], wanted: Languages) -> dict[int, Language]:
    """The cells that name a language. Many words are also a code of three letters, so those need a wanted one too."""
    codes = {wanted.source.code or "en", wanted.target.code}
    found = {place: Language.of(cell) for place, cell in enumerate(cells)}
    found = {place: each for place, each in found.items() if each and (each.name or each.code in codes)}
    is_expected = any(each.code in codes for each in found.values())
    return {place: each for place, each in found.items() if is_expected or len(cells[place].strip()) != 3}


# The forms that a caller may give a glossary in.

Glossaries = Glossary | list[Glossary | None] | None  # one for all texts, or one for each


def load_glossaries(given: Any, languages: Languages, ranks: Ranks) -> Glossaries:
    if given is None or isinstance(given, Glossary):
        return given
    if isinstance(given, str | PathLike):
        return ranks.from_first(lambda: read_glossary(given, languages))
    if isinstance(given, Mapping):
        return Glossary.of(given)
    if not all(each is None or isinstance(each, Mapping) for each in given):
        raise InputError("a list of glossaries must have a mapping, or None, for each text")
    return [Glossary.of(each, f"glossary {number}") if each else None for number, each in enumerate(given, 1)]


def for_each_text(count: int, *all_glossaries: Glossaries) -> list[Sequence[Glossary]]:
    columns = [each if isinstance(each, list) else [each] * count for each in all_glossaries]
    for column in columns:
        if len(column) != count:
            raise InputError(f"there are {len(column)} glossaries for {count} texts")
    return [[glossary for glossary in row if glossary] for row in zip(*columns, strict=True)]
