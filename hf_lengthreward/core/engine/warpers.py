"""Transformers' warpers, which shape the distribution that sampling draws from, without their sorts of whole rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import transformers as tf
from torch import Tensor

from ..kernels import simd
from ..search.bans import Ban, ForceEnd, Renormalize
from ..search.constraint import Constraint
from ..search.hypotheses import Beam
from ..search.picking import Argmax

# None of these looks at a token's id, at the tokens before it, or at a score of −∞.
_WARPERS = (
    tf.EpsilonLogitsWarper,
    tf.EtaLogitsWarper,
    tf.MinPLogitsWarper,
    tf.TemperatureLogitsWarper,
    tf.TopKLogitsWarper,
    tf.TopPLogitsWarper,
    tf.TypicalLogitsWarper,
)
_SPARE = 14  # tokens past the best k, which top-k keeps too if they tie with the k-th


def is_warper(processor: Any) -> bool:
    """Exact types, since a subclass may do anything."""
    return type(processor) in _WARPERS and getattr(processor, "filter_value", -np.inf) == -np.inf


class Warp(Constraint):
    """A run of warpers. Where top-k is the first to drop tokens, as by default, they see only each row's best few."""

    may_gain = True

    def __init__(self, warpers: Iterable[Any]) -> None:
        self._warpers = list(warpers)
        first: Any = next((each for each in self._warpers if type(each) is not tf.TemperatureLogitsWarper), None)
        self.top_k: int = first.top_k if type(first) is tf.TopKLogitsWarper else 0

    @property
    def name(self) -> str:
        return " and ".join(type(each).__name__ for each in self._warpers)

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        log_probs = log_probs.contiguous()
        if self.top_k and simd.takes(log_probs):
            k, (rows, vocabulary) = self.top_k, log_probs.shape
            if k + _SPARE < vocabulary // 4:
                ones = np.ones(rows, dtype=np.int64)
                best, places = simd.top(log_probs, 0 * ones, np.arange(rows), ones, k + _SPARE)
                if (best[:, 0] < np.inf).all() and ((best[:, -1] < best[:, k - 1]) | (best[:, -1] == -np.inf)).all():
                    warped = self._warped(torch.from_numpy(best)).numpy()
                    kept = warped > -np.inf
                    log_probs.fill_(-torch.inf).view(-1).numpy()[places[kept]] = warped[kept]
                    return log_probs
        return self._warped(log_probs)

    def _warped(self, scores: Tensor) -> Tensor:
        for warper in self._warpers:
            quick = type(warper) is tf.TopPLogitsWarper and scores.is_cpu
            scores = _top_p(warper, scores) if quick else warper(None, scores)
        return scores


def best_read(constraints: Sequence[Constraint]) -> int | None:
    """How many of each row's highest logits decide all that these constraints do. None if they may read any."""
    banned, normalizes = 0, False
    for each in constraints:
        if type(each) is Argmax:
            return banned + 1
        if type(each) is Warp:  # normalising shifts a row by the sum of all its scores, and they may be returned
            return banned + each.top_k if each.top_k and not normalizes else None
        if type(each) not in (Ban, ForceEnd, Renormalize):
            return None
        banned += len(each.tokens) if type(each) is Ban else 0
        normalizes |= each.normalizes
    return None


def _top_p(warper: Any, scores: Tensor) -> Tensor:
    """Sorting the values alone is many times as fast, and finds the lowest score that stays."""
    ordered = torch.from_numpy(np.sort(scores.numpy()))
    dropped = (ordered.softmax(1).cumsum_(1) <= 1 - warper.top_p).sum(1, keepdim=True)
    dropped.clamp_max_(max(0, scores.shape[1] - warper.min_tokens_to_keep))
    lowest, next_lower = ordered.gather(1, dropped), ordered.gather(1, (dropped - 1).clamp_min_(0))
    if ((lowest == next_lower) & (dropped > 0) & (lowest > -torch.inf)).any():  # the cut parts equal scores
        return warper(None, scores)
    return scores.masked_fill_(scores < lowest, -torch.inf)
