"""Prunes hypotheses that are already too long, so that the whole beam is spent on those that may still fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .constraint import Constraint
from .hypotheses import Continuations


@dataclass(frozen=True)
class SizeLimit(Constraint):
    """A hypothesis's state is the sum of its tokens' sizes. Nothing is pushed to end, since that makes fragments."""

    limit: int
    size_of: Callable[[int], int]  # a token's, at least 0

    in_trials = False

    def advance(self, step: Continuations) -> np.ndarray:
        sizes = np.array([list(map(self.size_of, tokens)) for tokens in step.tokens.tolist()], dtype=np.int64)
        return step.beam.state(self)[step.parents] + sizes

    def stop(self, step: Continuations) -> Continuations:
        """A sentence must keep something. Where nothing fits, its best continuation ends as a cut one."""
        last = self._last_resort(step)
        return replace(step, ends=step.ends | last, cut=step.cut | last)

    def prune(self, step: Continuations) -> Continuations:
        return step.without(self._over(step) & ~(self._last_resort(step) & step.cut))

    def _over(self, step: Continuations) -> np.ndarray:
        return step.states[self] > self.limit

    def _last_resort(self, step: Continuations) -> np.ndarray:
        hopeless = ~(step.possible & ~self._over(step)).any(1, keepdims=True)
        return hopeless & (np.arange(step.tokens.shape[1]) == 0)
