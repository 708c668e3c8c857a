"""`Piece`: the part of a line that one search translates."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hf_lengthreward.core.candidates import Candidate, Candidates
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.constraint import Constraint
from hf_lengthreward.core.search.strategy import Cap, Request

from .language.language import Languages
from .language.sentences import Range
from .markup.kinds import lost_spans
from .markup.pairs import Mark, put_in
from .markup.spans import Comparison, Span, Swap, covered


@dataclass(frozen=True)
class Piece:
    text: str  # what the checks hold a translation against
    spans: tuple[Span, ...] = ()  # by their starts
    faithful: bool = False
    languages: Languages = Languages()
    language_tag: str = ""  # opus-mt's, if the line has its own
    # What never reaches the model, and is put around and into the translation at the very end:
    before: str | None = ""  # None: what the target language has between sentences
    after: str = ""
    marks: tuple[Mark, ...] = ()
    quoted: tuple[bool, bool] = (False, False)  # whether a quotation is open at its start, and at its end
    is_fragment: bool = False  # it goes on with a sentence that began before it
    # What the model reads; see `model_view.py`.
    swaps: tuple[Swap, ...] = ()
    reading: str = ""
    ids: tuple[int, ...] = ()
    damaged: frozenset[str] = frozenset()  # words that the model wrote with an unknown token, without that token

    def __getitem__(self, span: Span | Swap) -> str:
        return self.text[span.start : span.end]

    @property
    def frame(self) -> str:
        """All that the translation gains at the very end."""
        return (self.before or "") + "".join(mark.text for mark in self.marks) + self.after

    def prose(self, filler: str = " ") -> str:
        """Its text at the same length, without its markup."""
        return covered(self.text, [span for span in self.spans if span.kind.is_markup], filler)

    def translation_of(self, term: Span) -> str:
        """The first that is allowed, with a capital if the term begins the sentence. One that may stay does."""
        if self[term] in term.allowed:
            return self[term]
        begins = term.start == 0 and self.text[0].isupper() and term.allowed[0].islower()
        return self.languages.target.capitalized(term.allowed[0]) if begins else term.allowed[0]

    def lost(self, output: str) -> list[Span]:
        return lost_spans(Comparison(self.text, self.spans, output, self.languages, self.damaged))

    def to_repair(self, output: str) -> tuple[Span, ...]:
        return tuple(span for span in self.lost(output) if self.faithful or span.kind.always)

    def cut(self, ranges: Sequence[Range], *, sentences: bool = True) -> list["Piece"]:
        """A piece, yet to be read, for each range. What lies outside them comes through as it is."""
        places, starts = [mark.at for mark in self.marks], [span.start for span in self.spans]
        pieces: list[Piece] = []
        done = marks_done = 0
        for start, end in ranges:
            near = range(bisect_left(places, start), bisect_right(places, end))
            own = [i for i in near if _belongs(self.marks[i], start, end)]
            first = own[0] if own else bisect_right(places, start)
            before: str | None = self._as_it_is(done, start, self.marks[marks_done:first])
            if not pieces and (not before or not self.faithful):
                before = self.before
            elif not pieces:
                before = f"{' ' if self.before is None else self.before}{before}"
            elif before in ("", " ") or not self.faithful:
                before = None
            inside = self.spans[bisect_left(starts, start) : bisect_left(starts, end)]
            spans = tuple(span.shifted(-start) for span in inside if span.end <= end)
            marks = tuple(self.marks[i].shifted(-start) for i in own)
            piece = Piece(
                self.text[start:end], spans, self.faithful, self.languages, self.language_tag, before, "", marks
            )
            pieces.append(replace(piece, is_fragment=not sentences and (start > 0 or self.is_fragment)))
            done, marks_done = end, own[-1] + 1 if own else first
        after = self._as_it_is(done, len(self.text), self.marks[marks_done:]) * self.faithful + self.after
        return [*pieces[:-1], replace(pieces[-1], after=after)]

    def _as_it_is(self, start: int, end: int, marks: Sequence[Mark]) -> str:
        return put_in(self.text[start:end], [(mark.at - start, mark.text) for mark in marks])


def _belongs(mark: Mark, start: int, end: int) -> bool:
    """Whether its place in the translation has to be found. One at an edge stays there, unless its partner moves."""
    return start < mark.at < end or (start < mark.other < end and mark.opens == (mark.at == start))


# `Attempt`: one search for one piece.


@dataclass(frozen=True, eq=False)
class Attempt:
    piece: Piece
    search: Search
    constraints: tuple[Constraint, ...] = ()  # beside those of the model's generation config
    cap: Cap | None = None  # None: the usual one
    pooled: bool = False  # its candidates join those of the attempt before it, which had the same reading
    tried: frozenset[Any] = frozenset()  # the repairs that led here, or came to nothing
    limit: int | None = None  # of characters, for its whole line
    # The outcome:
    request: Request | None = None
    found: Candidates | None = None  # those that lose no more than `best`; None if the search failed
    error: str = ""
    best: Candidate | None = None
    lost: tuple[Span, ...] = ()  # what `best` lacks and should be repaired

    @property
    def text(self) -> str:
        """The best translation, without `piece.frame`."""
        return (self.best and self.best.text) or ""

    def again(self, **changes: Any) -> "Attempt":
        """What a repair returns: the same with another piece, search, constraints or cap."""
        return replace(Attempt(self.piece, self.search, self.constraints, self.cap), **changes)
