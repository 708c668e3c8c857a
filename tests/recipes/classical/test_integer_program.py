import math
import subprocess
import sys

import pytest
from scipy import optimize

from hf_lengthreward.optbeam import Constraints, Problem
from recipes.classical.integer_program import highs
from recipes.classical.options import EXAMPLES

from .test_phrase import random_case


def test_edges_that_no_path_can_use_do_not_count():
    heads, tails, scores = [0, 1, 1, 1, 3], [-1, 0, 0, 2, 0], [0, 1, 2, 50, 50.0]
    result = highs(Problem(heads, tails, scores, 1, Constraints([[0, 0, 1, 0, 0]], [0], at_most=True), offset=10), 600)
    assert (result.score, result.upper_bound, result.certified) == (11, 11, True)


def test_at_its_limit_the_program_keeps_its_best_solution_and_bound(tmp_path, monkeypatch):
    def stopped(*args, milp=optimize.milp, **settings):
        assert 0 < settings["options"]["time_limit"] <= 600
        found = milp(*args, **settings)
        found.update(success=False, status=1, mip_dual_bound=found.fun - 2)
        return found

    monkeypatch.setattr(optimize, "milp", stopped)
    model, source, scores = random_case(6, tmp_path, 5)
    result, optimum = highs(model.task(source).problem, 600), max(scores.values())
    assert (result.score, result.upper_bound) == pytest.approx((optimum, optimum + 2))
    assert not result.certified


def test_with_no_time_the_program_claims_nothing(tmp_path):
    model, source, _ = random_case(6, tmp_path, 5)
    result = highs(model.task(source).problem, 0)
    assert (result.score, result.upper_bound, result.certified) == (-math.inf, math.inf, False)


def test_the_timer_ends_a_solver_that_ignores_its_limit():
    # In a process of its own, since forking is not safe once other tests have started threads.
    script = """
import itertools, types
from recipes.classical import integer_program as module
module._GRACE, module.highs = 0.01, lambda *_: any(False for _ in itertools.count())
result = module.integer_program(types.SimpleNamespace(problem=None), 0.01)
print(result.score, result.certified)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=EXAMPLES.parents[2], text=True, timeout=300)
    assert output == "-inf False\n"
