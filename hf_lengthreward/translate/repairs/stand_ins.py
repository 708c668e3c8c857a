"""Hide what was lost behind something that the model copies."""

from collections.abc import Sequence

from ...markup.kinds import TERM
from ...markup.spans import Span
from ..attempts import Attempt
from ..call import Call
from ..model_view import STYLES, with_stand_ins


def add_stand_ins(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    spans = _to_hide(attempt)
    return [attempt.again(piece=with_stand_ins(attempt.piece, spans), constraints=())] if spans else []


def change_stand_ins(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    if not (spans := _to_hide(attempt)) and not any(span.kind.is_literal for span in attempt.lost):
        return []
    return [attempt.again(piece=with_stand_ins(attempt.piece, spans, STYLES[1]), constraints=())]


def _to_hide(attempt: Attempt) -> list[Span]:
    """What is lost and is in plain sight, with the terms that are to be kept as they are."""
    return [
        span
        for span in attempt.lost
        if span.kind.is_hidden_if_lost or (span.kind is TERM and attempt.piece[span] in span.allowed)
    ]
