"""How likely given translations are."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hf_lengthreward.core.scorers import apply_scorer

from .call import Call
from .translation import finite

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PairScore:
    """A target's likelihood, given its source."""

    log_prob: float  # −∞ if it failed
    score: float  # corrected, as a translation's is
    tokens: tuple[int, ...] = ()  # as the search would generate them, with the end token or the stop string
    token_log_probs: tuple[float, ...] = ()  # a forced first token, such as a language code, has 0
    flags: tuple[str, ...] = ()  # "failed", "unknown_token"

    def to_dict(self) -> dict[str, Any]:
        """A form for strict JSON, in which a number that is not finite is None."""
        return finite({name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()})


def score_pairs(call: Call, numbers: Sequence[int], sources: Sequence[str], targets: Sequence[str]) -> list[PairScore]:
    codec, opening = call.codec, call.opening
    inputs = codec.encode(sources)
    outputs = [(*opening, *tokens, *codec.ending()) for tokens in codec.target_ids(targets)]
    room = min(call.longest_output, codec.source_limit)
    fitting = [i for i, ids in enumerate(inputs) if len(ids) <= codec.source_limit and len(outputs[i]) <= room]
    requests = call.requests([inputs[i] for i in fitting], call.search)
    found = call.searcher.log_probs(requests, [outputs[i] for i in fitting], call.search)
    scored = dict(zip(fitting, zip(requests, found, strict=True), strict=True))

    def score(place: int) -> PairScore:
        request, log_probs = scored.get(place, (None, [math.nan]))
        log_probs = [0.0] * len(opening) + log_probs[len(opening) :]
        if request is None or not math.isfinite(total := math.fsum(log_probs)):
            why = "it is longer than the model takes" if request is None else "the logits are NaN or infinite"
            logger.warning("line %d could not be scored: %s", numbers[place], why)
            return PairScore(-math.inf, -math.inf, flags=("failed",))
        corrected = apply_scorer(call.search.scorer_in_force, total, len(log_probs), len(request.source))
        unknown = codec.has_unknown(inputs[place]) or codec.unknown_id in outputs[place][:-1]
        return PairScore(total, float(corrected), outputs[place], tuple(log_probs), ("unknown_token",) * unknown)

    return list(map(score, range(len(inputs))))
