"""Lagrangian relaxation: an upper bound for any multipliers λ, and two ways to move them so that it falls."""

from functools import cached_property
from typing import Any

import numpy as np

from . import hypergraph
from ._extra import compiled
from .errors import MalformedProblemError
from .hypergraph import Hypergraph, prepare
from .problem import Constraints, Problem, finite

_HEADROOM = 1e6  # times float64's 1e-16: the multipliers' rounding stays near 1e-10 of a typical edge's score


class Relaxation:
    """`L(λ) = max θ·y + τ − λ·(A·y − b)`: the best path under the weights `θ − Aᵀλ` and the offset `τ + λ·b`.

    Any λ gives a bound, so each is held within `±limit`, past which rounding would make the bound unsound.
    """

    def __init__(
        self, graph: Hypergraph, constraints: Constraints, offset: float, multipliers: np.ndarray, limit: float = np.inf
    ) -> None:
        multipliers, self.limit = np.clip(multipliers, -limit, limit), limit
        self.graph, self.constraints, self.offset, self.multipliers = graph, constraints, offset, multipliers
        self.weights = _reweigh(graph, multipliers)
        self.inside, self._choice = hypergraph.inside(graph, self.weights)
        self.shift = offset + float(multipliers @ constraints.targets)
        self.bound = float(self.inside[-2]) + self.shift

    def at(self, multipliers: np.ndarray) -> "Relaxation":
        return Relaxation(self.graph, self.constraints, self.offset, multipliers, self.limit)

    def on(self, graph: Hypergraph) -> "Relaxation":
        return Relaxation(graph, self.constraints, self.offset, self.multipliers, self.limit)

    @cached_property
    def path(self) -> np.ndarray:
        choice = self._choice
        return hypergraph.trace(choice, self.graph.left[choice], self.graph.right[choice], len(choice) - 1, missing=-1)

    @cached_property
    def excess(self) -> np.ndarray:
        """`A·y − b` for the best path."""
        return row_sums(self.graph, self.path, len(self.multipliers)) - self.constraints.targets

    @property
    def valid(self) -> bool:
        """Whether the best path meets the constraints."""
        return not np.where(self.constraints.at_most, self.excess > 0, self.excess != 0).any()

    @property
    def outside(self) -> np.ndarray:
        """(vertices,) the most that the rest of a valid path can add to a hypothesis's reweighted score."""
        return self._outside[0]

    @property
    def through(self) -> np.ndarray:
        """(edges,) an upper bound on the valid paths that use each edge."""
        return self._outside[1]

    @cached_property
    def _outside(self) -> tuple[np.ndarray, np.ndarray]:
        return hypergraph.outside(self.graph, self.weights, self.inside, self.shift)


def relax(problem: Problem, multipliers: Any = None) -> Relaxation:
    """Prepare a problem's hypergraph and relax its constraints."""
    constraints = problem.constraints
    start = np.zeros(len(constraints.targets)) if multipliers is None else np.array(finite("multipliers", multipliers))
    if start.shape != constraints.targets.shape or (start[constraints.at_most] < 0).any():
        raise MalformedProblemError("multipliers must hold one number for each row, and none below 0 for a ≤ row")
    graph = prepare(problem)
    return Relaxation(graph, constraints, problem.offset, start, _multiplier_limit(graph, constraints))


def _multiplier_limit(graph: Hypergraph, constraints: Constraints) -> float:
    """The largest |λ| at which the terms of `λ·A·y` and `λ·b` are not much larger than a path's own scores."""
    scores = np.abs(graph.scores[:: len(graph.scores) // 1000 + 1])
    typical = float(np.median(scores[scores > 0])) if scores.any() else 1.0
    entries = np.concatenate(([0], np.cumsum(np.abs(graph.values), dtype=np.float64)))
    most = float(hypergraph.inside(graph, np.diff(entries[graph.column]))[0][-2]) + float(
        np.abs(constraints.targets).sum()
    )
    return _HEADROOM * typical / max(most, 1.0)


@compiled
def row_sums(graph: Hypergraph, path: np.ndarray, rows: int) -> np.ndarray:
    """`A·y` for a path."""
    sums = np.zeros(rows, np.int64)
    for edge in path:
        for entry in range(graph.column[edge], graph.column[edge + 1]):
            sums[graph.rows[entry]] += graph.values[entry]
    return sums


@compiled
def _reweigh(graph: Hypergraph, multipliers: np.ndarray) -> np.ndarray:
    weights = np.empty(len(graph.scores), np.float64)
    for edge in range(len(weights)):
        weight = graph.scores[edge]
        for entry in range(graph.column[edge], graph.column[edge + 1]):
            weight -= multipliers[graph.rows[entry]] * graph.values[entry]
        weights[edge] = weight
    return weights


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
