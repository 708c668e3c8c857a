"""Write a term's translation into the source. Models copy it, and build the sentence around it."""

from collections.abc import Sequence
from dataclasses import replace

from ...markup.kinds import TERM
from ...markup.spans import Span, Swap
from ..attempts import Attempt
from ..call import Call
from ..pieces import Piece


def write_terms_in(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    return _with_translations(attempt, _missing(attempt))


def write_all_terms_in(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    """To write one term in may have cost another."""
    terms, missing = {span.allowed for span in attempt.piece.spans if span.kind is TERM}, _missing(attempt)
    return _with_translations(attempt, terms) if missing and missing != terms else []


def _missing(attempt: Attempt) -> set[tuple[str, ...]]:
    return {span.allowed for span in attempt.lost if span.kind is TERM}


def _with_translations(attempt: Attempt, wanted: set[tuple[str, ...]]) -> list[Attempt]:
    piece = attempt.piece
    terms = [span for span in piece.spans if span.kind is TERM and span.allowed in wanted]
    swaps = [Swap(term.start, term.end, _written(piece, term)) for term in terms if piece[term] != term.allowed[0]]
    if not swaps:
        return []
    kept = [old for old in piece.swaps if not any(old.start < new.end and new.start < old.end for new in swaps)]
    return [attempt.again(piece=replace(piece, swaps=tuple(sorted(kept + swaps, key=lambda swap: swap.start))))]


def _written(piece: Piece, term: Span) -> str:
    begins = term.start == 0 and piece.text[0].isupper() and term.allowed[0].islower()
    return piece.languages.target.capitalized(term.allowed[0]) if begins else term.allowed[0]
