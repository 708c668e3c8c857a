"""The records that a text travels in.

A `Line` is one of the caller's texts. It is cut into `Segment`s, each of which one search translates. An `Attempt` is
one such search with its result. The distinct texts that it found are the segment's options, and a line's translation
joins one option of each segment.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.core.candidates import Candidate, Candidates, Certificate
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.scorers import LengthNormalizationScorer, TargetLengthScorer
from hf_lengthreward.core.search.constraint import Constraint
from hf_lengthreward.core.search.strategy import Cap, Request

from .language.language import Languages
from .language.sentences import Range
from .markup.kinds import TERM, Comparison, Span, Swap, covered, lost_spans
from .markup.pairs import Mark, put_in

if TYPE_CHECKING:
    from .call import Call


@dataclass(frozen=True)
class Segment:
    """Usually one sentence."""

    text: str  # the source, which the checks compare a translation with
    spans: tuple[Span, ...] = ()  # the protected parts and terms, in order
    faithful: bool = False
    languages: Languages = Languages()
    language_tag: str = ""  # such as >>fra<<, if the line begins with one
    # The layout and the tags, which the model never sees. They are put back when the line is joined.
    before: str | None = ""  # None: what the target language has between sentences
    after: str = ""
    marks: tuple[Mark, ...] = ()
    quoted: tuple[bool, bool] = (False, False)  # whether a quotation is open at its start, and at its end
    is_fragment: bool = False  # it goes on with a sentence that began before it
    # What the model reads: `reading` is the text after the swaps, and `ids` are its tokens.
    swaps: tuple[Swap, ...] = ()
    reading: str = ""
    ids: tuple[int, ...] = ()
    damaged: frozenset[str] = frozenset()  # words that the model wrote with an unknown token, without that token
    target: TargetLengthScorer | None = None  # the length of its summary

    def __getitem__(self, span: Span | Swap) -> str:
        return self.text[span.start : span.end]

    @property
    def frame(self) -> str:
        """The layout and the tags, which add to the translation's length."""
        return (self.before or "") + "".join(mark.text for mark in self.marks) + self.after

    @property
    def stand_ins(self) -> list[Swap]:
        return [swap for swap in self.swaps if swap.back is not None]

    @property
    def terms(self) -> list[Span]:
        return [span for span in self.spans if span.kind is TERM]

    def between(self, swaps: Sequence[Swap]) -> list[Range]:
        """The ranges before, between and after these."""
        edges = [0, *(at for swap in swaps for at in (swap.start, swap.end)), len(self.text)]
        return list(zip(edges[::2], edges[1::2], strict=True))

    def prose(self, filler: str = " ") -> str:
        """Its text at the same length, without its markup."""
        return covered(self.text, [span for span in self.spans if span.kind.is_markup], filler)

    def translation_of(self, term: Span) -> str:
        """The term itself if it may stay. Else its first translation, with a capital if it begins the sentence."""
        if self[term] in term.allowed:
            return self[term]
        begins = term.start == 0 and self.text[0].isupper() and term.allowed[0].islower()
        return self.languages.target.capitalized(term.allowed[0]) if begins else term.allowed[0]

    def lost(self, output: str) -> list[Span]:
        return lost_spans(Comparison(self.text, self.spans, output, self.languages, self.damaged))

    def to_repair(self, output: str) -> tuple[Span, ...]:
        return tuple(span for span in self.lost(output) if self.faithful or span.kind.always)

    def cut(self, ranges: Sequence[Range], *, sentences: bool = True) -> list["Segment"]:
        """A segment, not yet encoded, for each range. The text between the ranges is kept as layout."""
        places, starts = [mark.at for mark in self.marks], [span.start for span in self.spans]
        segments: list[Segment] = []
        done = marks_done = 0
        for start, end in ranges:
            check_in()
            near = range(bisect_left(places, start), bisect_right(places, end))
            own = [i for i in near if _belongs(self.marks[i], start, end)]
            first = own[0] if own else bisect_right(places, start)
            before: str | None = self._as_it_is(done, start, self.marks[marks_done:first])
            if not segments and (not before or not self.faithful):
                before = self.before
            elif not segments:
                before = f"{' ' if self.before is None else self.before}{before}"
            elif before in ("", " ") or not self.faithful:
                before = None
            inside = self.spans[bisect_left(starts, start) : bisect_left(starts, end)]
            spans = tuple(span.shifted(-start) for span in inside if span.end <= end)
            marks = tuple(self.marks[i].shifted(-start) for i in own)
            segment = Segment(
                self.text[start:end], spans, self.faithful, self.languages, self.language_tag, before, "", marks
            )
            segments.append(replace(segment, is_fragment=not sentences and (start > 0 or self.is_fragment)))
            done, marks_done = end, own[-1] + 1 if own else first
        after = self._as_it_is(done, len(self.text), self.marks[marks_done:]) * self.faithful + self.after
        return [*segments[:-1], replace(segments[-1], after=after)]

    def _as_it_is(self, start: int, end: int, marks: Sequence[Mark]) -> str:
        return put_in(self.text[start:end], [(mark.at - start, mark.text) for mark in marks])


