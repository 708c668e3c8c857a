"""What must come through letter for letter, as often as the source has it."""

import html
import re
from collections.abc import Iterator

from ..pieces import Piece
from ..spans import LITERAL, Span


def lost_literals(piece: Piece, output: str) -> Iterator[Span]:
    for span in piece.spans:
        text = span.allowed[0] if span.kind == "unknown" else piece[span]
        literal = span.kind in (*LITERAL, "unknown") or (span.kind == "entity" and _is_a_sign(html.unescape(text)))
        if literal and _count(text, output, span) != _count(text, piece.text, span):
            yield span


def _is_a_sign(character: str) -> bool:
    """A translation has letters, quotes and apostrophes of its own."""
    return not character.isalpha() and character not in "\"'‘’“”«»\xad"


def _count(text: str, within: str, span: Span) -> int:
    if span.kind == "address":  # one that goes on is another address
        return len(re.findall(rf"{re.escape(text)}(?![A-Za-z0-9])", within))
    return within.lower().count(text.lower()) if span.kind == "unknown" else within.count(text)
