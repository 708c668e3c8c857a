"""Hide what was lost behind something that the model copies."""

from collections.abc import Sequence

from ..attempts import Attempt, Job
from ..reading import STYLES, with_stand_ins
from ..spans import LITERAL, Span


def add_stand_ins(attempt: Attempt, line: Sequence[Attempt], job: Job) -> list[Attempt]:
    spans = _to_hide(attempt)
    return [attempt.again(piece=with_stand_ins(attempt.piece, spans), constraints=())] if spans else []


def change_stand_ins(attempt: Attempt, line: Sequence[Attempt], job: Job) -> list[Attempt]:
    if not (spans := _to_hide(attempt)) and not any(span.kind in LITERAL for span in attempt.lost):
        return []
    return [attempt.again(piece=with_stand_ins(attempt.piece, spans, STYLES[1]), constraints=())]


def _to_hide(attempt: Attempt) -> list[Span]:
    """What is lost and is in plain sight, with the terms that are to be kept as they are."""
    return [
        span
        for span in attempt.lost
        if span.kind in ("number", "unknown", "entity") or (span.kind == "term" and attempt.piece[span] in span.allowed)
    ]
