from dataclasses import dataclass

import numpy as np
import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.scorers import apply_scorer, best_reachable, scorer_from_dict, scorer_to_dict
from tests.scorers import SCORERS


def test_every_public_scorer_is_in_the_shared_list():
    public = {getattr(hlr, name) for name in hlr.__all__ if name.endswith("Scorer")} - {hlr.BeamScorer}
    with_a_search_of_their_own = {hlr.TargetLengthScorer, hlr.TargetWordsScorer}  # see search/test_sentences.py
    assert {type(scorer) for scorer in SCORERS} == public - with_a_search_of_their_own


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_scores_follow_the_formula(scorer):
    cases = [(-0.5, 1, 3), (-7.25, 4, 3), (-30.0, 19, 10), (-3.0, 12, 10)]
    assert apply_scorer(scorer, *zip(*cases, strict=True)) == pytest.approx([SCORERS[scorer](*case) for case in cases])


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_the_bound_is_the_best_score_over_the_remaining_lengths(scorer):
    expected = [max(SCORERS[scorer](-4.0, m, 5) for m in range(3, longest + 1)) for longest in (3, 12)]
    assert best_reachable(scorer, [-4.0] * 3, 3, [3, 12, 2], [5] * 3) == pytest.approx([*expected, -np.inf])


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_a_scorer_survives_storing(scorer):
    assert scorer_from_dict(scorer_to_dict(scorer)) == scorer


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "0.5", None, True])
def test_a_reward_must_be_a_finite_number(value):
    with pytest.raises(hlr.InputError, match="reward must be a finite number"):
        hlr.WordRewardScorer(value)


def test_a_new_formula_inherits_no_name_and_no_promise():
    @dataclass(frozen=True)
    class Upside(hlr.WordRewardScorer):
        def score(self, log_prob, length, source_length):
            return -log_prob

    assert not Upside.monotone
    with pytest.raises(hlr.InputError, match="`name` of its own"):
        scorer_to_dict(Upside(1.0))


def test_a_bound_over_a_vast_range_is_exact_for_a_built_in_formula_and_sound_for_any_other():
    class Own(hlr.WordRewardScorer):
        def score(self, log_prob, length, source_length):
            return log_prob - abs(length - 7)

    assert best_reachable(hlr.BoundedRewardScorer(2, 1.1), -4.0, 3, 10**12, 5) == pytest.approx(-4 + 2 * 5.5)
    assert best_reachable(Own(0), [-4.0, -4.0, -np.inf], 3, [9, 10**12, 10**12], 5).tolist() == [-4, np.inf, -np.inf]
