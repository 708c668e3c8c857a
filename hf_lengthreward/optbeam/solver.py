"""The OptBeam loop: lower the upper bound, search under it, widen the beam."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_lengthreward.errors import finite_number, whole_number

from . import hypergraph
from .beam import beam_search
from .errors import InfeasibleProblemError
from .hypergraph import Hypergraph, restrict
from .problem import Problem
from .relaxation import Relaxation, Subgradient, balance, relax
from .signatures import prepare_checks

_TOLERANCE = 1e-12  # relative: paths this close to the best one are ties, and are not searched


@dataclass(frozen=True)
class Round:
    """The bounds on the optimum after one round."""

    lower_bound: float
    upper_bound: float
    beam_width: int
    seconds: float


@dataclass(frozen=True)
class Result:
    """The best valid path that was found, and what is known about the optimum.

    Attributes:
        path: edge numbers, each after the paths to its tails, so from start to end in a graph. None if a limit came
            before any valid path.
        score: that path's score, or -inf. It is the lower bound.
        upper_bound: no valid path scores more.
        certified: the bounds have met, so the path is optimal.
        rounds: the bounds round by round.
    """

    path: tuple[int, ...] | None
    score: float
    upper_bound: float
    certified: bool
    rounds: tuple[Round, ...]

    @property
    def lower_bound(self) -> float:
        return self.score


class Bounds:
    """The best valid path and the best upper bound so far, and how long the search may go on."""

    def __init__(self, offset: float, time_limit: float | None, clock: Callable[[], float] = time.monotonic) -> None:
        self.lower, self.upper = -math.inf, math.inf
        self._offset, self._clock, self._start = offset, clock, clock()
        self._time_limit = math.inf if time_limit is None else time_limit
        self._path: tuple[int, ...] | None = None
        self._rounds: list[Round] = []

    @property
    def floor(self) -> float:
        """The score that a path must beat to be worth finding."""
        return self.lower if self._path is None else self.lower + _TOLERANCE * abs(self.lower - self._offset)

    @property
    def closed(self) -> bool:
        return self.upper <= self.floor

    def expired(self) -> bool:
        return self._clock() - self._start >= self._time_limit

    def offer(self, graph: Hypergraph, path: np.ndarray | None) -> None:
        """Take note of a valid path."""
        if path is not None and (score := math.fsum(graph.scores[path].tolist()) + self._offset) > self.lower:
            edges = graph.origin[path]
            self.lower, self._path = score, tuple(edges[edges >= 0].tolist())
            self.cap(self.upper)

    def cap(self, bound: float) -> None:
        """Take note that no valid path beats both `bound` and the best one so far."""
        self.upper = min(self.upper, bound)
        if self.closed:
            self.upper = self.lower

    def end_round(self, beam_width: int) -> None:
        self._rounds.append(Round(self.lower, self.upper, beam_width, self._clock() - self._start))

    def result(self) -> Result:
        if self.closed and self._path is None:
            raise InfeasibleProblemError("no path meets all the constraints")
        return Result(self._path, self.lower, self.upper, self.closed, tuple(self._rounds))


class Dual:
    """Lowers the upper bound, and drops for good the edges that cannot be on a better path than the best so far."""

    def __init__(self, relaxation: Relaxation, bounds: Bounds) -> None:
        self.best = self._current = relaxation
        self._bounds = bounds
        graph, constraints = relaxation.graph, relaxation.constraints
        worst = relaxation.offset - float(hypergraph.inside(graph, -graph.scores)[0][-2])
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


_NARROWEST, _WIDEST = 4, 1_000_000
_FEWEST_STEPS, _MOST_STEPS = 10, 50  # in one round
_EDGES_PER_WORK = 4  # a relaxation step passes this many edges in the time of one unit of beam work
_STEP_OVERHEAD = 10_000  # a step's fixed cost, in edges


def solve(
    problem: Problem, *, time_limit: float | None = None, max_beam_width: int = _WIDEST, multipliers: Any = None
) -> Result:
    """Find the best valid path, and prove that it is the best.

    Args:
        problem: what to solve.
        time_limit: seconds after which the best path so far is returned uncertified.
        max_beam_width: the same happens after a round with this many hypotheses a stack.
        multipliers: (rows,) a first guess at the score that one unit of each row is worth.

    Raises:
        CyclicProblemError: a vertex is built from itself.
        InfeasibleProblemError: no path meets the constraints.
    """
    time_limit = None if time_limit is None else finite_number("time_limit", time_limit, 0)
    max_beam_width = whole_number("max_beam_width", max_beam_width, 1)
    bounds = Bounds(problem.offset, time_limit)  # first, so that preparing the graph counts against the limit
    return close_gap(bounds, relax(problem, multipliers), max_beam_width)


def close_gap(bounds: Bounds, relaxation: Relaxation, max_beam_width: int = _WIDEST) -> Result:
    """Run rounds until the bounds meet or a limit comes."""
    dual = Dual(relaxation, bounds)
    width, steps = min(_first_width(dual.best.graph), max_beam_width), _FEWEST_STEPS if dual.balancing else 0
    while True:
        dual.descend(steps)
        work, stopped = 0, bounds.closed or bounds.expired()
        if not stopped:
            best = dual.best
            found = beam_search(best, prepare_checks(best.graph, best.constraints), width, bounds.floor, bounds.expired)
            bounds.offer(best.graph, found.path)
            bounds.cap(found.discarded)
            work, stopped = found.work, found.discarded == np.inf
        bounds.end_round(width)
        if stopped or bounds.closed or width == max_beam_width:
            return bounds.result()
        # Either half may be the one that closes the gap, so each gets about half the time.
        steps = min(
            max(_EDGES_PER_WORK * work // (len(dual.best.weights) + _STEP_OVERHEAD), _FEWEST_STEPS), _MOST_STEPS
        )
        width = min(2 * width, max_beam_width)


def _first_width(graph: Hypergraph) -> int:
    """A search must look at every edge, so up to some width the hypotheses cost next to nothing."""
    return max(_NARROWEST, len(graph.scores) // (64 * (int(graph.stack[-1]) + 1)))
