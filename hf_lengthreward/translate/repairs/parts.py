"""The last resort for what must not be lost: translate the text on its two sides apart."""

from collections.abc import Sequence

from ..attempts import Attempt
from ..call import Call
from ..layout import worded
from ..model_view import shielded, with_stand_ins
from ..symptoms import is_runaway


def translate_around(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    lost = [span for span in attempt.lost if span.kind.is_literal or span.kind.is_hidden_if_lost]
    piece = with_stand_ins(attempt.piece, lost) if lost else attempt.piece
    hidden = [swap for swap in piece.swaps if swap.back is not None]
    forced_in_vain = attempt.constraints and attempt.best and is_runaway(piece, attempt.best)
    if not hidden or not (forced_in_vain or lost):
        return []
    edges = [0, *(at for swap in hidden for at in (swap.start, swap.end)), len(piece.text)]
    ranges = worded(piece.text, zip(edges[::2], edges[1::2], strict=True))
    return [Attempt(shielded(part), call.search) for part in piece.cut(ranges, sentences=False)] if ranges else []
