"""The checks. Each is a function of a piece and a translation that yields the spans of the piece that were lost."""

from collections.abc import Callable, Iterable

from ..pieces import Piece
from ..spans import Span
from .holes import holes
from .literals import lost_literals
from .numbers import lost_numbers
from .order import out_of_order
from .terms import lost_terms

CHECKS: list[Callable[[Piece, str], Iterable[Span]]] = [holes, lost_literals, out_of_order, lost_numbers, lost_terms]
ALWAYS_REPAIRED = {"hole", "protected", "term"}  # the other kinds only with `faithful`


def lost_spans(piece: Piece, output: str) -> list[Span]:
    return [span for check in CHECKS for span in check(piece, output)]


def to_repair(piece: Piece, output: str) -> tuple[Span, ...]:
    return tuple(span for span in lost_spans(piece, output) if piece.faithful or span.kind in ALWAYS_REPAIRED)
