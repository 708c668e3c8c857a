"""Two ways to move the multipliers so that the relaxation's bound falls."""

import numpy as np

from ._extra import compiled
from .hypergraph import Hypergraph
from .relaxation import Relaxation

_DAMPING = 0.35  # half the difference would even out one row, but the rows of a path all move together


class Subgradient:
    """`λ ← λ + step·(A·y − b)`, with Polyak's step towards a target below the best bound so far.

    A direction that turns against the last one is deflected (Camerini, Fratta and Maffioli 1975), which damps zigzags.
    """

    def __init__(self, at_most: np.ndarray, reach: float) -> None:
        self._at_most, self._reach = at_most, reach
        self._direction = np.zeros(len(at_most))
        self._best, self._failures = np.inf, 0

    def step(self, multipliers: np.ndarray, excess: np.ndarray, bound: float, lower: float) -> np.ndarray:
        self._failures = 0 if bound < self._best else self._failures + 1
        if bound <= self._best - self._reach / 2 and np.isfinite(self._best):
            self._reach *= 1.5
        elif self._failures % 5 == 4:
            self._reach /= 2
        self._best = min(self._best, bound)
        self._reach = min(self._reach, self._best - lower)

        direction = np.where(self._at_most & (multipliers <= 0) & (excess < 0), 0.0, excess)
        if (turn := direction @ self._direction) < 0:
            deflected = direction - turn / (self._direction @ self._direction) * self._direction
            direction = deflected if deflected @ deflected > 0.01 * (direction @ direction) else direction
        self._direction = direction
        if not direction.any():
            return multipliers
        moved = multipliers + (bound - self._best + self._reach) / (direction @ direction) * direction
        return np.where(self._at_most, np.maximum(moved, 0.0), moved)


def balance(relaxation: Relaxation, limit: float = np.inf) -> np.ndarray:
    """Move every row of the form "what some edges give, others take" at once, and return the new multipliers.

    A subgradient changes only the few rows that one path breaks, which is slow when there are thousands. This step
    closes part of the difference between the best path that adds to a row and the best path that subtracts from it
    (max-sum diffusion: Werner 2007). No difference counts for more than `limit`.
    """
    constraints = relaxation.constraints
    gives, takes = _best_by_sign(relaxation.graph, relaxation.through, len(constraints.targets))
    movable = (constraints.targets == 0) & ~constraints.at_most
    return relaxation.multipliers + _DAMPING * movable * np.clip(gives - takes, -limit, limit)


@compiled
def _best_by_sign(graph: Hypergraph, through: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    worst = np.inf
    for bound in through:
        worst = min(worst, bound)
    best = np.empty(2 * rows, np.float64)
    best[:] = worst
    for edge in range(len(through)):
        for entry in range(graph.column[edge], graph.column[edge + 1]):
            at = 2 * graph.rows[entry] + (graph.values[entry] < 0)
            best[at] = max(best[at], through[edge])
    return best[::2], best[1::2]
