"""The methods that OptBeam is compared with, put together from the parts of the engine and the models.

Every method takes a task and a limit in seconds of processor time. The engine's start from the task's multipliers.
"""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from hf_lengthreward.optbeam import Constraints, Result
from hf_lengthreward.optbeam.beam import UNLIMITED, beam_search
from hf_lengthreward.optbeam.relaxation import Relaxation, Subgradient, balance, relax, row_sums
from hf_lengthreward.optbeam.signatures import Checks, prepare_checks
from hf_lengthreward.optbeam.solver import Bounds, Dual, close_gap
from recipes.classical.integer_program import integer_program
from recipes.classical.task import Task

Method = Callable[[Task, float], Result]
_STEPS = 10  # of the relaxation, between two looks at its progress
_PRICING_STEPS = 4


def optbeam(task: Task, seconds: float) -> Result:
    """`solve`, by the processor's clock."""
    return close_gap(Bounds(task.problem.offset, seconds, time.process_time), relax(task.problem, task.multipliers))


def plain_beam(task: Task, seconds: float, width: int) -> Result:
    """Stack decoding or cube pruning. It always runs to a translation, whatever the time, and proves nothing."""
    return Result(None, task.beam(width)[1], math.inf, False, ())


def one_pass(task: Task, seconds: float, width: int) -> Result:
    """One beam search of the engine's, which can certify its result but may dead-end."""
    bounds, relaxation = _start(task, seconds)
    checks = prepare_checks(relaxation.graph, relaxation.constraints)
    found = beam_search(relaxation, checks, width, -math.inf, bounds.expired)
    bounds.offer(relaxation.graph, found.path)
    bounds.cap(min(relaxation.bound, found.discarded))
    bounds.end_round(width)
    return bounds.result()


def a_star(task: Task, seconds: float) -> Result:
    """A* with the outside bounds as its heuristic."""
    bounds, relaxation = _start(task, seconds)
    path, bound = _deepen(relaxation, prepare_checks(relaxation.graph, relaxation.constraints), bounds.expired)
    bounds.offer(relaxation.graph, path)
    bounds.cap(bound if path is None else -math.inf)
    bounds.end_round(0)
    return bounds.result()


def tightening(task: Task, seconds: float) -> Result:
    """Relaxation alone; when it stalls, the rows broken most often are enforced (Chang and Collins 2011)."""
    bounds, relaxation = _start(task, seconds)
    dual, before = Dual(relaxation, bounds), math.inf
    while not (bounds.closed or bounds.expired()) and bounds.upper < before - 0.01:
        before = bounds.upper
        dual.descend(2 * _STEPS)
        bounds.end_round(0)
    relaxation, groups = dual.best, task.problem.constraints.groups
    enforced = np.zeros(len(groups), bool)
    while not (bounds.closed or bounds.expired()):
        relaxation, breaches = _descend_with(enforced, relaxation, bounds)
        by_group = np.bincount(groups, breaches)
        worst = np.argsort(-by_group)[: max(3, len(by_group) // 10)]
        enforced |= np.isin(groups, worst[by_group[worst] > 0])
        bounds.end_round(0)
    return bounds.result()


METHODS: dict[str, Method] = {
    "optbeam": optbeam,
    "beam-100": partial(plain_beam, width=100),
    "beam-1000": partial(plain_beam, width=1000),
    "pass-100": partial(one_pass, width=100),
    "pass-1000": partial(one_pass, width=1000),
    "a-star": a_star,
    "tightening": tightening,
    "ilp": integer_program,
}


def _start(task: Task, seconds: float) -> tuple[Bounds, Relaxation]:
    """On a forest every context is free at first. A few steps price them, as future costs do for phrases."""
    bounds, relaxation = Bounds(task.problem.offset, seconds, time.process_time), relax(task.problem, task.multipliers)
    for _ in range(0 if task.multipliers.any() else _PRICING_STEPS):
        relaxation = relaxation.at(balance(relaxation))
    return bounds, relaxation


def _deepen(relaxation: Relaxation, checks: Checks, expired: Callable[[], bool]) -> tuple[np.ndarray | None, float]:
    """Expand every hypothesis whose bound is over a floor, and lower the floor until a whole path is among them.

    That is the order of A*, in bands. Return the best path, or None if a limit came first, and the last bound proved.
    """
    bound, band, work = relaxation.bound, 0.25, 0
    while not expired():
        found = beam_search(relaxation, checks, UNLIMITED, bound - band, expired)
        if found.path is not None or found.discarded == math.inf:
            return found.path, bound
        # Each pass repeats the last, so the bands grow until the work at least doubles.
        slow = found.work < 2 * work or found.work < len(relaxation.weights) / 20
        bound, band, work = bound - band, band * (1.5 if slow else 0.8), found.work
    return None, bound


def _descend_with(enforced: np.ndarray, relaxation: Relaxation, bounds: Bounds) -> tuple[Relaxation, np.ndarray]:
    """Take subgradient steps over the paths that meet the `enforced` rows, all `=`. Count each row's breaches."""
    graph, constraints = relaxation.graph, relaxation.constraints
    kept = enforced[graph.rows]
    hard = graph._replace(column=np.append(0, np.cumsum(kept))[graph.column], rows=graph.rows[kept])
    hard = hard._replace(values=graph.values[kept])
    rules = Constraints(sparse.csc_array((len(enforced), 1)), constraints.targets * enforced, groups=constraints.groups)
    checks, steps = prepare_checks(hard, rules), Subgradient(constraints.at_most, reach=0.2)
    breaches, best, lowest = np.zeros(len(enforced)), relaxation, math.inf
    for _ in range(_STEPS):
        inner = Relaxation(hard._replace(scores=relaxation.weights), rules, relaxation.shift, np.zeros(len(enforced)))
        path = _deepen(inner, checks, bounds.expired)[0] if enforced.any() else inner.path
        if path is None:
            break
        excess = row_sums(graph, path, len(enforced)) - constraints.targets
        if not excess.any():
            bounds.offer(graph, path)
            bounds.cap(-math.inf)
            break
        bound = relaxation.shift + float(relaxation.weights[path].sum())
        bounds.cap(bound)
        best, lowest = (relaxation, bound) if bound < lowest else (best, lowest)
        breaches += excess != 0
        relaxation = relaxation.at(steps.step(relaxation.multipliers, excess, bound, -math.inf))
    return best, breaches
