"""Quotations of several sentences. The model sees only one of their marks, and adds or drops the other at will."""

from collections.abc import Sequence
from dataclasses import replace

import regex

from .language.typography import quotation_marks
from .segment import Piece

# With the space that French has inside them. A single mark counts only where it cannot be an apostrophe.
_MARK = regex.compile(r"""«\s?|(?<![\d\\])["“”„「」]|\s?»|(?<![^\s(:])['‘‚](?=\p{Lu})|(?<=[.,!?…])['’‘](?!\w)""")
_OPENS_HERE = regex.compile(r"""(?<![^\s(\[:：—–-]).\S|[„「]""")
_PAUSE = regex.compile(r"[:：]\s*|[,，、]\s*")
_FINAL = " \xa0.!?…。！？"


def with_quotations(pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces of a line, each knowing whether it begins and ends inside a quotation that another one shares."""
    quoted, opened = [[False, False] for _ in pieces], list[int]()
    for place, piece in enumerate(pieces if len(pieces) > 1 else ()):
        for mark in _MARK.finditer(prose := piece.prose("x")):
            if mark[0].startswith("«") or (_OPENS_HERE.match(prose, mark.start()) and not mark[0].startswith(" ")):
                opened.append(place)
            elif opened:
                for inside in range(opened.pop(), place):
                    quoted[inside][1] = quoted[inside + 1][0] = True
    return [replace(piece, quoted=(own[0], own[1])) for piece, own in zip(pieces, quoted, strict=True)]


def requoted(piece: Piece, output: str) -> str:
    """`output` with just the marks of a shared quotation that the piece has, so that they match the others'."""
    prose, (begins_inside, ends_inside) = piece.prose("x"), piece.quoted
    own = list(_MARK.finditer(prose))
    closes, opens = begins_inside and bool(own), ends_inside and len(own) > begins_inside
    if begins_inside and not (own and own[0].start() == 0) and (first := _MARK.match(output)):
        output = output[first.end() :]
    marks = list(_MARK.finditer(output))
    if ends_inside and marks and not output[marks[-1].end() :].strip(_FINAL) and len(marks) > len(own) - opens:
        last = marks.pop()
        output = (output[: last.start()].rstrip() + output[last.end() :]).replace("..", ".")
    written, missing = quotation_marks(piece.languages.target), len(own) - len(marks)
    if opens:
        has_it = marks and (missing < 1 or (missing == 1 and closes and len(marks) % 2))
        start, end = marks.pop().span() if has_it else (_place_like(own[-1].start(), prose, output, opens=True),) * 2
        output = output[:start] + (written[0] if written else own[-1][0]) + output[end:].lstrip()
        missing -= not has_it
    if closes:
        start, end = marks[0].span() if marks and missing < 1 else (_place_like(own[0].end(), prose, output),) * 2
        output = output[:start].rstrip() + (written[1] if written else own[0][0]) + output[end:]
    return output


def _place_like(at: int, source: str, output: str, *, opens: bool = False) -> int:
    """At the same edge of the output, or else at the pause that is about as far into it."""
    edge = 0 if opens else len(output)
    if not any(map(str.isalnum, source[:at] if opens else source[at:])):
        return edge
    pauses = [pause.end() if opens else pause.start() for pause in _PAUSE.finditer(output)]
    return min(pauses, key=lambda place: abs(place - at * len(output) / len(source)), default=edge)
