from dataclasses import replace

import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.config.data import TuningRecord, untuned, with_earlier, with_tuning


def tuned(beams, reward=0.5, model="org/m", revision="abc", guard=False, weights="float32:1", **fields):
    record = TuningRecord(
        beams,
        hlr.WordRewardScorer(reward),
        search_ratio=1.2,
        model=model,
        revision=revision,
        copy_guard=guard,
        weights=weights,
    )
    return with_tuning(hlr.LengthConfig(**fields), record)


@pytest.mark.parametrize(
    ("old", "kept"),
    [
        (tuned(16), True),
        (tuned(16, model=None, revision=None), True),
        (tuned(16, weights="float32:2"), False),
        (tuned(16, weights="float16:2", model="org/m/", revision=None), True),
        (tuned(16, weights="float16:2", revision="def"), False),
        (tuned(16, weights=None, model="org/other"), False),
        (tuned(16, guard=True), True),
    ],
)
def test_another_beam_is_kept_only_for_the_same_model(old, kept):
    new = tuned(4)
    assert with_earlier(new, old) == replace(new, tunings=new.tunings + old.tunings * kept)


@pytest.mark.parametrize("task", [{"prefix": "p"}, {"target_lang": "fr"}])
def test_another_task_is_kept_beside_the_new_one_for_the_same_model(task):
    new, old = tuned(4, target_lang="de"), tuned(16, 0.9, **task)
    both = with_earlier(new, old)
    assert both == replace(new, others=(old,)) and both.with_options(**task) == replace(old, others=(new,))
    again = tuned(16, 0.1, **task)
    assert with_earlier(again, both) == replace(again, others=(new,))
    assert with_earlier(new, tuned(16, weights="float32:2", **task)) == new


def test_the_new_tuning_replaces_the_old_one_of_its_beam():
    assert with_earlier(tuned(4, 0.9), tuned(4, 0.1)) == tuned(4, 0.9)


def test_only_a_search_ratio_that_the_user_set_outlives_tuning():
    assert untuned(tuned(4, prefix="p")) == hlr.LengthConfig(num_beams=4, prefix="p")
    assert untuned(hlr.LengthConfig(hlr.WordRewardScorer(1), search_ratio=2)) == hlr.LengthConfig(search_ratio=2)


def test_each_beam_brings_its_own_search_unless_the_call_says_otherwise():
    both = with_earlier(tuned(4), tuned(64, guard=True))
    guards = [
        both.with_options(**call).copy_guard for call in ({}, {"num_beams": 64}, {"num_beams": 64, "copy_guard": False})
    ]
    assert guards == [False, True, False]
    assert both.with_options(num_beams=64, word_reward=0.1).copy_guard
    assert [untuned(both, beams).copy_guard for beams in (None, 4, 50, 64)] == [False, False, True, True]


def test_what_is_saved_for_another_beam_wins_over_an_older_tuning_from_a_candidate_file():
    from_file = with_earlier(tuned(4), tuned(16, 0.1))
    assert with_earlier(from_file, tuned(16, 0.9)).with_options(num_beams=16).word_reward == 0.9
