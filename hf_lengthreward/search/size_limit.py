"""Prunes hypotheses that are already too long, so that the whole beam is spent on those that may still fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .constraint import Constraint
from .hypotheses import Continuations


@dataclass(frozen=True)
class SizeLimit(Constraint):
    """The sizes of a hypothesis's tokens may add up to `limit`. Nothing is pushed to end: that makes fragments.

    It keeps no state, since a margin and merging compare only hypotheses whose states are equal.
    """

    limit: int
    sizes: Callable[[np.ndarray], np.ndarray]  # of tokens, in any shape
    floor: float = -math.inf  # a log-probability under which a hypothesis is of no use, even if it fits

    in_trials = False

    def stop(self, step: Continuations) -> Continuations:
        """A sentence must keep something, so where nothing fits, its best continuation ends as a cut one."""
        last = ~(step.possible & ~self._over(step)).any(1, keepdims=True) & (np.arange(step.tokens.shape[1]) == 0)
        return replace(step, ends=step.ends | last, cut=step.cut | last)

    def prune(self, step: Continuations) -> Continuations:
        return step.without(self._over(step) & ~step.cut)

    def _over(self, step: Continuations) -> np.ndarray:
        sizes = self.sizes(step.beam.generated).sum(1)[step.parents] + self.sizes(step.tokens)
        return (sizes > self.limit) | (step.log_probs < self.floor)
