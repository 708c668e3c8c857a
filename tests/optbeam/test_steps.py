"""A wrong step leaves every bound sound and only slows the search, so the solver's answers do not show it."""

import math

import numpy as np
import pytest

from hf_lengthreward.optbeam import Constraints, Problem
from hf_lengthreward.optbeam.relaxation import Subgradient, balance, relax


@pytest.mark.parametrize(
    ("at_most", "excess", "moved"),
    [(False, 2, 2.5), (False, -2, -0.5), (True, 2, 2.5), (True, -2, 0.0)],
)
def test_a_subgradient_step_follows_the_excess_and_keeps_an_inequality_at_zero_or_above(at_most, excess, moved):
    steps = Subgradient(np.array([at_most]), reach=3.0)  # the step is reach / excess² = 0.75
    assert steps.step(np.ones(1), np.array([excess]), bound=0.0, lower=-math.inf).tolist() == [moved]


def test_balancing_lowers_the_bound_towards_the_optimum():
    # The edges give, take, and do neither. Only the last is valid, and the bound is max(5 − λ, −1 + λ, 2).
    before = relax(Problem([0, 0, 0], [-1, -1, -1], [5.0, -1.0, 2.0], 0, Constraints([[1, -1, 0]], [0])))
    assert 2 <= before.at(balance(before)).bound < before.bound == 5
