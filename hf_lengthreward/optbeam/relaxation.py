"""Lagrangian relaxation: an upper bound for any multipliers λ."""

from functools import cached_property
from typing import Any

import numpy as np

from . import paths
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
        self.inside, self._choice = paths.inside(graph, self.weights)
        self.shift = offset + float(multipliers @ constraints.targets)
        self.bound = float(self.inside[-2]) + self.shift

    def at(self, multipliers: np.ndarray) -> "Relaxation":
        return Relaxation(self.graph, self.constraints, self.offset, multipliers, self.limit)

    def on(self, graph: Hypergraph) -> "Relaxation":
        return Relaxation(graph, self.constraints, self.offset, self.multipliers, self.limit)

    @cached_property
    def path(self) -> np.ndarray:
        choice = self._choice
        return paths.trace(choice, self.graph.left[choice], self.graph.right[choice], len(choice) - 1, missing=-1)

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
        return paths.outside(self.graph, self.weights, self.inside, self.shift)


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
    most = float(paths.inside(graph, np.diff(entries[graph.column]))[0][-2]) + float(np.abs(constraints.targets).sum())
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
