"""Which columns of a table hold the sources and the references."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from hf_lengthreward.errors import InputError

from ..language.language import NEUTRAL, Language

_SOURCE_NAMES = ("source", "src", "sourcetext", "input", "original", "text", "sentence", "article", "document")
_REFERENCE_NAMES = (
    *("reference", "ref", "referencetext", "target", "tgt", "trg", "targettext"),
    *("translation", "output", "summary", "highlights"),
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

    def known_names(self, cells: Sequence[str]) -> int:
        """How many different cells are a name that was asked for, a language's, or one that headers often have."""
        known = {"id", *_SOURCE_NAMES, *_REFERENCE_NAMES, *map(_key, self.references or ())} - {""}
        codes = {Language.of(self.source_lang).code, Language.of(self.target_lang).code} - {""}
        return len(
            {_key(cell) for cell in cells if _key(cell) in known or (codes and _language_of(cell).code in codes)}
        )


_UNKNOWN = -1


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
