import json
import warnings

import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.config.data import TuningRecord, with_tuning


def tuned(model="org/config-test"):
    config = hlr.LengthConfig(target_lang="de")
    for beams, reward in ((32, 0.25), (4, 0.5)):
        config = with_tuning(
            config, TuningRecord(beams, hlr.WordRewardScorer(reward), search_ratio=beams / 10, model=model)
        )
    return config


@pytest.mark.parametrize(
    ("options", "scorer"),
    [
        ({"word_reward": 0.6, "length_penalty": 0}, hlr.WordRewardScorer(0.6)),
        ({"word_reward": 0.6, "length_normalization": "none"}, hlr.WordRewardScorer(0.6)),
        ({"length_normalization": "none"}, hlr.LogProbScorer()),
        ({"length_normalization": "average"}, hlr.LengthNormalizationScorer(1)),
        ({"length_normalization": "gnmt", "length_penalty": 0.6}, hlr.GNMTScorer(0.6)),
        ({"length_penalty": 2}, hlr.LengthNormalizationScorer(2)),
        ({"length_penalty": 2, "num_beams": 32}, hlr.LengthNormalizationScorer(2)),
        ({"num_beams": 32}, hlr.WordRewardScorer(0.25)),
        ({}, hlr.WordRewardScorer(0.5)),
    ],
)
def test_options_win_over_the_config(options, scorer):
    assert tuned().with_options(**options).scorer == scorer


def test_length_penalty_alone_names_no_correction():
    assert not hlr.LengthConfig().with_options(length_penalty=2.0, num_beams=8).corrects


def test_another_beam_model_or_language_warns_once():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            nearest = tuned().with_options(num_beams=21)
            assert not tuned().with_options(target_lang="sw").corrects
            tuned().check_model("other/config-test-2")
            tuned().check_model("/models/config-test/")
    assert (nearest.num_beams, nearest.word_reward, nearest.search_ratio) == (21, 0.25, 3.2)
    assert [str(warning.message) for warning in caught] == [
        "this config was not tuned for beam 21: using what was tuned for 32",
        "this config has no tuning for target_lang='sw', so none is applied. It has: target_lang='de'",
        "this config was tuned on org/config-test, not on other/config-test-2",
    ]


def test_a_config_survives_json():
    assert hlr.LengthConfig.from_dict(json.loads(json.dumps(tuned().to_dict()))) == tuned()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"format_version": 4}, "upgrade"),
        ({"num_beams": 0}, "num_beams"),
        ({"num_beams": 1}, "num_beams=1"),
        ({"scorer": {"name": "magic"}}, "unknown scorer"),
        ({"scorer": {"name": "word_reward"}}, "wrong fields"),
        ({"reward": 1}, "unknown keys"),
        ({"prefix": 3}, "prefix"),
        ({"tunings": [{}]}, "each tuning"),
        ({"tunings": [{"num_beams": 4, "sketch": ["a"]}]}, "sketch"),
        ({"cue": {"start": [-1]}}, "cue's start"),
        ({"cue": [1]}, "a cue must"),
        ({"others": {}}, "others must be a list"),
        ({"others": [{"format_version": 3}]}, "must be a tuned config"),
    ],
)
def test_a_damaged_config_names_the_fault(damage, message):
    with pytest.raises(hlr.InputError, match=message):
        hlr.LengthConfig.from_dict(tuned().to_dict() | damage)
