"""Summaries: of the length that was asked for, in whole sentences, and without padding.

A summary with a target length is searched under `WholeSentences`. A model writes only so much, whatever it reads. If
that is too little, it goes on with a summary of the sentences that it has left out.

Any other summary is the model's own, unless the length cap cut it or it outgrew its source. Only then is it searched
again, under `WholeSentences`.
"""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hf_lengthreward.core.candidates import Candidate, Candidates
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.scorers import TOLERANCE, TargetLengthScorer
from hf_lengthreward.core.search.bans import Ban
from hf_lengthreward.core.search.sentences import (
    TextOf,
    WholeSentences,
    content_of,
    remembering,
    search_for_length,
    split_sentences,
)
from hf_lengthreward.core.search.strategy import Cap, Request
from hf_lengthreward.errors import InputError

from .call import Call, OnDone
from .language.scripts import WORD
from .language.sentences import sentences, separator
from .segment import Attempt, Line, Segment, chained, ranked_options
from .tokenizer.codec import DEFAULT_SOURCE_LIMIT, Codec

logger = logging.getLogger(__name__)

SUMMARY_FLAGS = frozenset(  # the others compare a translation with its source
    {"failed", "empty", "cut", "looping", "long", "unknown_token", "missing_term", "over_budget"}
)
FIRST_PART = 0.6  # of a summary that takes two searches; the first search's longest outputs are its most strained
SKIPPED = (0, 0.5)  # of the sentences left, in each try at a second part; the first ones tend to restate the gist
COVERED = 0.5  # see `_is_covered`
_TRUNCATE = "To summarise only its beginning, pass truncation=True (--truncation)"


def count_words(text: str) -> int:
    """A sign that stands alone, as T5's full stops do, is no word."""
    return sum(any(map(str.isalnum, word)) for word in WORD.findall(text))


@dataclass(frozen=True)
class TargetWordsScorer(TargetLengthScorer):
    """`TargetLengthScorer` in words, for the candidates of a `Translator`."""

    def length_of(self, candidate: Candidate) -> int:
        if candidate.text is None:
            raise InputError("generate() has no words to count: give it a target_length in tokens")
        return max(count_words(candidate.text), 1)


def length_flags(target: TargetLengthScorer | None, output: Candidate) -> set[str]:
    if target is None or target.is_met(output):
        return set()
    return {"under_target" if target.length_of(output) < target.length else "over_target"}


def as_article(line: Line, target: TargetLengthScorer | None) -> Line:
    return replace(line, is_article=True, segments=tuple(replace(each, target=target) for each in line.segments))


def within_reach(line: Line, codec: Codec, truncation: bool, has_positions: bool) -> Line:
    """An article is never summarised in pieces. One that is too long is cut if asked, or else read whole or refused."""
    limit = codec.source_limit
    if len(line.text.encode()) + len(codec.frame) < limit or (size := len(codec.encode([line.text])[0])) <= limit:
        return line
    if truncation:
        ends = [word.end() for word in WORD.finditer(line.text)][:limit]
        fitting = bisect_right(ends, limit, key=lambda end: len(codec.encode([line.text[:end]])[0]))
        if fitting:
            return replace(line, text=line.text[: ends[fitting - 1]], flags=line.flags | {"truncated"})
    facts = f"line {line.number} has {size:,} tokens, and the model takes {limit:,}"
    if truncation:
        raise InputError(f"{facts}. It has no space at which to cut it")
    if has_positions or size > DEFAULT_SOURCE_LIMIT:
        raise InputError(f"{facts}. {_TRUNCATE}")
    return replace(line, flags=line.flags | {"long_source"})


def warn_of_long_sources(lines: Sequence[Line], limit: int) -> None:
    """Once for a call, since most news articles are too long for T5."""
    if numbers := [line.number for line in lines if "long_source" in line.flags]:
        which = f"line {numbers[0]}" + f" and {len(numbers) - 1:,} more" * (len(numbers) > 1)
        message = "%s: the text is read whole, though the model was trained on at most %d tokens. %s"
        logger.warning(message, which, limit, _TRUNCATE)


def highest_minimum(codec: Codec, source: tuple[int, ...], cap: int) -> int:
    """The most tokens that a minimum may ask for, unless the caller gave it: half the source, and half the cap."""
    return min(len(source) - len(codec.frame), cap) // 2


