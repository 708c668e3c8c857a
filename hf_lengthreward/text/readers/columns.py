"""Which row of a table is its header, and which columns hold the sources and the references.

A corpus has a header, unless its columns are given by number. A glossary or a memory may have none, and its first entry
must not be taken for one, so `pair_header` asks for more evidence than `Columns.header_row` does.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hf_lengthreward.errors import InputError

from ..language.language import NEUTRAL, Language, Languages

HEADER_WITHIN = 20  # rows

_UNKNOWN = -1  # in place of a column's index
# The usual names of columns: in a corpus, in order of preference, and in a glossary or a memory.
_SOURCE_NAMES = ("source", "src", "sourcetext", "input", "original", "text", "sentence", "article", "document")
_REFERENCE_NAMES = (
    *("reference", "ref", "referencetext", "target", "tgt", "trg", "targettext"),
    *("translation", "output", "summary", "highlights"),
)
_SOURCE = re.compile(
    r"(source|src|original|term|word|phrase|from|msgid|text)( ?(term|text|word|phrase|language|lang))?s?"
)
_TARGET = re.compile(
    r"(target|tgt|trg|translation|translated|alternative|synonym|variant)"
    r"(?!.*\b(id|key|by|date|status|state|notes?|comments?)$)[\w ]*|to|msgstr|reference"
)


@dataclass(frozen=True)
class Columns:
    """The columns that a user asks for. Those not named are found by language, or by their usual names."""

    source: str | None = None
    references: tuple[str, ...] | None = ()  # None: no references are wanted
    source_lang: str | None = None
    target_lang: str | None = None

    @property
    def numbers(self) -> list[int] | None:
        """The places of the columns, if all are given by number, as they are for a table with no header."""
        given = [self.source, *(self.references or ())]
        if self.references == () or not all(name and name.isdecimal() and int(name) > 0 for name in given):
            return None
        return [int(name) - 1 for name in given if name]

    def find(self, names: Sequence[str], table: str) -> list[int]:
        """The places among `names` of the source column, then of the reference columns."""
        if self.source is not None:
            source = _named(self.source, names, table)
        else:
            source = _guessed(self.source_lang, _SOURCE_NAMES, names)
        references = [_named(name, names, table) for name in self.references or ()]
        if self.references == ():
            references = [_guessed(self.target_lang, _REFERENCE_NAMES, names)]
        places, filled = [source, *references], [i for i, name in enumerate(names) if name.strip()]
        if self.references is not None and len(filled) == len(places) and places.count(_UNKNOWN) == 1:
            left = [i for i in filled if i not in places and _key(names[i]) not in ("id", "index")]
            wanted = self.source_lang if places[0] == _UNKNOWN else self.target_lang
            if left and len({_language_of(names[left[0]]).code, Language.of(wanted).code} - {""}) < 2:
                places[places.index(_UNKNOWN)] = left[0]
        if _UNKNOWN in places:
            side = "source" if places[0] == _UNKNOWN else "reference"
            raise InputError(f"{table}: name the {side} column with --{side}-column; {_listing(names)}")
        if places[0] in places[1:]:
            raise InputError(f"{table}: the column {names[places[0]]!r} cannot be both source and reference")
        return places

    def header_row(self, rows: list[list[str]]) -> int | None:
        """The index of the first row that has the wanted columns and is no title.

        A title is narrower than the table, or a label. A cell that matches a usual name could also be data, so unless
        the user named the columns, a header must be wider than the rows above it, or be set apart by an empty row.
        """
        found, named = [], self.source and self.references != ()
        for index, cells, widest in _top_rows([] if self.numbers else rows, filled_width):
            under_title = widest == 1 == sum(map(filled_width, rows[:index]))
            after_gap = not filled_width(rows[index - 1])
            set_apart = after_gap and (self.source or under_title or self._known_names(cells) > 1)
            if named or widest < filled_width(cells) or set_apart:
                with suppress(InputError):
                    self.find(cells, "")
                    found.append(index)
        width = usual_width(rows)[0]
        return min(found, key=lambda index: filled_width(rows[index]) < width or _is_label(rows[index]), default=None)

    def _known_names(self, cells: Sequence[str]) -> int:
        """How many different cells are a name that was asked for, a language's, or one that headers often have."""
        known = {"id", *_SOURCE_NAMES, *_REFERENCE_NAMES, *map(_key, self.references or ())} - {""}
        codes = {Language.of(self.source_lang).code, Language.of(self.target_lang).code} - {""}
        return len(
            {_key(cell) for cell in cells if _key(cell) in known or (codes and _language_of(cell).code in codes)}
        )


