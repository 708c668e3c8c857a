import math

import pytest

from recipes.classical import baselines
from recipes.classical.baselines import METHODS
from recipes.classical.integer_program import highs

from . import test_phrase, test_syntax

GAP = 6  # a seed whose relaxation alone stalls above the optimum


@pytest.mark.parametrize(("case", "length"), [(test_phrase.random_case, 5), (test_syntax.random_case, 3)])
def test_every_method_certifies_the_best_of_all_derivations(tmp_path, case, length):
    for seed in range(5):
        model, source, scores = case(seed, tmp_path, length)
        task, optimum = model.task(source), max(scores.values())
        for name in ("optbeam", "pass-1000", "a-star", "tightening"):
            result = METHODS[name](task, 600)
            assert (result.certified, result.score) == (True, pytest.approx(optimum)), name
        exact = highs(task.problem, 600)
        assert (exact.certified, exact.score) == (True, pytest.approx(optimum))
        narrow = baselines.one_pass(task, 600, width=1)
        assert narrow.score - 1e-9 <= optimum <= narrow.upper_bound + 1e-9


def test_tightening_adds_constraints_where_the_relaxation_has_a_gap(tmp_path, monkeypatch):
    enforced, descend = [], baselines._descend_with
    monkeypatch.setattr(baselines, "_descend_with", lambda *args: enforced.append(args[0].sum()) or descend(*args))
    model, source, scores = test_phrase.random_case(GAP, tmp_path, 5)
    assert baselines.tightening(model.task(source), 600).score == pytest.approx(max(scores.values()))
    assert max(enforced) > 0


@pytest.mark.parametrize("name", ["optbeam", "a-star", "tightening"])
def test_with_no_time_a_method_claims_nothing_false(tmp_path, name):
    model, source, scores = test_phrase.random_case(GAP, tmp_path, 5)
    result = METHODS[name](model.task(source), 0)
    assert (result.certified, result.score) == (False, -math.inf)
    assert result.upper_bound >= max(scores.values())
