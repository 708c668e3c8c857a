"""The OptBeam loop: lower the upper bound, search under it, widen the beam."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from hf_lengthreward.errors import finite_number, whole_number
from hf_lengthreward.optbeam import paths
from hf_lengthreward.optbeam.beam import beam_search
from hf_lengthreward.optbeam.errors import MalformedProblemError
from hf_lengthreward.optbeam.hypergraph import Hypergraph, prepare, restrict
from hf_lengthreward.optbeam.problem import Problem, finite
from hf_lengthreward.optbeam.relaxation import Relaxation, Subgradient, balance, multiplier_limit, violated
from hf_lengthreward.optbeam.result import Bounds, Result
from hf_lengthreward.optbeam.signatures import prepare_checks

_NARROWEST = 4
_FEWEST_STEPS, _MOST_STEPS = 10, 50  # in one round
_EDGES_PER_WORK = 4  # a relaxation step passes this many edges in the time of one unit of beam work
_STEP_OVERHEAD = 10_000  # a step's fixed cost, in edges


def solve(
    problem: Problem,
    *,
    time_limit: float | None = None,
    max_beam_width: int = 1_000_000,
    multipliers: Any = None,
    clock: Callable[[], float] = time.monotonic,
) -> Result:
    """Find the best valid path, and prove that it is the best.

    Args:
        problem: what to solve.
        time_limit: seconds, by `clock`, after which the best path so far is returned uncertified.
        max_beam_width: the same happens after a round with this many hypotheses a stack.
        multipliers: (rows,) a first guess at the score that one unit of each row is worth.
        clock: what measures the time limit and the rounds.

    Raises:
        CyclicProblemError: a vertex is built from itself.
        InfeasibleProblemError: no path meets the constraints.
    """
    time_limit = None if time_limit is None else finite_number("time_limit", time_limit, 0)
    max_beam_width = whole_number("max_beam_width", max_beam_width, 1)
    bounds = Bounds(problem.offset, time_limit, clock)
    dual = Dual(relax(problem, multipliers), bounds)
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


def relax(problem: Problem, multipliers: Any = None) -> Relaxation:
    """Prepare a problem's hypergraph and relax its constraints."""
    constraints = problem.constraints
    start = np.zeros(len(constraints.targets)) if multipliers is None else np.array(finite("multipliers", multipliers))
    if start.shape != constraints.targets.shape or (start[constraints.at_most] < 0).any():
        raise MalformedProblemError("multipliers must hold one number for each row, and none below 0 for a ≤ row")
    graph = prepare(problem)
    return Relaxation(graph, constraints, problem.offset, start, multiplier_limit(graph, constraints))


def _typical_score(relaxation: Relaxation) -> float:
    """The size of a good path's score, which limits the steps.

    An edge that scores -1e30 to mean "never" must not set their size: such multipliers would round all else away.
    """
    scores = relaxation.graph.scores
    if size := float(np.abs(scores[relaxation.path]).sum()):
        return size
    return float(np.abs(scores[scores != 0]).min(initial=1.0))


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
        if not violated(relaxation.constraints, relaxation.excess).any():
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
