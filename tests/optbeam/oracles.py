"""Seeded random problems, and two ways to solve them that share no code with the engine."""

import itertools
import math
from functools import cache

import numpy as np
from scipy.optimize import LinearConstraint, milp

from hf_lengthreward.optbeam import Constraints, Problem


def random_problem(seed, vertices=7, edges=3, most_tails=None):
    """Graphs and hypergraphs, with ties, dead ends, shared tails, both kinds of row and both signs."""
    rng = np.random.default_rng(seed)
    most_tails = most_tails or rng.choice([1, 1, 2, 3])
    vertices = rng.integers(vertices // 2, vertices + 1) if most_tails == 1 else max(vertices // most_tails + 1, 3)
    heads = np.repeat(np.arange(vertices), rng.integers(1, edges + 1, vertices))
    tails = np.where(rng.random((len(heads), most_tails)) < 0.5, -1, rng.integers(0, 1000, (len(heads), most_tails)))
    tails = np.where(tails < 0, -1, tails % np.clip(heads[:, None], 1, 3))
    tails[:, rng.integers(most_tails)] = heads - rng.integers(1, 3, len(heads))
    tails = np.where((tails < 0) | (heads[:, None] == 0), -1, tails)
    scores = rng.integers(-3, 3, len(heads)) if seed % 3 == 0 else rng.normal(size=len(heads)) * 10.0 ** rng.integers(3)
    rows = rng.integers(0, 5)
    matrix = rng.integers(-2 if seed % 2 else 0, 4, (rows, len(heads))) * (rng.random((rows, len(heads))) < 0.4)
    targets = matrix @ np.bincount(_random_path(rng, heads, tails, vertices - 1), minlength=len(heads))
    if seed % 5 == 0:
        targets = targets + rng.integers(-1, 2, rows) if seed % 10 else 0 * targets
    groups = rng.integers(0, 2, rows) if seed % 7 == 0 else None
    names, order = np.append(rng.permutation(vertices + 1)[:vertices], -1), rng.permutation(len(heads))
    constraints = Constraints(matrix[:, order], targets, at_most=rng.random(rows) < 0.4, groups=groups)
    return Problem(names[heads[order]], names[tails[order]], scores[order], names[-2], constraints, offset=rng.normal())


def _random_path(rng, heads, tails, vertex):
    edge = rng.choice(np.flatnonzero(heads == vertex))
    return [edge, *(below for tail in tails[edge] if tail >= 0 for below in _random_path(rng, heads, tails, tail))]


def brute_force(problem):
    """The optimum, or -inf, from the best score of every value of A·y at every vertex."""
    columns = problem.constraints.matrix.toarray().T.tolist()

    @cache
    def table(vertex):
        best = {}
        for edge in np.flatnonzero(problem.heads == vertex):
            for parts in itertools.product(*(table(tail).items() for tail in problem.tails[edge] if tail >= 0)):
                sums = tuple(map(sum, zip(columns[edge], *(sums for sums, _ in parts), strict=True)))
                best[sums] = max(best.get(sums, -math.inf), problem.scores[edge] + sum(score for _, score in parts))
        return best

    valid = [score for sums, score in table(problem.root).items() if meets(problem.constraints, np.array(sums))]
    return max(valid, default=-math.inf) + problem.offset


def integer_program(problem):
    """The optimum, or -inf, from HiGHS."""
    vertices = np.arange(max(problem.heads.max(), problem.tails.max()) + 1)[:, None]
    flow = (problem.heads == vertices) - (problem.tails == vertices[:, :, None]).sum(axis=2)
    wanted, rules = 1.0 * (vertices[:, 0] == problem.root), problem.constraints
    rows = [
        LinearConstraint(flow, wanted, wanted),
        LinearConstraint(rules.matrix.toarray(), np.where(rules.at_most, -np.inf, rules.targets), rules.targets),
    ]
    found = milp(-problem.scores, constraints=rows, integrality=1, options={"mip_rel_gap": 0})
    assert found.status in (0, 2)
    return problem.offset + problem.scores @ np.round(found.x) if found.status == 0 else -math.inf


def meets(constraints, sums):
    return np.where(constraints.at_most, sums <= constraints.targets, sums == constraints.targets).all()


def checked_score(problem, path):
    """The score of a path, after asserting that it is one and that it is valid."""
    built = []
    for edge in path:
        for tail in reversed(problem.tails[edge]):
            assert tail < 0 or built.pop() == tail
        built.append(problem.heads[edge])
    assert built == [problem.root]
    uses = np.bincount(path, minlength=len(problem.heads))
    assert meets(problem.constraints, problem.constraints.matrix @ uses)
    return problem.scores @ uses + problem.offset
