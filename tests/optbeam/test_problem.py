import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from hf_lengthreward.optbeam import (
    Constraints,
    CyclicProblemError,
    InfeasibleProblemError,
    MalformedProblemError,
    Problem,
    ProblemBuilder,
    solve,
)
from hf_lengthreward.optbeam import hypergraph as paths

CHAIN = {"heads": [0, 1, 1], "tails": [-1, 0, 0], "scores": [0.0, 1.0, 2.0], "root": 1}


def trip():
    builder = ProblemBuilder()
    builder.add_edge("home")
    builder.add_edge("hub", ["home"], -1.0, {"fare": 90})
    builder.add_edge("hub", ["home"], -4.0, {"fare": 30})
    builder.add_edge("coast", ["hub"], -1.0, {"fare": 60})
    builder.add_edge("coast", ["hub"], -3.0, {"fare": 20})
    return builder


@pytest.mark.parametrize(
    ("limit", "path", "score"),
    [({"at_most": 150}, (0, 1, 3), -2), ({"at_most": 149}, (0, 1, 4), -4), ({"exactly": 90}, (0, 2, 3), -5)],
)
def test_a_built_problem_gives_the_path_worked_out_by_hand(limit, path, score):
    builder = trip()
    builder.require("fare", **limit)
    result = solve(builder.build("coast"))
    assert (result.path, result.score, result.upper_bound, result.certified) == (path, score, score, True)


@pytest.mark.parametrize("limit", [{"at_most": 49}, {"exactly": 100}])
def test_constraints_that_no_path_meets_are_infeasible(limit):
    builder = trip()
    builder.require("fare", **limit)
    with pytest.raises(InfeasibleProblemError, match="constraints"):
        solve(builder.build("coast"))


def test_a_root_that_no_path_reaches_is_infeasible():
    with pytest.raises(InfeasibleProblemError, match="no path reaches"):
        solve(Problem([1], [0], [0.0], 1))


@pytest.mark.parametrize(
    ("head", "tails", "cycle"),
    [("hub", ["hub"], "'hub' <- 'hub'"), ("hub", ["coast", "home", "home"], "'hub' <- 'coast' <- 'hub'")],
)
def test_a_cycle_is_named(head, tails, cycle):
    builder = trip()
    builder.require("fare", at_most=100)
    builder.add_edge(head, tails)
    with pytest.raises(CyclicProblemError, match=cycle):
        solve(builder.build("coast"))


def test_a_cycle_in_arrays_is_listed_by_number():
    with pytest.raises(CyclicProblemError, match="0 <- 1 <- 0"):
        solve(Problem([0, 1], [1, 0], [0, 0], 1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda builder: builder.add_edge("coast", ["hbu"]), "no edge builds 'hbu'"),
        (lambda builder: builder.add_edge("coast", "hub"), "list of vertices"),
        (lambda builder: builder.add_edge("coast", ["hub"], counts={"fair": 1}), "'fair'"),
        (lambda builder: builder.add_edge("coast", ["hub"], counts={"fare": 0.5}), "whole numbers"),
        (lambda builder: builder.add_edge("coast", ["hub"], math.nan), "entry 5 is nan"),
        (lambda builder: builder.require("fare", exactly=1), "twice"),
        (lambda builder: builder.require("time"), "one of"),
    ],
)
def test_a_mistake_in_building_is_named(mistake, message):
    builder = trip()
    builder.require("fare", at_most=100)
    with pytest.raises(MalformedProblemError, match=message):
        mistake(builder)
        builder.build("coast")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heads": [0, 1, -1]}, "numbered from 0"),
        ({"heads": [0, 1, 2**40]}, "within"),
        ({"tails": [-1, 0]}, "tails must have the shape"),
        ({"tails": [[], [0], [0, 0]]}, "regular array"),
        ({"scores": [0, 1, -math.inf]}, "finite"),
        ({"scores": [0, 1, -1e308]}, "within"),
        ({"scores": [0, 1]}, "scores must have the shape"),
        ({"root": 7}, "root"),
        ({"offset": math.nan}, "offset"),
        ({"constraints": [[1, 1, 1]]}, "Constraints"),
        ({"constraints": Constraints([[1, 1]], [1])}, "matrix must have the shape"),
    ],
)
def test_malformed_arrays_are_named(change, message):
    with pytest.raises(MalformedProblemError, match=message):
        Problem(**CHAIN | change)


@pytest.mark.parametrize(
    "change", [{"matrix": [1, 1]}, {"targets": [1, 2]}, {"targets": [0.5]}, {"at_most": [1, 0]}, {"groups": [0, 0]}]
)
def test_malformed_constraints_are_named(change):
    with pytest.raises(MalformedProblemError, match=next(iter(change))):
        Constraints(**{"matrix": [[1, 1]], "targets": [1]} | change)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array])
def test_the_matrix_may_be_dense_or_sparse(form):
    assert solve(Problem(**CHAIN, constraints=Constraints(form([[0.0, 1.0, 2.0]]), [1]))).path == (0, 1)


def test_an_edge_counts_as_often_as_it_is_used():
    tails = [[-1, -1, -1], [-1, -1, -1], [0, 0, 0]]
    result = solve(Problem([0, 0, 1], tails, [1.0, 5.0, 0.0], 1, Constraints([[0, 1, 0]], [2], at_most=True)))
    assert (sorted(result.path), result.score) == ([0, 1, 1, 2], 11)


def test_a_path_too_long_to_list_is_refused(monkeypatch):
    monkeypatch.setattr(paths, "_LONGEST_PATH", 1000)
    heads = np.arange(70)
    with pytest.raises(MalformedProblemError, match="too many"):
        solve(Problem(heads, np.stack([heads - 1] * 2, axis=1), np.ones(70), 69))


def test_without_numba_the_knapsack_works_and_the_engine_names_the_extra():
    script = """
import sys
sys.modules["numba"] = None
from hf_lengthreward.optbeam.knapsack import choose_within_budget
print(choose_within_budget([[0, 1]], [[1, 2]], 1).cost, "torch" in sys.modules)
from hf_lengthreward.optbeam import solve
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "1 False\n"
    assert "pip install numba scipy" in run.stderr
