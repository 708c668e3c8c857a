import json
import random
import re
from dataclasses import replace

import numpy as np
import pytest
import sacrebleu

from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.tuning.methods import Method
from hf_lengthreward.tuning.metrics.significance import Gain, paired_bootstrap
from hf_lengthreward.tuning.recommendation import lines_needed
from hf_lengthreward.tuning.replay import Setting
from tests.tiny import tiny_model
from tests.tiny_rewards import random_rewards
from tests.tuning.made_up import candidate, fit, replay_of, words

RIGHT = [candidate(words(10), -1)]
HARMED = [candidate(words(9), -1), candidate("x " * 10, -2)]  # the right length has the wrong words
OVERRUN = [candidate(words(9), -1), candidate("x " * 14, -2)]
HELPED = [candidate(words(3), -0.1), candidate(words(10), -4)]


def tuned(lists, **options):
    return fit(replay_of(lists, [words(10)] * len(lists), search_ratio=1.2, prefix="p"), Method(**options))


def test_after_a_loss_the_model_decodes_as_it_did_and_the_reward_is_still_recorded():
    result = tuned([HARMED] * 20)
    (record,) = result.recommended.tunings
    assert result.gain.value < 0 and result.word_reward > 0
    assert result.recommended == LengthConfig(num_beams=4, prefix="p", tunings=(record,))
    assert (record.tuned_scorer, record.verdict) == (result.config.scorer, result.verdict)
    assert result.table().startswith("Keep plain generate() at beam 4.")
    assert f"word reward {result.word_reward:.3f}. On held-out lines, it scores -" in result.verdict
    assert result.config.tunings[0].verdict.endswith("That is a reliable loss.")
    assert LengthConfig.from_dict(json.loads(json.dumps(result.to_dict()))["recommended"]) == result.recommended


@pytest.mark.parametrize(
    ("options", "said"), [({"keep_reward": True}, "because you asked"), ({"length_ratio": 1.0}, "you asked for 1")]
)
def test_what_the_user_asks_for_is_applied_in_spite_of_a_loss(options, said):
    result = tuned([HARMED] * 20, **options)
    assert result.gain.value < 0 and result.recommended == result.config and said in result.verdict


