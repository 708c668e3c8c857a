"""Decode cheaply, check, and spend more only on the segments that fail.

Every segment gets one ordinary search. Then, round by round, each that still fails gets its next repair, all in one
batch. A repair's result is kept if it does less harm than the attempt before it.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import regex

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.core.candidates import Candidates, Certificate
from hf_lengthreward.core.search.phrases import ForcedPhrases

from .call import Call
from .checks import is_incomplete, is_invented, is_runaway
from .language.sentences import sentences
from .markup.kinds import UNKNOWN, Carried
from .model_input import encoded, restored
from .repairs import REPAIRS, absent_terms
from .segment import Attempt, Line, only_texts, ranked_options, with_texts
from .unknown_tokens import holed_words, respeller, spell, spelled

logger = logging.getLogger(__name__)

RIVAL_SIZE = 0.8  # an option under this share of the best one's length has left something out, and cannot replace it
FAR_FETCHED = 2.0  # nats. An option this far below the best one may mean something else, and a flag is better.
_WORD = regex.compile(rf"[\w{UNKNOWN}]+")


class LineProgress:
    """Tells `report` how many more lines are done. The numbers reach the number of lines only with `finish`."""

    def __init__(self, lines: Sequence[Line], report: Callable[[int], object] | None) -> None:
        self._report, self._reported = report, 0
        self._segments_left = [len(line.segments) for line in lines]
        self._done: float = self._segments_left.count(0)
        # A line that may well need a repair counts as half done after its first decode.
        self._worth = [0.5 if line.limit or any(segment.spans for segment in line.segments) else 1 for line in lines]
        self._waiting: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for index, line in enumerate(lines):
            for segment in line.segments:
                self._waiting[segment.ids].append(index)

    def decoded(self, sources: Iterable[tuple[int, ...]]) -> None:
        """These sources have had their first search. One may be named twice."""
        for source in sources:
            for index in self._waiting.pop(source, ()):
                self._segments_left[index] -= 1
                self._done += self._worth[index] * (self._segments_left[index] == 0)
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


def decode_lines(lines: Sequence[Line], call: Call, progress: LineProgress) -> list[Line]:
    """The lines, each with the best attempt at each of its segments."""
    attempts = [Attempt(segment, call.search) for line in lines for segment in line.segments]
    first = iter(_restore(call.run(attempts, progress.decoded), call))
    done = [replace(line, attempts=tuple(_choose(next(first), line, call) for _ in line.segments)) for line in lines]
    unsettled = list(range(len(lines)))
    while unsettled:
        plans = {at: [_next_repair(attempt, done[at], call) for attempt in done[at].attempts] for at in unsettled}
        unsettled = [at for at, plan in plans.items() if any(retries for _, retries in plan)]
        progress.settled(but=unsettled)
        retries = [retry for at in unsettled for _, retries in plans[at] for retry in retries]
        searched = iter(_restore(call.run(retries), call))
        for at in unsettled:
            kept = [_better(old, [next(searched) for _ in retries], done[at], call) for old, retries in plans[at]]
            done[at] = replace(done[at], attempts=tuple(attempt for attempts in kept for attempt in attempts))
    for line in done:
        for attempt in line.attempts:
            if attempt.found is None:
                logger.warning("line %d could not be decoded: %s", line.number, attempt.error)
            elif attempt.error:
                logger.warning("line %d failed in half precision and was decoded again in float32", line.number)
    return done


def _next_repair(attempt: Attempt, line: Line, call: Call) -> tuple[Attempt, list[Attempt]]:
    """The attempt with the first unused repair that applies marked as tried, and what that repair wants to search."""
    check_in()
    for repair in REPAIRS if attempt.found else ():
        if repair not in attempt.tried and (retries := repair(attempt, line, call)):
            attempt = replace(attempt, tried=attempt.tried | {repair})
            segments = encoded([retry.segment for retry in retries], call.codec)
            if all(len(segment.ids) <= call.codec.source_limit for segment in segments):
                pairs = zip(retries, segments, strict=True)
                return attempt, [replace(retry, segment=segment, tried=attempt.tried) for retry, segment in pairs]
    return attempt, []


def _better(old: Attempt, retries: list[Attempt], line: Line, call: Call) -> list[Attempt]:
    if not retries or not all(retry.found for retry in retries):
        return [old]
    new = [_unproved(_choose(_pooled(old, retry) if retry.pooled else retry, line, call), call) for retry in retries]
    harm, old_harm = _harm(new), _harm([old])
    return new if harm < old_harm or (harm == old_harm and retries[0].pooled) else [old]


def _harm(attempts: Sequence[Attempt]) -> tuple[int, ...]:
    """Counts of faults, the gravest first: no text, lost placeholders, texts astray, other losses, absent terms."""
    lost = [span for attempt in attempts for span in attempt.lost]
    return (
        any(not attempt.text for attempt in attempts),
        sum(span.kind.is_literal for span in lost),
        sum(map(_is_astray, attempts)),
        len(lost),
        sum(len(absent_terms(attempt)) for attempt in attempts),
    )


def _is_astray(attempt: Attempt) -> bool:
    segment, best = attempt.segment, attempt.best
    return best is not None and (is_runaway(segment, best) or is_invented(segment, best) or _is_padded(attempt))


def _is_padded(attempt: Attempt) -> bool:
    """A search that is forced to write a phrase may add a sentence just to hold it."""
    source, target = attempt.segment.languages
    is_forced = any(isinstance(each, ForcedPhrases) for each in attempt.constraints)
    return is_forced and len(sentences(attempt.text, target)) > len(sentences(attempt.segment.text, source))


def _pooled(old: Attempt, new: Attempt) -> Attempt:
    """The new attempt with the old one's candidates and best output. Its own candidates count only if they ended."""
    if not (old.found and new.found):
        return new
    ended = tuple(candidate for candidate in new.found[0].candidates if not candidate.cut)
    sentence = replace(old.found[0], candidates=old.found[0].candidates + ended, certificate=new.found[0].certificate)
    return replace(new, found=replace(old.found, sentences=(sentence,)), best=old.best)


