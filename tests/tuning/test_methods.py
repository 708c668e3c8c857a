import json
from dataclasses import replace

import numpy as np
import pytest
import sacrebleu

from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.scorers import (
    BoundedRewardScorer,
    BrevityPenaltyScorer,
    GNMTScorer,
    LengthNormalizationScorer,
    WordRewardScorer,
)
from hf_lengthreward.errors import InputError
from hf_lengthreward.tuning.methods import METHODS, Extent, Method, Sweep, perceptron, plateau
from tests.tuning.made_up import candidate, fit, ladder, random_replay, replay_of, words

SACREBLEU = {"bleu": sacrebleu.corpus_bleu, "chrf": sacrebleu.corpus_chrf}


def test_updates_follow_the_papers_formula():
    # The shortfall 2·(0.6 − γ) is 0.8, 0.6 (both clipped to 0.5), 0.4, 0.24, and 0.144, whose update is under 0.03.
    assert list(perceptron(lambda reward: 2 * (0.6 - reward))) == pytest.approx([0.2, 0.3, 0.4, 0.48, 0.528])


def test_there_are_at_most_25_passes():
    assert list(perceptron(lambda reward: -9)) == pytest.approx([0.2 - 0.1 * i for i in range(25)])


@pytest.mark.parametrize("length", [2, 12, 13, 31])
def test_the_reward_brings_the_outputs_to_the_references_length(length):
    """Steps of 0.1 move by two words here, so odd lengths are reached only by halving."""
    result = fit(replay_of(ladder(), [words(length)] * 20), Method())
    assert result.converged
    assert result.word_reward == pytest.approx(0.05 * length, abs=0.025)
    assert (result.length_ratio, result.scores["tuned"]["bleu"] > 99.9) == (1, length >= 4)


def test_a_good_start_needs_one_pass():
    result = fit(replay_of(ladder(), [words(12)] * 20), Method(initial_reward=0.61))
    assert (result.word_reward, result.passes) == (0.61, 1)


def test_lengths_are_counted_in_words_not_tokens():
    lists = [[candidate(words(n), -0.1 * n * n / 2, tokens=2 * n) for n in range(30)]] * 5
    assert fit(replay_of(lists, [words(10)] * 5), Method()).length_ratio == 1


def test_characters_are_scaled_to_the_size_of_a_token():
    """Half a character short is an eighth of a four-character token: close enough, where 0.5 words would not be."""
    lists = [[candidate("好" * 4 * n, -0.05 * n * n / 2, tokens=n) for n in range(30)]] * 2
    result = fit(replay_of(lists, ["好" * 40, "好" * 41]), Method())
    assert (result.converged, result.word_reward) == (True, 0.5)


@pytest.mark.parametrize("start", [0.2, 2.7])
def test_an_unreachable_length_keeps_the_reward_that_scored_best(start):
    """The second candidate wins from γ = 0.5 to 1; the third is longer, still too short, and mostly wrong."""
    found = [candidate(words(6), -1), candidate(words(8), -2), candidate(words(4) + " x" * 5, -3)]
    result = fit(replay_of([found] * 20, [words(10)] * 20), Method(initial_reward=start))
    assert (result.converged, result.word_reward, result.reachable) == (False, 0.75, (0.6, 0.9))
    assert "0.600 to 0.900" in result.table()


@pytest.mark.parametrize(("references", "length_ratio"), [([words(10)] * 20, None), (None, 1.0)])
def test_the_reward_stays_near_where_the_longest_candidates_take_over(references, length_ratio):
    found = [candidate(words(6), -1), candidate(words(8), -2.1)]
    result = fit(replay_of([found] * 20, references), Method(length_ratio=length_ratio))
    assert 0.55 < result.word_reward < 0.7
    assert result.reachable == (0.6, 0.8)


def test_a_ratio_that_the_user_asked_for_is_approached_even_at_a_cost_in_bleu():
    found = [candidate(words(9), -1), candidate(words(10), -1.1)]
    assert fit(replay_of([found] * 20, [words(10)] * 20), Method(length_ratio=0.8)).length_ratio == 0.9


