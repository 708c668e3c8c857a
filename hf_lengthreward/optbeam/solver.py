"""The OptBeam loop: lower the upper bound, search under it, widen the beam."""

from typing import Any

import numpy as np

from ..errors import finite_number, whole_number
from .beam import beam_search
from .bounds import Bounds
from .dual import Dual
from .hypergraph import Hypergraph
from .problem import Problem
from .relaxation import Relaxation, relax
from .result import Result
from .signatures import prepare_checks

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
