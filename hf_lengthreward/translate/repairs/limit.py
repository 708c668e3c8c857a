"""A line that is over its limit is searched again, wider, among the hypotheses that can still fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...language.sentences import separator
from ...search.copy_guard import CopyGuard
from ...search.size_limit import SizeLimit
from ..attempts import Attempt
from ..budgets import least_sound, sound
from ..call import Call
from ..choices import ranked_options
from ..drafts import Scored
from ..shortcuts import changes_words

WIDE: Mapping[str, Any] = {"num_beams": 8, "beam_margin": 4.0, "merge_suffix": 2}
WIDEST: Mapping[str, Any] = {"num_beams": 32, "beam_margin": 4.0, "merge_suffix": 2}
# In a short line, the beam has room for wordings that end alike or start badly, and they cost little.
THOROUGH: Mapping[str, Any] = {"num_beams": 48, "beam_margin": 6.0, "merge_suffix": 0}
SHORT = 20  # tokens
HOPELESS = 0.4  # no line loses this share of its length by another wording


def search_wider(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    return _again(attempt, line, call, WIDE)


def search_widest(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    options = THOROUGH if attempt.best and len(attempt.best.tokens) <= SHORT else WIDEST
    return _again(attempt, line, call, options) if call.search.num_beams < options["num_beams"] else []


def _again(attempt: Attempt, line: Sequence[Attempt], call: Call, options: Mapping[str, Any]) -> list[Attempt]:
    if attempt.limit is None or not (attempt.found and attempt.best and attempt.request):
        return []
    over = (size := _least_size(line, call)) - attempt.limit
    if not 0 < over <= HOPELESS * size:
        return []
    # Any gain is of use where pieces share the limit. Stand-ins make the model's text longer or shorter than ours.
    written = len(call.codec.decode(_shortest(attempt, call).candidate.tokens))
    limit = written - (over if len(line) == 1 else 1) + 1  # a first token may bring a space that is not written
    constraints = [
        SizeLimit(limit, call.token_sizes, least_sound(ranked_options(attempt.found, call))),
        *(each for each in attempt.constraints if not isinstance(each, SizeLimit | CopyGuard)),
    ]
    # An untranslated copy is often the shortest way out, and a wide beam finds it.
    if changes_words(attempt.piece, attempt.text) and call.codec.knows_copies(call.model):
        constraints.append(CopyGuard([call.codec.as_output(attempt.request.source)], [attempt.best.tokens]))
    num_beams = options["num_beams"] + -options["num_beams"] % call.search.num_beams  # which any groups of beams divide
    search = replace(attempt.search, **{**options, "num_beams": num_beams})
    return [attempt.again(search=search, constraints=tuple(constraints), pooled=True)]


def _least_size(line: Sequence[Attempt], call: Call) -> int:
    """Of the final text: with its tags, its layout and what goes between the pieces."""
    decoded = [attempt for attempt in line if attempt.found]
    gap = separator((attempt.text for attempt in line), line[0].piece.languages.target)
    gaps = sum(attempt.piece.before is None for attempt in decoded)
    return gaps * len(gap) + sum(len(_shortest(attempt, call).text + attempt.piece.frame) for attempt in decoded)


def _shortest(attempt: Attempt, call: Call) -> Scored:
    assert attempt.found is not None
    return min(sound(ranked_options(attempt.found, call)), key=lambda option: len(option.text))