def _belongs(mark: Mark, start: int, end: int) -> bool:
    """Whether a tag is inside this range. One at its edge is layout, unless its partner is inside."""
    return start < mark.at < end or (start < mark.other < end and mark.opens == (mark.at == start))


class Scored(NamedTuple):
    """One option of a segment: a candidate, with its corrected score."""

    candidate: Candidate
    score: float

    @property
    def text(self) -> str:
        return self.candidate.text or ""


@dataclass(frozen=True, eq=False)
class Attempt:
    """One search for one segment."""

    segment: Segment
    search: Search
    constraints: tuple[Constraint, ...] = ()  # beside those of the model's generation config
    cap: Cap | None = None  # None: the usual one
    pooled: bool = False  # its candidates join those of the attempt before it, which had the same reading
    tried: frozenset[Any] = frozenset()  # the repairs that were used on the segment so far
    # The outcome:
    request: Request | None = None
    found: Candidates | None = None  # the candidates that lose no more spans than `best`; None if the search failed
    error: str = ""
    best: Candidate | None = None
    lost: tuple[Span, ...] = ()  # what `best` lacks and should be repaired

    @property
    def text(self) -> str:
        """The best translation, without `segment.frame`."""
        return (self.best and self.best.text) or ""

    def again(self, **changes: Any) -> "Attempt":
        """What a repair returns: the same with another segment, search, constraints or cap."""
        return replace(Attempt(self.segment, self.search, self.constraints, self.cap), **changes)


@dataclass(frozen=True)
class Line:
    """One of the caller's texts. Each stage fills in its own fields."""

    number: int
    text: str
    flags: frozenset[str] = frozenset()  # those of the line as a whole; the segments' are found at the end
    # Splitting:
    segments: tuple[Segment, ...] = ()
    verbatim: str = ""  # the output of a line that has no segments
    from_memory: bool = False
    is_article: bool = False  # it is summarised, so its output is not checked as a translation
    limit: int | None = None  # of characters in the translation
    # Decoding. A repair may cut a segment in parts, so there may be more attempts than segments.
    attempts: tuple[Attempt, ...] = ()
    # Joining, for each attempt that did not fail:
    found: tuple[Candidates, ...] = ()  # with the layout and the tags
    options: tuple[tuple[Scored, ...], ...] = ()  # the chosen one is first
    gap: str = ""  # goes between the segments' translations
    certificate: Certificate | None = None


def ranked_options(found: Candidates, call: "Call") -> tuple[Scored, ...]:
    """A segment's candidates, best first. Of those that spell the same text, only the best is kept."""
    check_in()
    scorer, options = found.searched_with or call.search.scorer_in_force, dict[str | None, Scored]()
    if call.plain and (own := found[0].plain):  # Transformers' search stops by another rule, so it may have found more
        options[own.text] = Scored(own, float(replace(found[0], candidates=(own,)).scores(scorer)[0]))
    for candidate, score in found.n_best(scorer, len(found[0].candidates))[0]:
        options.setdefault(candidate.text, Scored(candidate, score))
    return tuple(options.values())


def with_texts(found: Candidates, change: Callable[[str], str]) -> Candidates:
    """A segment's candidates, with each text changed."""

    check_in()

    def changed(candidate: Candidate) -> Candidate:
        text = change(candidate.text or "")
        return candidate if text == candidate.text else replace(candidate, text=text)

    (sentence,) = found
    candidates, plain = tuple(map(changed, sentence.candidates)), sentence.plain and changed(sentence.plain)
    return replace(found, sentences=(replace(sentence, candidates=candidates, plain=plain),))


def only_texts(found: Candidates, texts: Collection[str], length_penalty: float) -> Candidates:
    """A segment's candidates that have one of these texts."""
    (sentence,) = found
    kept = tuple(candidate for candidate in sentence.candidates if candidate.text in texts)
    sentence = replace(sentence, candidates=kept or tuple(filter(None, [sentence.plain])))
    if sentence.plain and sentence.plain.text not in texts:
        sentence = replace(sentence, plain=kept[sentence.ranking(LengthNormalizationScorer(length_penalty))[0]])
    return replace(found, sentences=(sentence,))


def chained(parts: Sequence[Candidate], gap: str) -> Candidate:
    tokens = tuple(chain.from_iterable(part.tokens for part in parts))
    text = gap.join(part.text for part in parts if part.text)
    return Candidate(tokens, sum(part.log_prob for part in parts), any(part.cut for part in parts), text)