def _unproved(attempt: Attempt, call: Call) -> Attempt:
    """A repair's ordinary search, or one under further constraints, proves nothing about the best output of all."""
    if not (call.search.certify and attempt.found) or (attempt.search.certify and not attempt.constraints):
        return attempt
    certificate = Certificate(-math.inf, math.inf, False, attempt.search.num_beams)
    return replace(
        attempt, found=replace(attempt.found, sentences=(replace(attempt.found[0], certificate=certificate),))
    )


def _choose(attempt: Attempt, line: Line, call: Call) -> Attempt:
    """Pick the best of the options that lose the fewest spans, and drop those that lose more."""
    if not (found := attempt.found):
        return attempt
    first, *_ = options = ranked_options(found, call)
    if line.limit is not None:
        usual = attempt.best or first.candidate
        whole = {each.text for each in options if not is_incomplete(attempt.segment, each.candidate, usual)}
        first, *_ = options = ranked_options(found := only_texts(found, whole, attempt.search.length_penalty), call)
    lost = {options[0].text: attempt.segment.to_repair(first.text)}
    if not lost[first.text] and call.options_wanted == 1:
        return replace(attempt, best=first.candidate, lost=())  # the others will never be seen
    lost |= {option.text: attempt.segment.to_repair(option.text) for option in options[1:]}
    shortest = RIVAL_SIZE * len(first.text)
    rivals = [each for each in options if each.candidate.cut <= first.candidate.cut and len(each.text) >= shortest]
    if all(span.kind.carried is Carried.NOT for span in lost[first.text]):
        rivals = [each for each in rivals if each.candidate.log_prob >= first.candidate.log_prob - FAR_FETCHED]
    best = min(rivals, key=lambda option: len(lost[option.text]))
    fewest = len(lost[best.text])
    texts = {option.text for option in (options if best is first else rivals) if len(lost[option.text]) <= fewest}
    if len(texts) < len(options):
        found = only_texts(found, texts, attempt.search.length_penalty)
    return replace(attempt, found=found, best=best.candidate, lost=lost[best.text])


def _restore(attempts: Sequence[Attempt], call: Call) -> list[Attempt]:
    """The attempts with their lost characters and protected parts back in the texts. Tags and layout come later."""
    attempts = [
        replace(attempt, found=attempt.found and with_texts(attempt.found, respeller(attempt.segment, call.codec)))
        for attempt in attempts
    ]
    asked = [(place, text) for place, attempt in enumerate(attempts) for text in _to_spell(attempt, call)]
    spellings: list[dict[str, str]] = [{} for _ in attempts]
    answers = spell([(attempts[place].segment, text) for place, text in asked], call)
    for (place, _), answer in zip(asked, answers, strict=True):
        spellings[place] = {**answer, **spellings[place]}
    return list(map(_restored, attempts, spellings))


def _to_spell(attempt: Attempt, call: Call) -> list[str]:
    """For each word with an unknown token, the best of the options that the caller will see and that have it."""
    if not attempt.found or not any(UNKNOWN in text for text in _texts(attempt.found)):
        return []
    wanted = ranked_options(attempt.found, call)[: call.options_wanted]
    first_with = {word: option.text for option in reversed(wanted) for word in holed_words(option.text)}
    return list(dict.fromkeys(first_with.values()))


def _restored(attempt: Attempt, spellings: dict[str, str]) -> Attempt:
    if not attempt.found:
        return attempt
    segment = attempt.segment
    found = with_texts(attempt.found, lambda text: restored(segment, spelled(text, spellings)))
    words = {word for text in _texts(found) if UNKNOWN in text for word in _WORD.findall(text)}
    # To leave the unknown token out of a word is no better than to have it there.
    if damaged := {word.replace(UNKNOWN, "") for word in words if UNKNOWN in word} - words - {""}:
        segment = replace(segment, damaged=segment.damaged | damaged)
    return replace(attempt, segment=segment, found=found)


def _texts(found: Candidates) -> list[str]:
    return [each.text or "" for each in (*found[0].candidates, found[0].plain) if each]
