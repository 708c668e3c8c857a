"""A glossary: terms with their allowed translations, and where they occur in a text."""

import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import regex

from hf_lengthreward.core.options import Loaded
from hf_lengthreward.errors import InputError

from .language.scripts import UNSPACED

MAX_TERMS = 1_000_000
MAX_TERM_CHARS = 300
MAX_TRANSLATIONS = 200  # of one term

# A term begins and ends with a unit: a word, a letter of a script that has no spaces, or any other character.
_UNIT = regex.compile(rf"[[\w\xad]--[_{UNSPACED}]]+|\S\p{{M}}*", regex.V1)
_ALIKE = str.maketrans("’‘‐‑İı", "''--ii", "\xad")
_WHOLE_MESSAGE = regex.compile(r"\s*\^(.+)\$\s*", regex.DOTALL)
_EDGES = " \t\r\n\xa0\0.…:!?。：！？"  # a label may have these around its words


class Match(NamedTuple):
    start: int
    end: int
    allowed: tuple[str, ...]


class Glossary(Loaded):
    def __init__(self, entries: Iterable[tuple[str, str, Sequence[str]]], name: str = "the glossary") -> None:
        """Each entry has its place, for messages; its term; and its translations, or none to keep it as it is.

        A term written as ^Cancel$ applies only to a text that has no other words.
        """
        self._allowed: dict[str, tuple[str, ...]] = {}
        self._sizes: dict[str, tuple[int, ...]] = {}  # a first unit → how many units its terms have
        places: dict[str, str] = {}
        for count, (place, term, translations) in enumerate(entries, 1):
            if count > MAX_TERMS:
                raise InputError(f"{name} has over {MAX_TERMS:,} entries, which is the limit")
            if max(map(len, (term, *translations))) > MAX_TERM_CHARS:
                raise InputError(f"{name}, {place}: a term or translation has over {MAX_TERM_CHARS} characters")
            whole = _WHOLE_MESSAGE.fullmatch(term)
            if not (units := _UNIT.findall(key := folded(whole[1].strip(_EDGES) if whole else term))):
                raise InputError(f"{name}, {place}: the term is blank")
            key = f"^{key}$" if whole else key
            allowed = tuple(dict.fromkeys(" ".join(each.split()) for each in translations if each.strip()))
            if len(allowed) > MAX_TRANSLATIONS:
                raise InputError(f"{name}, {place}: a term has over {MAX_TRANSLATIONS} translations")
            earlier = self._allowed.setdefault(key, allowed)
            if earlier is not allowed and set(map(folded, earlier or [key])) != set(map(folded, allowed or [key])):
                raise InputError(
                    f"{name}: {places[key]} and {place} contradict each other about {term.strip()!r}: "
                    "give all its allowed translations in one entry"
                )
            places.setdefault(key, place)
            if not whole and len(units) not in (sizes := self._sizes.get(units[0], ())):
                self._sizes[units[0]] = (*sizes, len(units))

    @classmethod
    def of(cls, mapping: Mapping[Any, Any], name: str = "the glossary") -> "Glossary":
        """A value is a translation, a list of them, or None to keep the term as it is."""

        def entries() -> Iterator[tuple[str, str, Sequence[str]]]:
            for number, (term, value) in enumerate(mapping.items(), 1):
                listed = sorted(value, key=str) if isinstance(value, set | frozenset) else value
                listed = listed if isinstance(listed, list | tuple) else [] if listed is None else [listed]
                if not all(isinstance(each, str) for each in (term, *listed)):
                    raise InputError(f"{name} must map a string to a string, a list or None, not {term!r} to {value!r}")
                yield f"entry {number}", term, listed

        return cls(entries(), name)

    def __len__(self) -> int:
        return len(self._allowed)

    def digest(self) -> str:
        return f"{zlib.crc32(ascii(sorted(self._allowed.items())).encode()):08x}"

    def matches(self, text: str) -> Iterator[Match]:
        """Every occurrence of a term, overlapping or not. One for the whole message comes first."""
        if len(words := text.strip(_EDGES)) <= MAX_TERM_CHARS and (key := f"^{folded(words)}$") in self._allowed:
            yield Match(start := text.index(words), start + len(words), self._allowed[key] or (words,))
        units = list(_UNIT.finditer(text))
        for first, unit in enumerate(units):
            for size in self._sizes.get(folded(unit[0]), ()):
                if first + size <= len(units):
                    start, end = unit.start(), units[first + size - 1].end()
                    if (allowed := self._allowed.get(folded(text[start:end]))) is not None:
                        yield Match(start, end, allowed or (text[start:end],))


def glossaries_of(given: Any) -> Glossary | list[Glossary | None] | None:
    """From a mapping for all texts, or from a list with a mapping or None for each."""
    if given is None or isinstance(given, Glossary):
        return given
    if isinstance(given, Mapping):
        return Glossary.of(given)
    if not all(each is None or isinstance(each, Mapping) for each in given):
        raise InputError("a list of glossaries must have a mapping, or None, for each text")
    return [Glossary.of(each, f"glossary {number}") if each else None for number, each in enumerate(given, 1)]


def folded(text: str) -> str:
    """A key that is the same for any letter case, spacing, form of accents and shape of apostrophe."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_ALIKE)
    return " ".join(text.casefold().split())


def find_terms(glossaries: Sequence[Glossary], text: str) -> list[Match]:
    """In their order, with no overlap: the longest wins, and then the earlier glossary."""
    found, taken = [], bytearray(len(text))
    matches = [match for glossary in glossaries for match in glossary.matches(text)]
    for match in sorted(matches, key=lambda match: match.start - match.end):
        if not any(taken[match.start : match.end]):
            taken[match.start : match.end] = b"\1" * (match.end - match.start)
            found.append(match)
    return sorted(found)


def missing_terms(wanted: Sequence[tuple[str, ...]], output: str) -> list[int]:
    """`wanted` has the allowed translations of each occurrence of a term. Returns the indices that `output` lacks."""
    counts = {allowed: len(find_terms([_finder(allowed)], output)) for allowed in set(wanted)}
    missing = []
    for place, allowed in enumerate(wanted):
        counts[allowed] -= 1
        missing += [place] * (counts[allowed] < 0)
    return missing


def terms_present(glossaries: Iterable[Glossary], sources: Iterable[str], outputs: Iterable[str]) -> tuple[int, int]:
    """How many of the occurrences of terms in the sources have an allowed translation, and how many there are."""
    missing = total = 0
    for glossary, source, output in zip(glossaries, sources, outputs, strict=False):
        wanted = [match.allowed for match in find_terms([glossary], source)]
        missing, total = missing + len(missing_terms(wanted, output)), total + len(wanted)
    return total - missing, total


@lru_cache(maxsize=4096)
def _finder(phrases: tuple[str, ...]) -> Glossary:
    return Glossary(("", phrase, ()) for phrase in phrases)
