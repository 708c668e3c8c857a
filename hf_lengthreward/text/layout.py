"""Which parts of a text are there to translate. The rest is layout: edges, tabs, line breaks, bullets, lone signs."""

from collections.abc import Iterable

import regex

from .markup import BLOCK_TAG
from .pieces import Piece, Range
from .spans import LITERAL, Span, covered
from .splitting import sentence_ranges

# In a shape, \1 covers what stands outside the grammar if it is at an edge, \2 an entity, and \0 what acts as a word.
_SEGMENT = regex.compile(r"[^\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_BULLET = regex.compile(r"\s*+(?:(?:[-*+•‣◦–—]|#{1,6}|>++|\d{1,2}\)|\[[ xX]\])\s++)*+")
_OUTSIDE = regex.compile(r"\{\\|</|<[^>]*[=/]|<(?:b|i|u|s|em|strong|span|a|font|v|c)\b")
_LETTER = regex.compile(r"\p{L}")
_EDGE = regex.compile(r"[\s\x01\u200b\ufeff]*+")


def prose_ranges(piece: Piece, language: str | None) -> list[Range]:
    """The sentences of `piece`, none of which reaches over a line break, a tab or a block's tag."""
    shape = piece.text
    for filler in "\n\1\2\0":
        shape = covered(shape, [span for span in piece.spans if _filler(piece, span) == filler], filler)
    ranges = []
    for segment in _SEGMENT.finditer(shape):
        start = _BULLET.match(shape, *segment.span()).end()
        words = shape[start : segment.end()].translate({0: "X", 1: " ", 2: "x"})
        ranges += [(start + a, start + b) for a, b in sentence_ranges(words, language)]
    return worded(shape, ranges)


def worded(text: str, ranges: Iterable[Range]) -> list[Range]:
    """Those that have a letter, without their edges."""
    return [
        (_EDGE.match(text, start, end).end(), end - _EDGE.match(text[start:end][::-1]).end())
        for start, end in ranges
        if _LETTER.search(text, start, end)
    ]


def _filler(piece: Piece, span: Span) -> str | None:
    if span.kind == "syntax" or (span.kind in ("tag", "placeholder") and BLOCK_TAG.match(piece[span])):
        return "\n"
    if span.kind == "sign" or (span.kind in ("tag", "placeholder") and _OUTSIDE.match(piece[span])):
        return "\1"
    return "\2" if span.kind == "entity" else "\0" if span.kind in LITERAL else None
