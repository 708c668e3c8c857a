"""Which parts of a text are there to translate. The rest is layout: edges, tabs, line breaks, bullets, lone signs."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate, chain, pairwise

import regex

from .language.sentences import Range, sentence_ranges
from .markup.kinds import PLACEHOLDER, SIGN, SYNTAX, TAG
from .markup.pairs import BLOCK_TAG
from .markup.spans import Carried, Span, covered
from .segment import Piece

# Line breaks inside a sentence, as in a wrapped e-mail. The model reads the sentence whole.

_WRAPPED = regex.compile(r"(?<=(?:\S{1,40} ){3}\S{0,40}[\p{L},]) ?\r?\n *+(?=\p{Ll})")  # a list has shorter lines
_BREAK = regex.compile(r" ?\r?\n *+")


def unwrapped(text: str) -> str:
    """`text` at the same length, with spaces for the line breaks after which a sentence goes on."""
    return _WRAPPED.sub(lambda found: " " * len(found[0]), text) if "\n" in text else text


def without_breaks(text: str) -> str:
    return _BREAK.sub(" ", text)


def wrapped_like(source: str, output: str) -> str:
    """Each break of `source` replaces the space that is about as far into `output`, or else goes at its end."""
    parts, done = list[str](), 0
    *ends, size = accumulate(len(line) + 1 for line in _BREAK.split(source))
    for line_break, end in zip(_BREAK.findall(source), ends, strict=True) if output else ():
        aim = max(done, (end - 1) * len(output) // size)
        spaces = [at for at in (output.rfind(" ", done, aim), output.find(" ", aim)) if at >= 0]
        at = min(spaces, key=lambda at: abs(at - aim), default=len(output))
        parts += output[done:at], line_break
        done = at + 1
    return "".join(parts) + output[done:]


# A shape is a text with its spans covered: by a line break where one parts two texts, by \1 where one is no part of
# the sentence that it begins or ends, by \2 where one stands for a character, and by \0 where one acts as a word.
_SEGMENT = regex.compile(r"[^\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_BULLET = regex.compile(r"\s*+(?:(?:[-*+•‣◦–—]|#{1,6}|>++|\d{1,2}\)|\[[ xX]\])\s++)*+")
_OUTSIDE = regex.compile(r"\{\\|</|\[/|\[\^|\\label|<[^>]*[=/]|<(?:b|i|u|s|em|strong|span|a|font|v|c)\b")
_LETTER = regex.compile(r"\p{L}")
_EDGE = regex.compile(r"[\s\x01\u200b\ufeff]*+")


def prose_ranges(piece: Piece) -> list[Range]:
    """The sentences of `piece`, none of which reaches over a tab, a block's tag or the end of an item."""
    shape = unwrapped(piece.text)
    for filler in "\n\1\2\0":
        shape = covered(shape, [span for span in piece.spans if _filler(piece, span) == filler], filler)
    ranges = []
    for segment in _SEGMENT.finditer(shape):
        start = _BULLET.match(shape, *segment.span()).end()
        words = shape[start : segment.end()].translate({0: "X", 1: " ", 2: "x"})
        ranges += [(start + a, start + b) for a, b in sentence_ranges(words, piece.languages.source)]
    joints = _joints(piece)
    for_each = (
        pairwise([start, *joints[bisect_right(joints, start) : bisect_left(joints, end)], end]) for start, end in ranges
    )
    return worded(shape, chain.from_iterable(for_each))


def _joints(piece: Piece) -> list[int]:
    """Where only tags part two items, as in <a>Home</a><a>Contact</a>."""
    touching = [b.at for a, b in pairwise(piece.marks) if a.at == b.at and b.opens and not a.opens]
    return [at for at in touching if piece.text[at - 1 : at].islower() and piece.text[at : at + 1].isupper()]


def worded(text: str, ranges: Iterable[Range]) -> list[Range]:
    """Those that have a letter, without their edges."""
    return [
        (_EDGE.match(text, start, end).end(), end - _EDGE.match(text[start:end][::-1]).end())
        for start, end in ranges
        if _LETTER.search(text, start, end)
    ]


def _filler(piece: Piece, span: Span) -> str | None:
    is_tag = span.kind in (TAG, PLACEHOLDER) or piece[span][0] in "\\["
    if span.kind is SYNTAX or (is_tag and BLOCK_TAG.match(piece[span])):
        return "\n"
    if span.kind is SIGN or (is_tag and _OUTSIDE.match(piece[span])):
        return "\1"
    return {Carried.SPELLED: "\2", Carried.HIDDEN: "\0"}.get(span.kind.carried)