def test_a_length_that_is_jumped_over_keeps_the_nearer_side():
    found = [candidate(words(2), -1), candidate(words(11), -5)]
    result = fit(replay_of([found] * 20, [words(10)] * 20), Method())
    assert (result.converged, result.reachable, result.length_ratio, result.word_reward) == (False, None, 1.1, 0.5)


def test_with_no_references_it_aims_at_a_ratio_to_the_sources():
    result = fit(replay_of(ladder(), None), Method(length_ratio=1.4))
    assert (result.word_reward, result.length_ratio, result.gain) == (0.7, 1.4, None)
    assert "BLEU" not in result.table()


def test_the_held_out_gain_is_that_of_the_tuner_whose_reward_is_saved():
    """The whole set reaches the length with junk. Most folds just miss it, and must not turn to BLEU instead."""
    short, good = candidate(words(8), -1), candidate(words(11), -2)
    lists = [[short, good, candidate(words(12, "x" if i % 3 else "w"), -3.25)] for i in range(200)]
    lists[1:40:3] = [[candidate(words(10), -1)]] * 13
    result = fit(replay_of(lists, [words(12)] * 200), Method())
    loss = result.scores["tuned"]["bleu"] - result.scores["plain"]["bleu"]
    assert loss < -20 and result.gain.value == pytest.approx(loss, abs=1)


def true_score(replay, scorer, metric="bleu", lines=slice(None)):
    texts = [c.text for c in replay.candidates.best(scorer)]
    return SACREBLEU[metric](texts[lines], [replay.pairs.references[0][lines]]).score


@pytest.mark.parametrize(
    ("seed", "metric", "family"),
    [
        (0, "bleu", WordRewardScorer),
        (1, "chrf", WordRewardScorer),
        (2, "bleu", lambda reward: BoundedRewardScorer(reward, 0.9)),
    ],
)
@pytest.mark.parametrize("lines", [slice(None), slice(3, 8)])
def test_the_exact_sweep_equals_replaying_and_scoring_at_both_ends_of_each_step(seed, metric, family, lines):
    replay = random_replay(seed, 12)
    edges, scores = Sweep.exact(replay, metric, family, Extent(-1, 4, 0)).curve(lines)
    assert len(scores) > 8
    for low, high, score in zip(edges[:-1], edges[1:], scores, strict=True):
        for value in (low + 1e-7, high - 1e-7):
            assert true_score(replay, family(value), metric, lines) == pytest.approx(score)


@pytest.mark.parametrize(
    ("edges", "scores", "expected"),
    [
        ([0, 1, 1.01, 4, 6, 10], [20, 29, 20, 25, 20], 5),  # a spike
        ([0, 1, 2, 4, 6, 10], [20, 29, 20, 25, 20], 1.5),  # a real top
        ([0, 1, 2, 4, 5, 8, 10], [20, 25.02, 20, 25, 24.99, 20], 6),  # the wider of two that are level
        ([0, 3, 10], [20, 25], 3.2),  # no far end
        ([0, 10], [20], 1),  # nothing to go by
    ],
)
def test_the_middle_of_a_wide_plateau_is_preferred(edges, scores, expected):
    assert plateau(np.array(edges, float), np.array(scores, float), Extent(0, 10, 1)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "rivals"),
    [
        ("bleu", [WordRewardScorer(x) for x in np.arange(0, 2, 0.05)]),
        ("chrf", [WordRewardScorer(x) for x in np.arange(0, 2, 0.05)]),
        ("average", [LengthNormalizationScorer(x) for x in np.arange(0, 3, 0.1)]),
        ("gnmt", [GNMTScorer(x) for x in np.arange(0, 3, 0.1)]),
        ("bounded_reward", [BoundedRewardScorer(x, r) for x in (0.5, 1, 2, 3) for r in (0.7, 0.9, 1.1, 1.3)]),
        ("brevity_penalty", [BrevityPenaltyScorer(x) for x in np.arange(0.2, 2, 0.1)]),
    ],
)
def test_each_method_does_as_well_as_a_grid_search_with_sacrebleu(method, rivals):
    replay, metric = random_replay(3, 60), "chrf" if method == "chrf" else "bleu"
    result = fit(replay, Method(method))
    grid = [true_score(replay, rival, metric) for rival in rivals]
    assert type(result.config.scorer) is type(rivals[0])
    assert result.scores["tuned"][metric] == pytest.approx(true_score(replay, result.config.scorer, metric))
    assert result.scores["tuned"][metric] > max(grid) - 0.7 > min(grid) + 5


