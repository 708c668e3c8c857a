from dataclasses import replace

import numpy as np
import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.candidates import Candidates, SentenceCandidates
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.constraint import Constraint
from hf_lengthreward.core.search.rules import CompetingRule, StandardRule
from tests.core.search.scripted import next_log_probs, optimum, problem, reference_competing, reference_standard, run
from tests.scorers import SCORERS


def search(posed, rule, model=next_log_probs, constraints=()):
    rows = run(rule, *constraints, model=model)
    found = tuple(SentenceCandidates(rule.candidates(s), n) for s, n in enumerate(posed.source_lengths))
    return Candidates(found, Search()), rows


def outputs(found, scorer):
    return [candidate.tokens for candidate in found.best(scorer)]


@pytest.mark.parametrize("style", ["standard", "exhaustive", "competing"])
@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_with_no_pruning_every_scorer_equals_brute_force(scorer, style):
    posed, k = problem(12, 5), 400
    rule = StandardRule(posed, Search(num_beams=k, beam_style=style), scorer) if style != "competing" else None
    found, _ = search(posed, rule or CompetingRule(posed, k, scorer))
    assert outputs(found, scorer) == [optimum(seed, posed, SCORERS[scorer])[1] for seed in range(12)]


def test_the_scorers_disagree_on_the_scripted_model():
    answers = {tuple(optimum(seed, problem(12, 5), formula)[1] for seed in range(12)) for formula in SCORERS.values()}
    assert len(answers) >= 7


@pytest.mark.parametrize(
    "settings",
    [
        Search(num_beams=1),
        Search(num_beams=3),
        Search(num_beams=3, patience=2),
        Search(num_beams=4, patience=0.6),
        Search(num_beams=4, patience=1e-12),
        Search(num_beams=2, search_ratio=2.5),
        Search(num_beams=2, beam_style="exhaustive", search_ratio=1),
    ],
    ids=repr,
)
def test_a_narrow_beam_finds_what_the_reference_search_finds(settings):
    posed = problem(60, 10)
    found, _ = search(posed, StandardRule(posed, settings))
    for seed, sentence in enumerate(found):
        expected = reference_standard(seed, posed.caps[seed], posed.source_lengths[seed], settings)
        assert {candidate.tokens for candidate in sentence.candidates} == expected
        assert all(candidate.cut == (candidate.tokens[-1] != 0) for candidate in sentence.candidates)


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_the_competing_style_equals_the_reference_search(scorer):
    posed = problem(40, 9)
    found, _ = search(posed, CompetingRule(posed, 3, scorer))
    expected = [reference_competing(s, posed.caps[s], posed.source_lengths[s], 3, SCORERS[scorer]) for s in range(40)]
    assert sum(output is not None for output in expected) >= 5
    assert all(wanted in (None, got) for wanted, got in zip(expected, outputs(found, scorer), strict=True))


@pytest.mark.parametrize("n_best", [1, 3])
def test_stopping_early_for_a_known_scorer_saves_steps_and_changes_nothing(n_best):
    posed, settings = problem(60, 14), Search(num_beams=3, search_ratio=3)
    everything, all_steps = search(posed, StandardRule(posed, settings))
    for scorer in SCORERS:
        found, steps = search(posed, StandardRule(posed, replace(settings, n_best=n_best), scorer))
        assert found.n_best(scorer, n_best) == everything.n_best(scorer, n_best)
        assert steps < all_steps or scorer != hlr.LogProbScorer()


def test_a_processor_that_raises_scores_turns_early_stopping_off():
    class Raise(Constraint):
        def mask(self, beam, log_probs):
            return log_probs + 2

    posed = replace(problem(30, 8), never_gains=False)
    settings, plain = Search(num_beams=3, search_ratio=3), problem(30, 8)
    found, _ = search(posed, StandardRule(posed, settings, hlr.LogProbScorer()), constraints=[Raise()])
    rewarded, _ = search(plain, StandardRule(plain, settings))
    assert outputs(found, hlr.LogProbScorer()) == outputs(rewarded, hlr.WordRewardScorer(2))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "every token is banned at step 1")])
def test_a_broken_step_names_its_sentence(value, message):
    posed = problem(4, 6)
    with pytest.raises(hlr.DecodingError, match=message) as caught:
        search(
            posed,
            StandardRule(posed, Search(num_beams=2)),
            lambda s, p: [value] * 4 if s == 2 else next_log_probs(s, p),
        )
    assert caught.value.sentences == (2,)
