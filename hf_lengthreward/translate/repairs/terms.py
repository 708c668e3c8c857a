"""Write a term's translation into the source, which models copy and build the sentence around. Or else hide it."""

from collections.abc import Sequence
from dataclasses import replace

import regex

from ...markup.kinds import TERM
from ...markup.spans import Span, Swap
from ...search.word_end import WordEnd
from ...terms import folded
from ..attempts import Attempt
from ..call import Call
from ..model_view import with_stand_ins
from .forced_phrases import forced

ENDING = 2  # letters


def write_terms_in(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    return _with_translations(attempt, _missing(attempt))


def write_all_terms_in(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    """To write one term in may have cost another."""
    terms, missing = {span.allowed for span in attempt.piece.spans if span.kind is TERM}, _missing(attempt)
    return _with_translations(attempt, terms) if missing and missing != terms else []


def force_whole_words(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    """A forced search is content with a term's tokens even in a longer word, as Auftrag is in Auftragsfolge."""
    spellings = call.codec.spellings([each for term in absent_terms(attempt) for each in term.allowed])
    if not spellings or not call.codec.inside_words:
        return []
    return forced(attempt.again(constraints=(*attempt.constraints, WordEnd(spellings, call.codec.inside_words))), call)


def hide_terms(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    """The model cannot reword a stand-in. But it cannot know its gender or its meaning either, so this comes last."""
    terms = absent_terms(attempt)
    return [attempt.again(piece=with_stand_ins(attempt.piece, terms), constraints=())] if terms else []


def _missing(attempt: Attempt) -> set[tuple[str, ...]]:
    return {span.allowed for span in attempt.lost if span.kind is TERM}


def _with_translations(attempt: Attempt, wanted: set[tuple[str, ...]]) -> list[Attempt]:
    piece = attempt.piece
    terms = [span for span in piece.spans if span.kind is TERM and span.allowed in wanted]
    swaps = [Swap(t.start, t.end, piece.translation_of(t)) for t in terms if piece[t] not in t.allowed]
    if not swaps:
        return []
    kept = [old for old in piece.swaps if not any(old.start < new.end and new.start < old.end for new in swaps)]
    return [attempt.again(piece=replace(piece, swaps=tuple(sorted(kept + swaps, key=lambda swap: swap.start))))]


def absent_terms(attempt: Attempt) -> list[Span]:
    """The lost ones, but for those that the output has with an ending: their bare form would break the grammar."""
    output, missing = folded(attempt.text), _missing(attempt)
    inflected = {
        allowed
        for allowed in missing
        if any(regex.search(rf"\b{regex.escape(folded(each))}\p{{L}}{{1,{ENDING}}}\b", output) for each in allowed)
    }
    return [span for span in attempt.piece.spans if span.kind is TERM and span.allowed in missing - inflected]
