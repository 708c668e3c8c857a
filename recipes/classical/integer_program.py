"""A task as an integer program for SciPy's HiGHS. It reads only the `Problem`, so it is a check on the engine."""

import math
import multiprocessing
import signal
import time
from multiprocessing.connection import Connection

import numpy as np
from scipy import optimize, sparse
from scipy.sparse import csgraph

from hf_lengthreward.optbeam import Problem, Result
from hf_lengthreward.optbeam.problem import vertex_count
from hf_lengthreward.optbeam.solver import Round
from recipes.classical.task import Task

_GRACE = 1.0  # processor seconds past the limit, in which HiGHS can stop and hand over what it has
_NOTHING = Result(None, -math.inf, math.inf, False, ())
_AT_LIMIT = 1  # SciPy's status


def integer_program(task: Task, seconds: float) -> Result:
    """HiGHS, in a child process that a timer ends if HiGHS does not keep its own limit."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(task.problem, seconds, sender))
    child.start()
    sender.close()
    try:
        result = receiver.recv()
    except EOFError:
        result = None
    child.join()
    if result is None and child.exitcode not in (-signal.SIGPROF, -signal.SIGKILL):  # out of time, or of memory
        raise RuntimeError(f"the integer program ended with exit code {child.exitcode}")
    return result or _NOTHING


def _run(problem: Problem, seconds: float, sender: Connection) -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds + _GRACE)
    result = highs(problem, seconds)
    signal.setitimer(signal.ITIMER_PROF, 0)
    sender.send(result)


def highs(problem: Problem, seconds: float) -> Result:
    """One 0-1 variable an edge, and one row for each vertex and each constraint. The limit is by the wall clock."""
    start, constraints, edges = time.monotonic(), problem.constraints, _usable_edges(problem)
    flow, wanted = _flow(problem, edges)
    lowest = np.where(constraints.at_most, -np.inf, constraints.targets)
    rows = [(flow, wanted, wanted), (constraints.matrix[:, edges], lowest, constraints.targets)]
    scores, left = problem.scores[edges], max(0.0, seconds - (time.monotonic() - start))
    options = {"mip_rel_gap": 0.0, "time_limit": left, "presolve": False}  # presolving costs more than it saves here
    found = optimize.milp(-scores, integrality=1, bounds=(0, 1), constraints=rows, options=options)
    if not found.success and found.status != _AT_LIMIT:
        raise RuntimeError(found.message)
    score = -math.inf if found.x is None else float(scores @ np.round(found.x)) + problem.offset
    bound = math.inf if found.mip_dual_bound is None else problem.offset - found.mip_dual_bound
    bound = score if found.success else max(score, bound)
    return Result(None, score, bound, bool(found.success), (Round(score, bound, 0, time.monotonic() - start),))


def _usable_edges(problem: Problem) -> np.ndarray:
    """Leave out the edges that no start leads to, or that do not lead to the root."""
    heads, tails, source = problem.heads, problem.tails, vertex_count(problem)
    tails = np.where((tails < 0).all(axis=1, keepdims=True), source, tails)
    edges, slots = np.nonzero(tails >= 0)
    arcs = sparse.csr_array((np.ones(len(edges)), (tails[edges, slots], heads[edges])), (source + 1, source + 1))
    built, needed = np.zeros((2, source + 1), bool)
    built[csgraph.breadth_first_order(arcs, source, return_predecessors=False)] = True
    needed[csgraph.breadth_first_order(arcs.T, problem.root, return_predecessors=False)] = True
    return np.flatnonzero(built[tails].all(axis=1) & needed[heads])  # a missing tail, -1, reads as the source


def _flow(problem: Problem, edges: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """(vertices, edges) how often an edge builds a vertex, less how often it uses it; and what that must add up to."""
    ends = np.column_stack((problem.heads[edges], problem.tails[edges]))
    columns, slots = np.nonzero(ends >= 0)
    flow = sparse.csr_array((np.where(slots == 0, 1.0, -1.0), (ends[columns, slots], columns)))
    vertices = np.flatnonzero(np.diff(flow.indptr))
    return flow[vertices], (vertices == problem.root).astype(float)
