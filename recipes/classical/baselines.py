"""The methods that OptBeam is compared with, each put together from the engine's parts.

Every method takes a task and a limit in seconds of processor time, and starts from the task's first multipliers.
"""

import math
import multiprocessing
import signal
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

import numpy as np
from scipy import optimize, sparse

from hf_lengthreward.optbeam import Constraints, Problem, Result, solve
from hf_lengthreward.optbeam.beam import UNLIMITED, beam_search
from hf_lengthreward.optbeam.hypergraph import Hypergraph, prepare
from hf_lengthreward.optbeam.relaxation import Relaxation, Subgradient, balance, row_sums
from hf_lengthreward.optbeam.result import Bounds
from hf_lengthreward.optbeam.signatures import Checks, prepare_checks
from hf_lengthreward.optbeam.solver import Dual, relax
from recipes.classical.task import Task

Method = Callable[[Task, float], Result]
_STEPS = 10  # of the relaxation, between two looks at its progress
_PRICING_STEPS = 4


def optbeam(task: Task, seconds: float) -> Result:
    return solve(task.problem, multipliers=task.multipliers, time_limit=seconds, clock=time.process_time)


def plain_beam(task: Task, seconds: float, width: int) -> Result:
    """One beam search. On a forest it keeps the best `width` combinations at each vertex. It may dead-end."""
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


def integer_program(task: Task, seconds: float) -> Result:
    """HiGHS, in a child process that a timer ends: its own limit is by the wall clock, and not always kept."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_highs, args=(task.problem, seconds, sender))
    child.start()
    sender.close()
    try:
        score = receiver.recv()
    except EOFError:
        score = None
    child.join()
    if score is None and child.exitcode != -signal.SIGPROF:
        raise RuntimeError(f"the integer program ended with exit code {child.exitcode}")
    return Result(None, -math.inf, math.inf, False, ()) if score is None else Result(None, score, score, True, ())


METHODS: dict[str, Method] = {
    "optbeam": optbeam,
    "beam-100": partial(plain_beam, width=100),
    "beam-1000": partial(plain_beam, width=1000),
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


def _run_highs(problem: Problem, seconds: float, sender: Connection) -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    score = highs_optimum(problem)
    signal.setitimer(signal.ITIMER_PROF, 0)
    sender.send(score)


def highs_optimum(problem: Problem) -> float:
    """One 0-1 variable an edge, and one row for each vertex and each constraint."""
    graph, constraints = prepare(problem), problem.constraints
    flow, wanted = _flow(graph), np.zeros(len(graph.stack))
    wanted[-1] = 1
    matrix = sparse.csc_array((graph.values, graph.rows, graph.column), (len(constraints.targets), len(graph.scores)))
    lowest = np.where(constraints.at_most, -np.inf, constraints.targets)
    rows = [(flow, wanted, wanted), (matrix, lowest, constraints.targets)]
    options = {"mip_rel_gap": 0.0, "presolve": False}  # on these programs, presolving costs more than it saves
    found = optimize.milp(-graph.scores, integrality=1, bounds=(0, 1), constraints=rows, options=options)
    if not found.success:
        raise RuntimeError(found.message)
    return float(graph.scores @ np.round(found.x)) + problem.offset


def _flow(graph: Hypergraph) -> sparse.csc_array:
    """(vertices, edges) how often an edge builds a vertex, less how often it uses it."""
    heads = np.repeat(np.arange(len(graph.stack)), np.diff(graph.first))
    ends = np.stack((heads, graph.left, graph.right))
    kind, edges = np.nonzero(ends >= 0)
    return sparse.csc_array((np.where(kind == 0, 1.0, -1.0), (ends[kind, edges], edges)))
