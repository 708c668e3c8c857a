"""The half of the search that works on the upper bound."""

import numpy as np

from . import paths
from .bounds import Bounds
from .hypergraph import restrict
from .relaxation import Relaxation
from .steps import Subgradient, balance


class Dual:
    """Lowers the upper bound, and drops for good the edges that cannot be on a better path than the best so far."""

    def __init__(self, relaxation: Relaxation, bounds: Bounds) -> None:
        self.best = self._current = relaxation
        self._bounds = bounds
        graph, constraints = relaxation.graph, relaxation.constraints
        worst = relaxation.offset - float(paths.inside(graph, -graph.scores)[0][-2])
        self._hopeless = worst - 1e-3 * (abs(worst) + abs(relaxation.bound)) - 1e-9  # well under every path's score
        self._scale = _typical_score(relaxation)
        self._subgradient = Subgradient(constraints.at_most, min((relaxation.bound - self._hopeless) / 20, self._scale))
        self.balancing = bool(((constraints.targets == 0) & ~constraints.at_most).any())
        self._note(relaxation)

    def descend(self, steps: int) -> None:
        bounds, before = self._bounds, self.best.bound
        self._prune()
        for _ in range(steps):
            if bounds.closed or bounds.expired():
                return
            now = self._current
            if self.balancing:
                multipliers = balance(now, self._scale)
            else:
                multipliers = self._subgradient.step(now.multipliers, now.excess, now.bound, bounds.lower)
            self._current = now.at(multipliers)
            self._note(self._current)
        if steps and self.balancing and self.best.bound >= before:
            self.balancing, self._current = False, self.best
        self._prune()

    def _note(self, relaxation: Relaxation) -> None:
        if relaxation.valid:
            self._bounds.offer(relaxation.graph, relaxation.path)
        rounding = 1e-9 * np.abs(relaxation.multipliers).max(initial=0)
        self._bounds.cap(relaxation.bound if relaxation.bound + rounding > self._hopeless else -np.inf)
        if relaxation.bound < self.best.bound:
            self.best = relaxation

    def _prune(self) -> None:
        if self._bounds.closed or self._bounds.lower == -np.inf:
            return
        keep = self.best.through > self._bounds.floor
        if np.count_nonzero(keep) > 0.8 * len(keep):
            return
        graph = restrict(self.best.graph, keep)
        if not graph.scores.size:
            self._bounds.cap(-np.inf)
            return
        same = self._current is self.best
        self.best = self.best.on(graph)
        self._current = self.best if same else self._current.on(graph)


def _typical_score(relaxation: Relaxation) -> float:
    """The size of a good path's score, which limits the steps.

    An edge that scores -1e30 to mean "never" must not set their size: such multipliers would round all else away.
    """
    scores = relaxation.graph.scores
    if size := float(np.abs(scores[relaxation.path]).sum()):
        return size
    return float(np.abs(scores[scores != 0]).min(initial=1.0))
