"""Make the model say it another way."""

from collections.abc import Sequence

from ...markup.kinds import HOLE
from ...search.bans import Ban
from ..attempts import Attempt
from ..call import Call


def ban_the_unknown_token(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    if call.codec.unknown_id is None or not any(span.kind is HOLE for span in attempt.lost):
        return []
    return [attempt.again(constraints=(*attempt.constraints, Ban([call.codec.unknown_id])), pooled=True)]
