"""The last resort for what must not be lost: translate the text on its two sides apart."""

from collections.abc import Sequence

from ..attempts import Attempt, Job
from ..flags import is_runaway
from ..layout import worded
from ..reading import shielded, with_stand_ins


def translate_around(attempt: Attempt, line: Sequence[Attempt], job: Job) -> list[Attempt]:
    lost = [span for span in attempt.lost if span.kind not in ("hole", "term")]
    piece = with_stand_ins(attempt.piece, lost) if lost else attempt.piece
    hidden = [swap for swap in piece.swaps if swap.back is not None]
    forced_in_vain = attempt.constraints and attempt.best and is_runaway(piece, attempt.best)
    if not hidden or not (forced_in_vain or lost):
        return []
    edges = [0, *(at for swap in hidden for at in (swap.start, swap.end)), len(piece.text)]
    ranges = worded(piece.text, zip(edges[::2], edges[1::2], strict=True))
    return [Attempt(shielded(part), job.search) for part in piece.cut(ranges)] if ranges else []
