"""Drops hypotheses that have fallen too far behind (Freitag and Al-Onaizan 2017)."""

from .constraint import Constraint
from .hypotheses import Continuations


class Margin(Constraint):
    """A live hypothesis must be within `margin` of the best live one of its sentence.

    One that has paid for a forced phrase is not held against one that has not, so only equal states are compared.
    """

    def __init__(self, margin: float) -> None:
        self._margin = margin

    def prune(self, step: Continuations) -> Continuations:
        live = step.possible & ~step.ends
        best = step.log_probs.ravel()[step.first_alike(live)] if step.states else step.best_of(live)[:, None]
        return step.without(live & (step.log_probs < best - self._margin))
