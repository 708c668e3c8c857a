"""Make the model say it another way."""

from collections.abc import Sequence

from ...search.bans import Ban
from ..attempts import Attempt, Job


def ban_the_unknown_token(attempt: Attempt, line: Sequence[Attempt], job: Job) -> list[Attempt]:
    if job.codec.unknown_id is None or not any(span.kind == "hole" for span in attempt.lost):
        return []
    return [attempt.again(constraints=(*attempt.constraints, Ban([job.codec.unknown_id])), pooled=True)]
