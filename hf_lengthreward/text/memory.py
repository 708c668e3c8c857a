"""A translation memory: texts whose translations people have settled."""

import logging
import os
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hf_lengthreward.core.options import OPTIONS, Loaded
from hf_lengthreward.errors import InputError

from .language.language import Languages
from .markup.kinds import placeholders_in
from .markup.message import has_choice
from .markup.patterns import is_positional

logger = logging.getLogger(__name__)

MAX_PAIRS = 5_000_000

_NUMBERED = re.compile(r"%(\d{1,3})\$(.+)")
_TAG = re.compile(r"</\w+>|<x\d+/>")  # an opening one alone may be a word, as in <none>
_DATE = re.compile(r"%-?[YHIBb](?![a-z])")  # a pattern for strftime, in which each language has its own directives

Pair = tuple[str, str | None, str]  # a source, its context or None if its file has no contexts, and its translation


class TranslationMemory(Loaded):
    def __init__(self, pairs: Iterable[Pair] = ()) -> None:
        self._pairs: dict[str, str] = {}  # by source, or by context and source as gettext joins them
        self.files: list[str] = []  # those that it was read from, which no output may replace
        self._refused: set[str] = set()  # so that each is reported once
        self.add(pairs)

    def add(self, pairs: Iterable[Pair]) -> int:
        """A source keeps its first translation. Returns how many of the pairs had both texts."""
        known, count = self._pairs, 0
        for source, context, translation in pairs:
            if (source := _normal(source)) and (translation := translation.strip()):
                count += 1
                if context is None:
                    known.setdefault(source, translation)
                elif source not in known or _is_plural(context):
                    known.setdefault(f"{context}\x04{source}", translation)
                if len(known) > MAX_PAIRS:
                    raise InputError(f"the memory has over {MAX_PAIRS:,} pairs, which is the limit")
        return count

    def __len__(self) -> int:
        return len(self._pairs)

    def get(self, text: str, context: str = "") -> str | None:
        """The translation, with no spaces at its edges. A pair with no context serves all but plural forms."""
        source = _normal(text)
        found = self._pairs.get(f"{context}\x04{source}") or (None if _is_plural(context) else self._pairs.get(source))
        if found and not (has_choice(source) or _DATE.search(source)) and _placeholders(found) != _placeholders(source):
            if source not in self._refused:
                logger.warning("the memory's %r is not used for %r, whose placeholders or tags differ", found, source)
            self._refused.add(source)
            return None
        return found

    def digest(self) -> str:
        return f"{zlib.crc32(repr(self._pairs).encode(errors='replace')):08x}"


def load_memory(given: Any, languages: Languages, encoding: str | None = None) -> TranslationMemory | None:
    """From a file or a mapping, or a list of them in which the earlier ones win."""
    if given is None or isinstance(given, TranslationMemory):
        return given
    from .readers.pairs import file_pairs

    memory, given = TranslationMemory(), OPTIONS["memory"].kind.check("memory", given)
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, Mapping):
            memory.add(_of_mapping(each))
            continue
        memory.files.append(os.path.abspath(each))
        if not memory.add(file_pairs(os.fspath(each), languages, encoding)):
            logger.warning("the memory %s has no finished translations", each)
    return memory


def _of_mapping(mapping: Mapping[Any, Any]) -> Iterator[Pair]:
    for source, translation in mapping.items():
        if not (isinstance(source, str) and isinstance(translation, str)):
            raise InputError(f"a memory must map a string to a string, not {source!r} to {translation!r}")
        yield source, None, translation


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _placeholders(text: str) -> tuple[list[str], set[str]]:
    """Those that take their values by position, in that order, and the others. "%2$s %1$d" takes those of "%d %s"."""
    found = placeholders_in(text)
    numbered = {int(each[1]): f"%{each[2]}" for each in map(_NUMBERED.fullmatch, found) if each}
    found = [each for each in found if each != "%%" and not each.startswith("\\") and not _NUMBERED.fullmatch(each)]
    positional = [*filter(is_positional, found), *(numbered[number] for number in sorted(numbered))]
    return positional, {each for each in found if not is_positional(each)} | {*_TAG.findall(text)}


def _is_plural(context: str) -> bool:
    """A plural form's context ends in NUL and the form's name. Its source may be that of other forms too."""
    return "\0" in context
