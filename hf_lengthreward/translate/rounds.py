"""Decode cheaply, check, and spend more only on the pieces that fail."""

from collections.abc import Sequence
from dataclasses import replace

from ..language.sentences import sentences
from ..search.phrases import ForcedPhrases
from .attempts import Attempt
from .call import Call
from .choices import choose, pool, restore, unproved
from .lines import Line
from .model_view import read
from .progress import LineProgress
from .repairs import REPAIRS
from .repairs.terms import absent_terms
from .symptoms import is_runaway


def decode_lines(lines: Sequence[Line], call: Call, progress: LineProgress) -> list[list[Attempt]]:
    """The best attempts at each line's pieces. A round gives every piece that fails its next repair, in one batch."""
    attempts = [Attempt(piece, call.search, limit=line.limit) for line in lines for piece in line.pieces]
    first = iter(restore(call.run(attempts, progress.decoded), call))
    results = [[choose(next(first), call) for _ in line.pieces] for line in lines]
    unsettled = list(range(len(lines)))
    while unsettled:
        plans = {place: [_plan(attempt, results[place], call) for attempt in results[place]] for place in unsettled}
        unsettled = [place for place, plan in plans.items() if any(retries for _, retries in plan)]
        progress.settled(but=unsettled)
        retries = [retry for place in unsettled for _, retries in plans[place] for retry in retries]
        done = iter(restore(call.run(retries), call))
        for place in unsettled:
            outcomes = [_better(old, [next(done) for _ in retries], call) for old, retries in plans[place]]
            results[place] = [attempt for attempts in outcomes for attempt in attempts]
    return results


def _plan(attempt: Attempt, line: Sequence[Attempt], call: Call) -> tuple[Attempt, list[Attempt]]:
    """The attempt, noting the first new repair that applies to it, and what that repair wants to search."""
    for repair in REPAIRS if attempt.found else ():
        if repair not in attempt.tried and (retries := repair(attempt, line, call)):
            attempt = replace(attempt, tried=attempt.tried | {repair})
            pieces = read([retry.piece for retry in retries], call.codec)
            if all(len(piece.ids) <= call.codec.source_limit for piece in pieces):
                return attempt, [
                    replace(retry, piece=piece, tried=attempt.tried, limit=attempt.limit)
                    for retry, piece in zip(retries, pieces, strict=True)
                ]
    return attempt, []


def _better(old: Attempt, retries: list[Attempt], call: Call) -> list[Attempt]:
    if not retries or not all(retry.found for retry in retries):
        return [old]
    new = [unproved(choose(pool(old, retry) if retry.pooled else retry, call), call) for retry in retries]
    harm, old_harm = _harm(new), _harm([old])
    return new if harm < old_harm or (harm == old_harm and retries[0].pooled) else [old]


def _harm(attempts: Sequence[Attempt]) -> tuple[int, ...]:
    """The gravest first: a lost placeholder breaks a program, but a loop is worse than a missing term."""
    lost = [span for attempt in attempts for span in attempt.lost]
    return (
        any(not attempt.text for attempt in attempts),
        sum(span.kind.is_literal for span in lost),
        sum(is_runaway(attempt.piece, attempt.best) or _is_padded(attempt) for attempt in attempts if attempt.best),
        len(lost),
        sum(len(absent_terms(attempt)) for attempt in attempts),
    )


def _is_padded(attempt: Attempt) -> bool:
    """A search that is forced to write a phrase may add a sentence just to hold it."""
    source, target = attempt.piece.languages
    is_forced = any(isinstance(each, ForcedPhrases) for each in attempt.constraints)
    return is_forced and len(sentences(attempt.text, target)) > len(sentences(attempt.piece.text, source))
