import itertools
import math
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.optbeam import Constraints, InfeasibleProblemError, Problem, beam, solve, solver
from hf_lengthreward.optbeam.solver import Bounds

from .oracles import brute_force, checked_score, integer_program, random_problem


def check(problem, optimum, **options):
    """Assert all that a result promises, and say how the search ended."""
    try:
        result = solve(problem, **options)
    except InfeasibleProblemError:
        assert optimum == -math.inf
        return "infeasible"
    for bounds in (*result.rounds, result):
        assert bounds.lower_bound - 1e-7 <= optimum <= bounds.upper_bound + 1e-7
    for before, after in itertools.pairwise(result.rounds):
        assert before.lower_bound <= after.lower_bound <= after.upper_bound <= before.upper_bound + 1e-7
    assert result.score == (-math.inf if result.path is None else pytest.approx(checked_score(problem, result.path)))
    if not result.certified:
        return "uncertified"
    assert result.upper_bound == result.score == pytest.approx(optimum, abs=1e-7)
    return "one round" if len(result.rounds) == 1 else "several rounds"


def test_results_equal_brute_force_and_a_narrow_beam_never_certifies_falsely():
    wide, narrow = Counter(), Counter()
    for seed in range(2000):
        problem = random_problem(seed) if seed % 4 else random_problem(seed, vertices=10, most_tails=1)
        optimum = brute_force(problem)
        wide[check(problem, optimum)] += 1
        narrow[check(problem, optimum, max_beam_width=1)] += 1
    assert set(wide) == {"one round", "several rounds", "infeasible"}
    assert min(wide.values()) > 100
    assert narrow["uncertified"] > 100


def test_larger_problems_equal_the_integer_program():
    endings = Counter()
    for seed in range(80):
        problem = random_problem(seed, vertices=14, edges=5, most_tails=1 if seed % 4 else 2)
        endings[check(problem, integer_program(problem))] += 1
    assert endings["several rounds"] > 20
    assert not endings["uncertified"]


def test_any_first_multipliers_give_the_optimum():
    for seed in range(100):
        problem = random_problem(seed)
        at_most = problem.constraints.at_most
        guess = np.random.default_rng(seed).normal(size=len(at_most)) * 5
        assert check(problem, brute_force(problem), multipliers=np.where(at_most, abs(guess), guess)) != "uncertified"


def test_edges_with_a_huge_penalty_do_not_round_the_other_scores_away():
    for seed in range(150):
        problem = random_problem(seed)
        banned = np.random.default_rng(seed).random(len(problem.scores)) < 0.2
        problem = replace(problem, scores=np.where(banned, -1e30, problem.scores))
        if (optimum := brute_force(problem)) > -1e20:
            assert check(problem, optimum) != "uncertified"


def subset_sum(items=16, seed=0):
    """Take or skip each item so as to hit a total. The relaxation is of little help."""
    rng = np.random.default_rng(seed)
    sizes = np.ravel([(size, 0) for size in rng.integers(100, 1000, items)])
    heads = np.repeat(np.arange(items), 2)
    return Problem(heads, heads - 1, rng.random(2 * items), items - 1, Constraints([sizes], [sizes[::6].sum()]))


def test_a_time_limit_returns_sound_bounds_wherever_it_falls(monkeypatch):
    monkeypatch.setattr(solver, "Bounds", partial(Bounds, clock=itertools.count().__next__))
    problem = subset_sum()
    optimum = brute_force(problem)
    endings = [check(problem, optimum, time_limit=ticks) for ticks in range(0, 60, 3)]
    assert endings[0] == "uncertified"
    assert check(problem, optimum) == "several rounds"


def test_running_out_of_memory_returns_sound_bounds(monkeypatch):
    monkeypatch.setattr(beam, "_MOST_BYTES", 5000)
    assert check(subset_sum(), brute_force(subset_sum())) == "uncertified"


def test_a_beam_limit_is_kept():
    result = solve(subset_sum(), max_beam_width=6)
    assert not result.certified
    assert max(bounds.beam_width for bounds in result.rounds) == 6


@pytest.mark.parametrize("scale", [1e-14, 1e12])
def test_the_scale_of_the_scores_does_not_matter(scale):
    problem = subset_sum(items=12)
    scaled = Problem(problem.heads, problem.tails, problem.scores * scale, problem.root, problem.constraints)
    assert solve(scaled).score / scale == pytest.approx(brute_force(problem))


def test_the_bound_alone_can_prove_that_nothing_is_valid():
    problem = subset_sum(items=60)
    sizes = problem.constraints.matrix.toarray()
    rules = Constraints(np.vstack([sizes, -sizes]), [10_000, -20_000], at_most=True)
    with pytest.raises(InfeasibleProblemError):
        solve(Problem(problem.heads, problem.tails, problem.scores, problem.root, rules), max_beam_width=256)


@pytest.mark.parametrize(
    "options",
    [
        {"time_limit": -1},
        {"time_limit": math.nan},
        {"max_beam_width": 0},
        {"max_beam_width": 2.5},
        {"multipliers": [1, 2]},
        {"multipliers": [math.inf]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        solve(subset_sum(), **options)


@pytest.mark.parametrize("guess", [1e17, -1e17, 1e308])
def test_a_huge_first_guess_cannot_round_the_optimum_away(guess):
    problem = Problem([0, 1, 1], [-1, 0, 0], [0, 1, 2.0], 1, Constraints([[0, 1, 1]], [1]))
    result = solve(problem, multipliers=[guess])
    assert (result.score, result.certified) == (2, True)


@pytest.mark.parametrize("guess", [None, [1000.0]])
def test_huge_counts_cannot_round_the_optimum_away(guess):
    for seed in range(25):
        rng, heads = np.random.default_rng(seed), np.repeat(np.arange(6), 3)
        small = rng.integers(0, 6, 18)
        counts, scores = small + 2 * 10**8, small * 1000.0 + rng.random(18) * 1e-3
        target = counts[np.arange(6) * 3 + rng.integers(0, 3, 6)].sum()
        problem = Problem(heads, heads - 1, scores, 5, Constraints([counts], [target]))
        assert solve(problem, multipliers=guess).upper_bound >= brute_force(problem) - 1e-6
