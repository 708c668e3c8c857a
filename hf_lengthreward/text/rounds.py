"""Decode cheaply, check, and spend more only on the pieces that fail."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from hf_lengthreward.core.search.phrases import ForcedPhrases

from .call import Call
from .checks import is_runaway
from .choices import choose, pool, restore, unproved
from .language.sentences import sentences
from .model_input import read
from .repairs import REPAIRS, absent_terms
from .segment import Attempt
from .splitting import Line, Source

# Progress in lines, from a decode that goes by distinct pieces and then repairs some.


class LineProgress:
    """Tells `report` how many more lines are done. The numbers reach the number of lines only with `finish`."""

    def __init__(self, lines: Sequence[Line], report: Callable[[int], object] | None) -> None:
        self._report, self._reported = report, 0
        self._pieces_left = [len(line.pieces) for line in lines]
        self._done: float = self._pieces_left.count(0)
        # A line that may well need a repair counts as half done after its first decode.
        self._worth = [0.5 if line.limit or any(piece.spans for piece in line.pieces) else 1 for line in lines]
        self._waiting: dict[Source, list[int]] = defaultdict(list)
        for index, line in enumerate(lines):
            for piece in line.pieces:
                self._waiting[piece.ids].append(index)

    def decoded(self, sources: Iterable[Source]) -> None:
        """Hearing of a source again changes nothing."""
        for source in sources:
            for index in self._waiting.pop(source, ()):
                self._pieces_left[index] -= 1
                self._done += self._worth[index] * (self._pieces_left[index] == 0)
        self._tell(min(int(self._done), len(self._worth) - 1))

    def settled(self, but: Collection[int]) -> None:
        """All lines but these need no more repair."""
        self._tell(len(self._worth) - max(len(but), 1))

    def finish(self) -> None:
        self._tell(len(self._worth))

    def _tell(self, done: int) -> None:
        if self._report is not None and done > self._reported:
            more, self._reported = done - self._reported, done
            self._report(more)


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
