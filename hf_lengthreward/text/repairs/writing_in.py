"""Write a term's translation into the source. Models copy it, and build the sentence around it."""

from collections.abc import Sequence
from dataclasses import replace

from ..attempts import Attempt, Job
from ..spans import Swap


def write_terms_in(attempt: Attempt, line: Sequence[Attempt], job: Job) -> list[Attempt]:
    piece = attempt.piece
    missing = {span.allowed for span in attempt.lost if span.kind == "term"}
    terms = [span for span in piece.spans if span.kind == "term" and span.allowed in missing]
    swaps = [Swap(term.start, term.end, term.allowed[0]) for term in terms if piece[term] != term.allowed[0]]
    if not swaps:
        return []
    kept = [old for old in piece.swaps if not any(old.start < new.end and new.start < old.end for new in swaps)]
    return [attempt.again(piece=replace(piece, swaps=tuple(sorted(kept + swaps, key=lambda swap: swap.start))))]
