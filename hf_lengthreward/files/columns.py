"""Which columns of a table hold the sources and the references."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError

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
            if left and not (wanted and _is_another_language(names[left[0]], wanted)):
                places[places.index(_UNKNOWN)] = left[0]
        if _UNKNOWN in places:
            side = "source" if places[0] == _UNKNOWN else "reference"
            raise InputError(f"{table}: name the {side} column with --{side}-column; {_listing(names)}")
        if places[0] in places[1:]:
            raise InputError(f"{table}: the column {names[places[0]]!r} cannot be both source and reference")
        return places

    def known_names(self, cells: Sequence[str]) -> int:
        """How many different cells are a name that was asked for, a language's, or one that headers often have."""
        asked = [*(self.references or ()), *_codes(self.source_lang), *_codes(self.target_lang)]
        return len({*map(_key, cells)} & {"id", *_SOURCE_NAMES, *_REFERENCE_NAMES, *map(_key, asked)} - {""})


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


def _codes(language: str | None) -> list[str]:
    return [language, re.split("[_-]", language)[0]] if language else []


def _guessed(language: str | None, usual: Sequence[str], names: Sequence[str]) -> int:
    places = next(filter(None, (_matches(name, names) for name in [*_codes(language), *usual])), [])
    return places[0] if len(places) == 1 else _UNKNOWN


def _is_another_language(name: str, wanted: str) -> bool:
    """Whether a column is named by the code of some other language than `wanted`."""
    import langcodes

    code, asked = (re.split("[_-]", text.rpartition(".")[2].strip().lower())[0] for text in (name, wanted))
    if not re.fullmatch("[a-z]{2,3}", code) or not langcodes.tag_is_valid(code) or not langcodes.tag_is_valid(asked):
        return False
    return langcodes.standardize_tag(code) != langcodes.standardize_tag(asked)


def _listing(names: Sequence[str]) -> str:
    shown = [repr(name.strip()[:40]) for name in names if name.strip()]
    return f"its columns are {', '.join(shown[:60])}{', ...' if len(shown) > 60 else ''}"