@dataclass(frozen=True, kw_only=True)
class SummaryCall(Call):
    """Each of its runs may take several searches."""

    keeps_minimum: bool  # the caller gave it, and not the model or a pipeline's task
    goes_on: bool = True  # a summary that stops short of its target gets a second part

    def run(self, attempts: Sequence[Attempt], on_done: OnDone = lambda sources: None) -> list[Attempt]:
        own = [at for at, each in enumerate(attempts) if not each.segment.target]
        done = dict(zip(own, super().run([attempts[at] for at in own], on_done), strict=True))
        asked = {at: self._aimed(each) for at, each in enumerate(attempts) if each.segment.target}
        mended = {at: retry for at in own if (retry := self._to_mend(done[at]))}
        for at, each in zip(asked | mended, self._run_aimed([*(asked | mended).values()], on_done), strict=True):
            if at in asked or (each.found and not each.found[0].candidates[0].cut):
                done[at] = replace(attempts[at], request=each.request, found=each.found, error=each.error)
        for skipped in SKIPPED if self.goes_on else ():
            sequels = {at: sequel for at in asked if (sequel := self._sequel(done[at], skipped))}
            for at, each in zip(sequels, super().run([each for _, each in sequels.values()], on_done), strict=True):
                done[at] = self._joined(done[at], sequels[at][0], each)
        return [done[at] for at in range(len(attempts))]

    def requests(self, sources: Sequence[tuple[int, ...]], search: Search) -> list[Request]:
        """A minimum that is not the caller's is lowered. With a target, it is 0."""
        requests = super().requests(sources, search)
        if self.keeps_minimum:
            return requests

        def lowered(request: Request) -> Request:
            most = 0 if search.scorer is _ANY_TARGET else highest_minimum(self.codec, request.source, request.cap.most)
            constraints = [
                Ban(each.tokens, min(each.until_length, len(request.prompt) + most))
                if type(each) is Ban and set(each.tokens) == set(request.end_tokens)
                else each
                for each in request.constraints
            ]
            return replace(request, constraints=tuple(constraints))

        return list(map(lowered, requests))

    def _aimed(self, attempt: Attempt) -> Attempt:
        """The model's own `max_length` must not stand in the way of the caller's target."""
        search = replace(search_for_length(attempt.search, self.model.generation_config), scorer=_ANY_TARGET)
        cap = None if search.max_new_tokens else Cap(self.longest_output, by_source=True)
        return attempt.again(search=search, cap=attempt.cap or cap)

    def _to_mend(self, attempt: Attempt) -> Attempt | None:
        """The search for a whole summary that fits both the cap and the source, if the model's own does not."""
        if not (attempt.found and attempt.request) or attempt.search.do_sample or attempt.search.certify:
            return None
        best = ranked_options(attempt.found, self)[0].candidate
        room = len(attempt.segment.ids) - len(self.codec.frame) + len(self.opening) + len(self.codec.ending())
        if not best.cut and (self.keeps_minimum or len(best.tokens) <= (1 + TOLERANCE) * room):
            return None
        cap = attempt.request.cap
        target = TargetLengthScorer(max(min(cap.most / (1 + TOLERANCE), room), 1))
        return self._aimed(attempt.again(segment=replace(attempt.segment, target=target), cap=cap))

    def _run_aimed(self, attempts: Sequence[Attempt], on_done: OnDone) -> list[Attempt]:
        """The attempts at one text share the search for the longest of their targets."""
        constraints: dict[tuple[object, ...], WholeSentences] = {}
        for each in sorted(attempts, key=lambda each: -_target(each.segment).length):
            if (key := _shared(each)) not in constraints:
                segment, minimum = each.segment, (self.keeps_minimum and each.search.min_new_tokens) or 0
                constraints[key] = WholeSentences(_target(segment), segment.text, self._text_of, minimum=minimum)
        asked = [each.again(constraints=(*each.constraints, constraints[_shared(each)])) for each in attempts]
        return [
            replace(each, request=done.request, found=self._ranked(done), error=done.error)
            for each, done in zip(attempts, super().run(asked, on_done), strict=True)
        ]

    def _ranked(self, attempt: Attempt) -> Candidates | None:
        """Its candidates, for its own target to rank. Cut ones stay only if there are no others."""
        if not attempt.found:
            return None
        (sentence,) = attempt.found
        whole = tuple(each for each in sentence.candidates if not each.cut)
        sentence = replace(sentence, candidates=whole or sentence.candidates, plain=None)
        return replace(attempt.found, sentences=(sentence,), searched_with=attempt.segment.target)

    def _sequel(self, attempt: Attempt, skipped: float) -> tuple[Candidate, Attempt] | None:
        """If the model stopped short of the target: a beginning, and the search for a summary of what that left out."""
        segment, target = attempt.segment, _target(attempt.segment)
        if not attempt.found or target.length_of(attempt.found.best(target)[0]) >= target.shortest:
            return None
        (start,) = replace(attempt.found, searched_with=None).best(
            replace(target, length=1 + FIRST_PART * target.length)
        )
        said = [content_of(each) for each in split_sentences(start.text or "")]
        left = [each for each in sentences(segment.text, segment.languages.source) if not _is_covered(each, said)]
        rest = " ".join(left[int(skipped * len(left)) :])
        (ids,), missing = self.codec.encode([rest]), target.length - target.length_of(start)
        if start.cut or not 1 <= missing <= target.length_of(Candidate(ids[len(self.codec.frame) :], 0.0, text=rest)):
            return None
        whole = WholeSentences(replace(target, length=missing), segment.text, self._text_of, after=start.text or "")
        return start, self._aimed(attempt.again(segment=replace(segment, ids=ids), constraints=(whole,)))

    def _joined(self, attempt: Attempt, start: Candidate, sequel: Attempt) -> Attempt:
        """The attempt with more candidates: `start`, followed by each whole one of `sequel`."""
        if not (attempt.found and attempt.request and sequel.found):
            return attempt
        (sentence,), gap = attempt.found, separator([start.text or ""], attempt.segment.languages.target)
        longer = (chained([start, each], gap) for each in sequel.found[0].candidates if not each.cut)
        fitting = tuple(each for each in longer if len(each.tokens) <= attempt.request.cap.most)
        sentence = replace(sentence, candidates=sentence.candidates + fitting)
        return replace(attempt, found=replace(attempt.found, sentences=(sentence,)))

    @cached_property
    def _text_of(self) -> TextOf:
        return remembering(self.codec.decode)


_ANY_TARGET = TargetLengthScorer(1)  # in a `Search`, so that texts with different targets share their batches


def _target(segment: Segment) -> TargetLengthScorer:
    assert segment.target is not None
    return segment.target


def _is_covered(sentence: str, said: Sequence[set[str]]) -> bool:
    """Whether it has most of the words of a summary's sentence, or the summary has most of its words."""
    own = content_of(sentence)
    return any(len(own & words) >= COVERED * len(words) for words in said if words) or (
        len(own & set().union(*said)) > COVERED * len(own)
    )


def _shared(attempt: Attempt) -> tuple[object, ...]:
    return attempt.segment.ids, type(attempt.segment.target)
