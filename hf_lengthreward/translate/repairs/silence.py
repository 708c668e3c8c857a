"""A sentence that got no translation at all."""

from collections.abc import Sequence

from ...search.bans import Ban
from ..attempts import Attempt
from ..call import Call


def ban_an_early_end(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    if attempt.text or not attempt.piece.faithful or attempt.request is None:
        return []
    half = (len(attempt.piece.ids) - len(call.codec.frame)) // 2
    ban = Ban(attempt.request.end_tokens, until_length=len(attempt.request.prompt) + 2 + half)
    return [attempt.again(constraints=(*attempt.constraints, ban))]