def pair_header(rows: list[list[str]], languages: Languages, table: str) -> tuple[int, list[int]] | None:
    """The index of a glossary's or a memory's header, if it has one, and the places of its source and translations."""
    for index, cells, widest in _top_rows(rows, lambda cells: sum(bool(cell.strip()) for cell in cells)):
        if widest > 1:  # a row above was an entry
            break
        if places := _pair_places(cells, languages, table):
            return index, places
    return None


def usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The width, above one, that at least half of the rows have, and how many have it."""
    widths = Counter(filter(None, map(filled_width, rows)))
    usual = [(width, count) for width, count in widths.most_common() if width > 1 and 2 * count >= widths.total()]
    return usual[0] if usual else (1, 0)


def filled_width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _top_rows(rows: list[list[str]], width: Callable[[list[str]], int]) -> Iterator[tuple[int, list[str], int]]:
    """The rows that may be a header, each with its index and the width of the widest row above it that is no label."""
    widest = 0
    for index, cells in enumerate(rows[:HEADER_WITHIN]):
        yield index, cells, widest
        widest = max(widest, 0 if _is_label(cells) else width(cells))


def _is_label(cells: list[str]) -> bool:
    """As in the row "Project:", "Manual"."""
    return bool(cells) and cells[0].strip().endswith(":")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _matches(wanted: str, names: Sequence[str]) -> list[int]:
    """Exact matches if there are any, else those in another case or spacing, else fields such as translation.WANTED."""
    exact = [i for i, name in enumerate(names) if name.strip() == wanted]
    loose = [i for i, name in enumerate(names) if _key(name) == _key(wanted) != ""]
    nested = [i for i, name in enumerate(names) if _key(name.partition("translation.")[2]) == _key(wanted) != ""]
    return exact or loose or nested


def _named(wanted: str, names: Sequence[str], table: str) -> int:
    places = _matches(wanted, names)
    if len(places) != 1:
        raise InputError(f"{table} has {'several columns' if places else 'no column'} {wanted!r}; {_listing(names)}")
    return places[0]


def _guessed(language: str | None, usual: Sequence[str], names: Sequence[str]) -> int:
    """The column that is named for the language, or else has a usual name."""
    code = Language.of(language).code
    by_language = [place for place, name in enumerate(names) if code and _language_of(name).code == code]
    searches = [
        _matches(language or "", names) * bool(language),
        by_language,
        *(_matches(name, names) for name in usual),
    ]
    places = next(filter(None, searches), [])
    return places[0] if len(places) == 1 else _UNKNOWN


def _language_of(name: str) -> Language:
    """The language that a column is named for, as "de", "German" and "translation.de" are."""
    language = Language.of(name.rpartition(".")[2])
    return language if language.name else NEUTRAL


def _listing(names: Sequence[str]) -> str:
    shown = [repr(name.strip()[:40]) for name in names if name.strip()]
    return f"its columns are {', '.join(shown[:60])}{', ...' if len(shown) > 60 else ''}"


def _pair_places(cells: Sequence[str], wanted: Languages, name: str) -> list[int]:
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
    named = _language_cells(cells, wanted)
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


def _language_cells(cells: Sequence[str], wanted: Languages) -> dict[int, Language]:
    """The cells that name a language. Many words are also a code of three letters, so those need a wanted one too."""
    codes = {wanted.source.code or "en", wanted.target.code}
    found = {place: Language.of(cell) for place, cell in enumerate(cells)}
    found = {place: each for place, each in found.items() if each and (each.name or each.code in codes)}
    is_expected = any(each.code in codes for each in found.values())
    return {place: each for place, each in found.items() if is_expected or len(cells[place].strip()) != 3}
