import pytest

from hf_lengthreward.tuning.methods import Method
from hf_lengthreward.tuning.perceptron import perceptron
from hf_lengthreward.tuning.summary import fit
from tests.tuning.made_up import candidate, ladder, replay_of, words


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