def some_helped(helped, count=20):
    return [HELPED if line % (count // helped) == 0 else RIGHT for line in range(count)]


def test_a_reliable_gain_is_recommended():
    result = tuned(some_helped(10))
    assert result.recommended == result.config and result.verdict.endswith("That is a reliable gain.")
    assert (result.example["before"], result.example["after"]) == (words(3), words(10))


def test_a_gain_that_is_not_reliable_is_tuned_but_applied_only_on_request():
    result = tuned(some_helped(4))
    assert result.gain.value > 0 and not result.gain.reliable and result.config.word_reward == result.word_reward > 0
    assert not result.recommended.corrects and result.recommended_gain.value == 0
    assert f"20 lines are too few to tell. About {result.lines_needed} lines" in result.verdict
    assert tuned(some_helped(4), keep_reward=True).recommended == result.config


@pytest.mark.parametrize("seed", range(12))
def test_a_verdict_agrees_with_the_interval_that_it_prints(seed):
    rng = random.Random(seed)
    lists = rng.choices([RIGHT, HELPED, HARMED], [rng.random() ** 3 for _ in "abc"], k=rng.randint(2, 12))
    gains = [
        tuned(lists).gain,
        Gain("bleu", 0.1, 0.0004 * seed, 0.2, 0.95, seed),
        Gain("bleu", -1, -2, -0.001, 0.95, seed),
    ]
    for gain in gains:
        low, high = map(float, re.search(r"interval (\S+) to (\S+)\)", str(gain)).groups())
        assert (gain.verdict == "no reliable gain") == (low <= 0 <= high)
        assert ("loss" in gain.verdict) == (high < 0)
        assert gain.verdict.startswith("a reliable") == (not low <= 0 <= high and gain.changed >= 6)


@pytest.mark.parametrize(("repaired", "kept"), [(OVERRUN, False), (HELPED, True), (RIGHT, True)])
def test_a_reward_is_left_out_if_the_default_scores_higher_without_it(repaired, kept):
    replay = replay_of([HELPED] * 20, [words(10)] * 20)
    replay.repaired = replay_of([repaired] * 20, [words(10)] * 20, split_sentences=True)
    result = fit(replay, Method())
    assert result.gain.reliable and result.recommended.corrects == kept != ("Keep the default" in result.verdict)
    assert result.recommended.split_sentences is None


def test_a_large_set_that_shows_no_gain_asks_for_no_more_lines():
    result = tuned([RIGHT] * 200)
    assert result.lines_needed is None and "too few" not in result.verdict
    assert tuned([RIGHT] * 50).lines_needed == 200


def test_the_lines_asked_for_show_the_gain_about_four_times_in_five():
    """A system with 0.5 points more than its baseline on average, and 5 points of noise on each line."""
    rng = np.random.default_rng(0)

    def gain(lines, noise):
        ours = np.column_stack([100.5 + noise, np.ones(lines)])
        return paired_bootstrap("length_ratio", ours, np.tile([100.0, 1], (lines, 1)), samples=400)

    noise = rng.normal(size=100)
    needed = lines_needed(gain(100, 5 * (noise - noise.mean()) / noise.std()), 100)
    assert 700 <= needed <= 900  # (2.8 · 5 / 0.5)² = 784
    assert 0.68 < np.mean([gain(needed, rng.normal(0, 5, needed)).reliable for _ in range(100)]) < 0.92


@pytest.mark.parametrize(("helped", "with_reward"), [(4, False), (10, True)])
def test_a_reward_joins_a_search_that_gains_only_if_it_gains_reliably_itself(helped, with_reward):
    replay = replay_of(some_helped(helped), [words(10)] * 20, copy_guard=True)
    copies = tuple(replace(s, plain=candidate(words(10, "s"), -1)) for s in replay.candidates)
    replay.candidates = replace(replay.candidates, sentences=copies)
    result = fit(replay, Method())
    assert result.gain.reliable and result.recommended.copy_guard
    assert (result.recommended.word_reward is not None) == with_reward == ("Without the word reward" in result.verdict)


def test_a_config_that_splits_keeps_a_reliable_reward_for_whole_lines():
    partly = [candidate(words(3), -0.1), candidate(words(7) + " x" * 3, -4)]
    replay = replay_of([partly] * 20, [words(10)] * 20)
    replay.trials["split_sentences"] = replay_of([RIGHT] * 20, [words(10)] * 20, split_sentences=True)
    result = fit(replay, Method())
    assert (result.recommended.split_sentences, result.recommended.scorer) == (True, None)
    assert result.recommended.without_splitting().scorer == result.config.scorer is not None
    assert result.weighed["split_sentences"].kept and result.weighed["split_sentences"].gain.reliable


@pytest.mark.parametrize(("option", "kept"), [("fast", True), ("copy_guard", False)])
def test_an_option_that_changes_no_score_stays_only_if_it_saves_time(option, kept):
    result = fit(replay_of([RIGHT] * 20, [words(10)] * 20, **{option: True}), Method())
    assert getattr(result.config, option) and getattr(result.recommended, option) == kept


def test_the_example_is_of_the_kind_that_moves_the_scores():
    slightly, worse = ([candidate(words(9), -1), candidate(words(9) + end, -2)] for end in (" w9", " x"))
    example = tuned([slightly, slightly, HELPED, RIGHT, worse] * 4, keep_reward=True).example
    assert (example["before"], example["changed_lines"], example["better"], example["worse"]) == (words(3), 16, 12, 4)


def test_one_line_recommends_no_change():
    assert not tuned([HELPED]).recommended.corrects


def test_chrf_decides_where_the_lines_are_too_short_for_bleu():
    found = [candidate("Datei öffnen", -1), candidate("ganz etwas anderes", -2)]
    result = fit(replay_of([found] * 10, ["Datei öffnen jetzt"] * 10), Method())
    assert result.gain.value == 0 and not result.recommended.corrects and "chrF" in result.verdict


@pytest.mark.parametrize("method", ["perceptron", "bleu", "average"])
def test_noise_is_not_recommended(method):
    """Every candidate has 10 words and the same chance of errors, so no scorer is better than another."""
    lucky = recommended = 0
    for rng in map(random.Random, range(20)):
        texts = [[" ".join(rng.choice([w, w, w, "x"]) for w in words(10).split()) for _ in "abcd"] for _ in range(20)]
        lists = [[candidate(t, -rng.uniform(2, 6), tokens=rng.randint(10, 14)) for t in line] for line in texts]
        replay = replay_of(lists, [words(10)] * 20)
        result = fit(replay, Method(method))
        plain, shipped = (
            sacrebleu.corpus_bleu([c.text for c in replay.outputs(scorer)], replay.pairs.references).score
            for scorer in (None, result.recommended.scorer)
        )
        assert shipped >= plain - 1e-9 and result.recommended.corrects == result.recommended_gain.reliable
        lucky += result.gain.value > 0
        recommended += result.recommended.corrects
    assert lucky >= 5 and recommended <= 2


def test_auto_names_the_method_that_wins_on_split_lines_though_none_wins_on_whole_ones():
    replay = replay_of([[candidate(words(6), -1)]] * 20, [words(10)] * 20)
    replay.trials["split_sentences"] = replay_of([HELPED] * 20, [words(10)] * 20, split_sentences=True)
    result = fit(replay, Method("auto"))
    assert result.recommended.split_sentences and result.recommended_gain.reliable
    assert "The best method is" in result.table() and "No reliable gain from any method" not in result.table()


def test_learned_rewards_and_a_word_reward_cannot_pass_together_if_neither_is_reliable():
    with_rewards, references = some_helped(4, 40), [words(10)] * 40
    wrong = [candidate(words(10, "x"), -1)]
    base = replay_of([wrong if line % 10 == 5 else own for line, own in enumerate(with_rewards)], references)
    trial = base.trials["learned_rewards"] = replay_of(with_rewards, references, rewards=random_rewards(tiny_model()))
    assert Method().tune(trial).gain_over(Setting(base, None), "bleu").reliable
    assert fit(base, Method()).recommended.rewards is None
