"""A translation memory: texts whose translations people have settled."""

import unicodedata
import zlib
from collections.abc import Iterable

from .errors import InputError

MAX_PAIRS = 5_000_000

Pair = tuple[str, str | None, str]  # a source, its context or None if its file has no contexts, and its translation


class TranslationMemory:
    def __init__(self, pairs: Iterable[Pair] = ()) -> None:
        self._pairs: dict[tuple[str, str | None], tuple[int, str]] = {}  # with the order in which they came
        self.add(pairs)

    def add(self, pairs: Iterable[Pair]) -> None:
        """A source keeps its first translation."""
        known = self._pairs
        for source, context, translation in pairs:
            if (source := _normal(source)) and (translation := translation.strip()):
                known.setdefault((source, context), (len(known), translation))
                if len(known) > MAX_PAIRS:
                    raise InputError(f"the memory has over {MAX_PAIRS:,} pairs, which is the limit")

    def __len__(self) -> int:
        return len(self._pairs)

    def get(self, text: str, context: str = "", *, any_context: bool = True) -> str | None:
        """Without its edge spaces. A pair that has no place for a context serves all, unless told not to."""
        source = _normal(text)
        found = [self._pairs.get((source, each)) for each in (context, None)[: 1 + any_context]]
        return min(filter(None, found), default=(0, None))[1]

    def digest(self) -> str:
        return f"{zlib.crc32(repr(self._pairs).encode(errors='replace')):08x}"


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