def test_the_gain_is_measured_on_lines_that_were_not_tuned_on():
    """Only the last fold gains from a reward: tuning on all sees that, and tuning without that fold cannot."""
    choice = [candidate(words(5), -1), candidate(words(10), -6)]
    replay = replay_of([[candidate(words(10), -1)]] * 40 + [choice] * 10, [words(10)] * 50)
    result = fit(replay, Method("bleu"))
    assert result.scores["tuned"]["bleu"] > result.scores["plain"]["bleu"] + 5
    assert (result.gain.value, result.gain.verdict) == (0, "no reliable gain")


def test_auto_takes_a_method_that_is_reliably_better():
    replay = random_replay(4, 40, search_ratio=1.3)
    result = fit(replay, Method("auto"))
    assert result.gain.reliable
    assert result.gain.value == max(gain.value for gain in result.compared.values())
    assert true_score(replay, result.config.scorer) > true_score(replay, LengthNormalizationScorer()) + 10
    assert result.config.search_ratio == 1.3


@pytest.mark.parametrize("copy_guard", [False, True])
def test_auto_keeps_the_models_own_setting_when_nothing_beats_it(copy_guard):
    found = [candidate(words(4), -3), candidate(words(10), -4)]
    result = fit(replay_of([found] * 20, [words(10)] * 20, search_ratio=1.3, copy_guard=copy_guard), Method("auto"))
    assert (result.config.corrects, result.gain.value) == (False, 0)
    assert result.scores["tuned"] == result.scores["plain"]
    assert "No reliable gain" in result.table()


@pytest.mark.parametrize("guard_helps", [False, True])
def test_auto_judges_the_copy_guard_apart_from_the_scorers(guard_helps):
    good, bad = candidate(words(10), -4), candidate(words(5) + " x" * 5, -4)
    guarded, plain = (good, bad) if guard_helps else (bad, good)
    replay = replay_of([[guarded]] * 20, [words(10)] * 20, copy_guard=True)
    replay.candidates = replace(replay.candidates, sentences=tuple(replace(s, plain=plain) for s in replay.candidates))
    result = fit(replay, Method("auto"))
    assert result.scores["tuned"]["bleu"] == pytest.approx(100)
    assert result.config.copy_guard == result.gain.reliable == guard_helps
    assert result.config.scorer == (LengthNormalizationScorer() if guard_helps else None)


def test_advice_for_plain_transformers_counts_the_loops_that_would_win_there():
    found = [candidate(words(4), -1), candidate(words(10), -4), candidate("x " * 40, -5, cut=True)]
    assert "On 20 of these lines" in fit(replay_of([found] * 20, [words(10)] * 20), Method("average")).table()


def test_a_loss_is_called_a_loss():
    found = [candidate(words(9), -1), candidate("x " * 10, -2)]
    result = fit(replay_of([found] * 20, [words(10)] * 20), Method())
    assert "a reliable loss" in result.table()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [1, 2])
def test_every_method_copes_with_a_sentence_or_two_and_its_result_is_json(method, count):
    result = fit(replay_of(ladder(count, longest=8), [words(6)] * count), Method(method))
    stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert LengthConfig.from_dict(stored["config"]) == result.config
    assert {"word_reward", "converged", "decodes"} <= set(stored)
    assert (result.gain is None) == (count == 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "mert"}, "one of perceptron"),
        ({"length_ratio": 0}, "above 0"),
        ({"initial_reward": float("nan")}, "finite"),
        ({"name": "bleu", "length_ratio": 1.1}, "option of the perceptron"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Method(**options)
