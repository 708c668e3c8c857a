"""Force the terms and the stand-ins in the search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...markup.kinds import TERM
from ...markup.spans import Carried
from ...search.phrases import ForcedPhrases
from ..attempts import Attempt
from ..call import Call
from ..model_view import with_stand_ins

BEAMS = 6  # at least: the hypotheses that lack more or fewer tokens share them
# Hypotheses that have paid for a phrase are far behind, and would be pruned.
_UNPRUNED: dict[str, Any] = {"beam_margin": 0, "merge_suffix": 0, "num_beam_groups": 1, "diversity_penalty": 0}


def force_phrases(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    if not any(span.kind.carried is not Carried.NOT for span in attempt.lost):
        return []
    piece = attempt.piece
    if hidden := [span for span in attempt.lost if span.kind.is_hidden_if_lost]:
        piece = with_stand_ins(piece, hidden)
    return forced(attempt.again(piece=piece), call)


def forced(attempt: Attempt, call: Call) -> list[Attempt]:
    piece = attempt.piece
    stand_ins = [swap for swap in piece.swaps if swap.back is not None]
    # All of them, since another search may lose what this one had.
    wanted = [(swap.reading,) for swap in stand_ins] + [
        span.allowed
        for span in piece.spans
        if span.kind is TERM and not any(swap.start <= span.start < swap.end for swap in stand_ins)
    ]
    phrases = [call.codec.spellings(each) for each in wanted]
    if not phrases or not all(phrases):
        return []
    search, others = attempt.search, [each for each in attempt.constraints if not isinstance(each, ForcedPhrases)]
    search = replace(search, num_beams=max(search.num_beams, BEAMS), certify=False, max_beams=None, **_UNPRUNED)
    return [attempt.again(search=search, constraints=(*others, ForcedPhrases(phrases)))]
