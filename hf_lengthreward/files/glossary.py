"""Glossaries in CSV and TSV files: a term, then its translations, or none to keep it as it is."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from ..errors import InputError
from ..terms import MAX_TERMS, Glossary
from .columns import Columns
from .delimited import read_sheet
from .lines import PathName

logger = logging.getLogger(__name__)

_HEADER_WITHIN = 20  # rows
_SOURCE = re.compile(r"(source|src|original|term|word|phrase|from)( ?(term|text|word|phrase|language|lang))?s?")
_TARGET = re.compile(r"(target|tgt|trg|translation|translated|alternative|synonym|variant)[\w ]*|to")
_LANGUAGES = {
    "en": "english englisch anglais",
    "de": "german deutsch allemand",
    "fr": "french français französisch",
    "es": "spanish español",
    "it": "italian italiano",
    "pt": "portuguese português",
    "nl": "dutch nederlands",
    "pl": "polish polski",
    "ro": "romanian română",
    "ru": "russian русский",
    "zh": "chinese 中文",
    "ja": "japanese 日本語",
    "ko": "korean 한국어",
    "ar": "arabic",
}
_CODES = {name: code for code, names in _LANGUAGES.items() for name in names.split()}


def read_glossary(
    path: PathName, source_lang: str | None = None, target_lang: str | None = None, *, encoding: str | None = None
) -> Glossary:
    """A header is optional. The languages choose among columns that are named for languages."""
    source_lang, target_lang = map(_short_code, (source_lang, target_lang))
    sheet = read_sheet(path, Columns("1", None), encoding=encoding)
    if next(islice(filter(str.strip, sheet.lines()), MAX_TERMS + _HEADER_WITHIN, None), None):  # before any is indexed
        raise InputError(f"{sheet.name} has over {MAX_TERMS:,} lines, which is the limit")
    if sheet.width == 1:  # most terms may stand alone, to be kept as they are
        head = "".join(islice(sheet.lines(), 1000))
        sheet.separator, sheet.width = next((each for each in "\t;," if each in head), ","), 2
    rows = ((number, cells) for number, cells in sheet.rows() if any(map(str.strip, cells)))
    top = list(islice(rows, _HEADER_WITHIN))
    margin = min((next(place for place, cell in enumerate(cells) if cell.strip()) for _, cells in top), default=0)
    places: Sequence[int] = range(margin, max(sheet.width, margin + 1))
    for index, (number, row) in enumerate(top):
        cells = row[margin:]
        if named := _header_places(cells, source_lang, target_lang, sheet.name):
            term, *others = (repr(cells[place].strip()) for place in named)
            message = "%s: line %d is the header; the terms are under %s, and their translations under %s"
            logger.info(message, sheet.name, number, term, " and ".join(others))
            places, top = [margin + place for place in named], top[index + 1 :]
            break
        if sum(bool(cell.strip()) for cell in cells) > 1 and not cells[0].strip().endswith(":"):
            break  # no title

    def entries() -> Iterator[tuple[str, str, list[str]]]:
        for number, cells in chain(top, rows):
            term, *others = (cells[place] if place < len(cells) else "" for place in places)
            yield f"line {number}", term, [each for cell in others for each in cell.split("|")]

    if not (glossary := Glossary(entries(), sheet.name)):
        raise InputError(f"{sheet.name} has no terms")
    return glossary


def _header_places(cells: Sequence[str], source_lang: str | None, target_lang: str | None, name: str) -> list[int]:
    """The term's column, then those of its translations. Nothing if the row is no header."""
    names = [re.sub(r"\(.*", "", cell.casefold().replace("_", " ")).strip() for cell in cells]
    sources = [place for place, each in enumerate(names) if _SOURCE.fullmatch(each)]
    targets = [place for place, each in enumerate(names) if _TARGET.fullmatch(each)]
    if sources and targets:
        return [
            min(sources, key=lambda place: "lang" in names[place]),
            *(t for t in targets if "lang" not in names[t] or len(targets) == 1),
        ]
    languages = {place: code for place, each in enumerate(names) if (code := _language(each))}
    if len({*languages.values()}) < 2:
        return [*sources[:1], *languages, *targets] if languages and sources + targets else []
    if min(languages) > 1 or ((source_lang or "en") not in languages.values() and not languages.keys() >= {0, 1}):
        return []  # an entry that is followed by its languages
    source = next((place for place, code in languages.items() if code == source_lang), None)
    if source is None:
        source = next(place for place, code in languages.items() if code != target_lang)
    others = {place: code for place, code in languages.items() if code != languages[source]}
    if wanted := [place for place, code in others.items() if code == target_lang]:
        return [source, *wanted]
    if target_lang or len({*others.values()}) > 1:
        listed = ", ".join(cells[place].strip() for place in languages)
        raise InputError(f"{name} has the columns {listed}: give one of them as the target language (--target-lang)")
    return [source, *others]


def _language(name: str) -> str | None:
    import langcodes

    code = re.fullmatch(r"([a-z]{2})(?:[ -][a-z]{2,4})?", name)
    return _CODES.get(name) or (code[1] if code and langcodes.tag_is_valid(code[1]) else None)


def _short_code(language: str | None) -> str | None:
    import langcodes

    code = re.split("[_-]", (language or "").strip("<>"))[0]
    return langcodes.standardize_tag(code, macro=True) if code and langcodes.tag_is_valid(code) else None
