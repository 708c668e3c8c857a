"""A line that is over its limit is searched again, wider, among the hypotheses that can still fit."""

from collections.abc import Sequence
from dataclasses import replace

from ... import engine
from ...search.size_limit import SizeLimit
from ..attempts import Attempt, Job
from ..budgets import sound
from ..choosing import options_of
from ..joining import Scored
from ..shortcuts import changes_words
from ..splitting import separator

WIDE, WIDEST = 12, 48
MARGIN = 6.0  # one that is further behind hardly ever ends as a sound one; see `budgets.MAX_DEFICIT`
MERGE = 0
HOPELESS = 0.4  # no line loses this share of its length by another wording


def search_wider(attempt: Attempt, line: Sequence[Attempt], job: Job) -> list[Attempt]:
    return _again(attempt, line, job, WIDE)


def search_widest(attempt: Attempt, line: Sequence[Attempt], job: Job) -> list[Attempt]:
    return _again(attempt, line, job, WIDEST) if job.search.num_beams < WIDEST else []


def _again(attempt: Attempt, line: Sequence[Attempt], job: Job, width: int) -> list[Attempt]:
    if attempt.limit is None:
        return []
    over = (size := _least_size(line, job)) - attempt.limit
    if not 0 < over <= HOPELESS * size:
        return []
    # Any gain is of use where pieces share the limit. Stand-ins make the model's text longer or shorter than ours.
    written = len(job.codec.decode(_shortest(attempt, job).candidate.tokens))
    limit = written - (over if len(line) == 1 else 1) + 1  # a first token may bring a space that is not written
    others = tuple(each for each in attempt.constraints if not isinstance(each, SizeLimit))
    # To leave the source as it is is often the shortest way out, and a wide beam finds it.
    guard = changes_words(attempt.piece, attempt.text) and engine.shares_vocabulary(job.model.config)
    num_beams = width + -width % job.search.num_beams  # a multiple, which any groups of beams divide
    search = replace(attempt.search, num_beams=num_beams, beam_margin=MARGIN, merge_suffix=MERGE)
    search = replace(search, copy_guard=guard or search.copy_guard)
    return [attempt.again(search=search, constraints=(SizeLimit(limit, job.token_sizes), *others), pooled=True)]


def _least_size(line: Sequence[Attempt], job: Job) -> int:
    """Of the final text: with its tags, its layout and what goes between the pieces."""
    decoded = [attempt for attempt in line if attempt.found]
    gap = separator((attempt.text for attempt in line), job.target_language)
    gaps = sum(attempt.piece.before is None for attempt in decoded)
    return gaps * len(gap) + sum(len(_shortest(attempt, job).text + attempt.piece.frame) for attempt in decoded)


def _shortest(attempt: Attempt, job: Job) -> Scored:
    assert attempt.found is not None
    return min(sound(options_of(attempt.found, job)), key=lambda option: len(option.text))
