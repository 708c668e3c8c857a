import itertools
import math

import numpy as np
import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.optbeam import knapsack
from hf_lengthreward.optbeam.knapsack import choose_within_budget


def by_table(scores, costs, budget):
    """The textbook dynamic program over every total."""
    best = np.zeros(budget + 1)
    for group in zip(scores, costs, strict=True):
        shifted = [
            np.append(np.full(cost, -np.inf), best + score)[: budget + 1] for score, cost in zip(*group, strict=True)
        ]
        best = np.max(shifted, axis=0)
    return best[-1]


def random_groups(seed, groups):
    rng = np.random.default_rng(seed)
    costs = [rng.integers(0, 30, rng.integers(1, 7)) * (1 + seed % 2) for _ in range(rng.integers(1, groups))]
    noise = [0.0, 0.01, 1.0, 10.0, 10.0][seed % 5]
    scores = [0.3 * cost - 20 + noise * rng.normal(size=len(cost)) for cost in costs]
    budget = rng.integers(sum(map(min, costs)), sum(map(max, costs)) + 2)
    return [np.round(score) for score in scores] if seed % 7 == 0 else scores, costs, budget


def check(scores, costs, budget):
    choice, optimum = choose_within_budget(scores, costs, budget), by_table(scores, costs, budget)
    assert choice.cost == sum(cost[at] for cost, at in zip(costs, choice.indices, strict=True)) <= budget
    assert choice.score == pytest.approx(sum(score[at] for score, at in zip(scores, choice.indices, strict=True)))
    assert choice.score - 1e-8 <= optimum <= choice.upper_bound + 1e-8
    assert choice.certified == (choice.score == choice.upper_bound)
    return choice.certified


def test_choices_are_certified_and_equal_dynamic_programming():
    assert all(check(*random_groups(seed, 25)) for seed in range(500))


def test_a_beam_that_is_too_narrow_gives_sound_bounds(monkeypatch):
    monkeypatch.setattr(knapsack, "_WIDTHS", (1, 2))
    assert 10 < sum(not check(*random_groups(seed, 25)) for seed in range(150)) < 140


@pytest.mark.parametrize("noise", [0.0, 3.0])
def test_a_long_document_is_certified(noise):
    rng = np.random.default_rng(0)
    costs = rng.integers(20, 250, (2000, 100))
    choice = choose_within_budget(list(0.1 * costs - 30 + noise * rng.normal(size=costs.shape)), list(costs), 250_001)
    assert choice.certified
    assert 249_900 < choice.cost <= 250_001


def test_a_loose_budget_picks_each_best_and_ties_go_to_the_cheapest_then_the_first():
    choice = choose_within_budget([[-1, -1, -1, -5], [-math.inf, -2]], [[9, 4, 4, 1], [0, 3]], 10**30)
    assert (list(choice.indices), choice.score, choice.cost, choice.certified) == ([1, 1], -3, 7, True)


def test_no_groups_give_an_empty_choice():
    choice = choose_within_budget([], [], 0)
    assert (list(choice.indices), choice.score, choice.certified) == ([], 0, True)


def test_an_impossible_budget_names_the_smallest_total():
    with pytest.raises(InputError, match="smallest possible total is 7"):
        choose_within_budget([[0, 1], [0]], [[3, 5], [4]], 6)


@pytest.mark.parametrize(
    ("scores", "costs"),
    [
        ([[0]], []),
        ([[]], [[]]),
        ([[0, 1]], [[1]]),
        *itertools.product([[[math.nan, 0]], [[math.inf, 0]], [["a", 0]]], [[[1, 1]]]),
        *itertools.product([[[0]]], [[[-1]], [[0.5]], [[math.nan]]]),
    ],
)
def test_malformed_groups_are_refused(scores, costs):
    with pytest.raises(InputError, match="group"):
        choose_within_budget(scores, costs, 5)


def test_an_option_masked_with_the_lowest_float_is_never_picked():
    choice = choose_within_budget([[np.finfo(float).min, -1], [-5, -4], [-9, -1]], [[1, 2]] * 3, 5)
    assert (choice.score, choice.certified) == (-7, True)
