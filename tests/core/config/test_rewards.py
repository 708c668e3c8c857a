"""Learned rewards in a config: their file travels with it, and they go only with their own weights."""

import copy
import json
import pickle
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from transformers import AutoModelForSeq2SeqLM

import hf_lengthreward as hlr
from hf_lengthreward.apps.cli.main import main
from hf_lengthreward.core.config.data import TuningRecord, with_earlier, with_tuning
from hf_lengthreward.core.options import changed_since
from hf_lengthreward.core.rewards import LearnedRewards, _name_of
from tests.tiny import tiny_batch, tiny_model, tiny_texts, tiny_tokenizer
from tests.tiny_rewards import random_rewards
from tests.tuning.callback.training import lora, marian

from .server import TOKEN

CALL = tiny_batch() | {"max_new_tokens": 10}
SAMPLE = Path(__file__).parent / "rewards_v1"


def tuned(model, seed=0):
    record = TuningRecord(3, hlr.WordRewardScorer(1.0), rewards=random_rewards(model, seed))
    return with_tuning(hlr.LengthConfig(), record)


@pytest.fixture(scope="module")
def expected():
    model = hlr.enable(marian(), tuned(marian()))
    output = model.generate(**CALL).tolist()
    assert output != model.generate(**CALL, learned_rewards=False).tolist()
    return output


def test_the_sample_of_version_1_opens_whole():
    rewards = hlr.LengthConfig.from_pretrained(SAMPLE).rewards
    assert rewards.arrays["table"].tolist() == [[1, 2, 3], [-4, 0.5, 6]]
    assert rewards.arrays["tokens"].tolist() == [1, 7]
    assert [rewards.gate(source) for source in ([5, 1], [9, 1], [5, 6, 1], [5])] == [1, 0, 0.5, 0]


def test_a_folder_has_the_file_and_a_card_that_says_what_it_derives_from(tmp_path, expected):
    tuned(marian()).save_pretrained(tmp_path)
    assert hlr.enable(marian(), tmp_path).generate(**CALL).tolist() == expected
    assert hlr.enable(marian(), tmp_path / "length_config.json").generate(**CALL).tolist() == expected
    assert "derive from the text that they were tuned on" in (tmp_path / "README.md").read_text()
    (newer := tuned(marian(), seed=1)).save_pretrained(tmp_path)
    assert list(tmp_path.glob("*/*.safetensors")) == [tmp_path / newer.rewards.name]


def test_the_rewards_follow_a_model_through_saves_copies_and_pickles(tmp_path, expected):
    hlr.enable(marian(), tuned(marian())).save_pretrained(tmp_path / "first")
    model = hlr.enable(AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "first"))
    shutil.rmtree(tmp_path / "first" / "learned_rewards")
    model.save_pretrained(tmp_path / "second")
    again = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "second")
    assert again.generate(**CALL, num_beams=3, custom_generate=hlr.beam_search).tolist() == expected
    for each in (hlr.enable(again), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert each.generate(**CALL).tolist() == expected


def test_an_adapter_is_saved_with_its_rewards(tmp_path):
    model = lora(marian()).eval()
    hlr.enable(model, config := tuned(model.get_base_model())).save_pretrained(tmp_path)
    assert hlr.LengthConfig.from_pretrained(tmp_path).rewards.data == config.rewards.data


@pytest.mark.usefixtures("module_cache")
def test_the_hub_and_custom_generate_bring_the_file_along(hub, tmp_path, expected):
    tuned(marian(), seed=1).push_to_hub("me/tuned", private=True, token=TOKEN)
    (config := tuned(marian())).save_pretrained(tmp_path / "saved", repo_id="me/tuned", push_to_hub=True, token=TOKEN)
    assert [name for name in hub.repos["me/tuned"].files() if "safetensors" in name] == [config.rewards.name]
    assert hlr.LengthConfig.from_pretrained("me/tuned", token=TOKEN).rewards.data == config.rewards.data
    moved = (tmp_path / "saved").rename(tmp_path / "moved")
    for route in ({"custom_generate": "me/tuned", "token": TOKEN}, {"custom_generate": str(moved)}):
        assert marian().generate(**CALL, **route, trust_remote_code=True).tolist() == expected


def test_a_model_on_the_hub_finds_its_rewards(hub, tmp_path, expected):
    model = hlr.enable(marian(), tuned(marian()))
    model.save_pretrained(tmp_path / "model", push_to_hub=True, repo_id="me/model", token=TOKEN)
    assert hlr.enable(AutoModelForSeq2SeqLM.from_pretrained("me/model")).generate(**CALL).tolist() == expected


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "was not found"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"), "damaged: copy it again"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS"),
    ],
)
def test_a_missing_or_damaged_file_is_an_error_at_every_door(tmp_path, damage, message):
    hlr.enable(marian(), config := tuned(marian())).save_pretrained(tmp_path)
    damage(tmp_path / config.rewards.name)
    with pytest.raises(hlr.InputError, match=message):
        hlr.LengthConfig.from_pretrained(tmp_path)
    with pytest.raises(hlr.InputError, match=message):
        hlr.enable(AutoModelForSeq2SeqLM.from_pretrained(tmp_path)).generate(**CALL)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": np.array(2)}, "upgrade"),
        ({"tokens": np.arange(300, 400)}, "do not fit"),
        ({"mean": np.full(32, np.nan)}, "do not fit"),
        ({"table": np.zeros((3, 3))}, "do not fit"),
    ],
)
def test_a_file_that_matches_its_name_is_checked_too(changes, message):
    data = safetensors.numpy.save(random_rewards(marian()).arrays | changes)
    with pytest.raises(hlr.InputError, match=message):
        _ = LearnedRewards(_name_of(data), data).arrays


def test_a_config_names_no_file_outside_its_own_folder():
    with pytest.raises(hlr.InputError, match="must name a file of learned rewards"):
        hlr.LengthConfig.from_dict({"format_version": 3, "rewards": "../other.safetensors"})


def test_json_alone_has_no_rewards_and_cannot_be_saved_as_if_it_had(tmp_path):
    config = hlr.LengthConfig.from_dict(json.loads(json.dumps(tuned(marian()).to_dict())))
    with pytest.raises(hlr.InputError, match="was not found"):
        config.save_pretrained(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("name", ["model.decoder.embed_tokens.weight", "model.encoder.layers.1.fc2.bias"])
def test_one_changed_number_makes_other_weights(name):
    model = hlr.enable(marian(), config := tuned(marian()))
    made_before = hlr.Translator(model, tiny_tokenizer(), max_new_tokens=2, faithful=False)
    with torch.no_grad():
        model.get_parameter(name).view(-1)[-1] += 0.05
    make = partial(hlr.Translator, model, tiny_tokenizer(), config)
    for use in (lambda: model.generate(**CALL), make, lambda: made_before(["w20"])):
        with pytest.raises(hlr.InputError, match="for other weights"):
            use()


def test_half_precision_keeps_the_weights_and_an_adapter_or_another_model_does_not():
    config = tuned(marian())
    for dtype in (torch.float16, torch.bfloat16):
        hlr.enable(marian().to(dtype), config)
    for other in (lora(marian()), tiny_model("t5")):
        with pytest.raises(hlr.InputError, match="for other weights"):
            hlr.enable(other, config.bare())


def test_a_model_that_was_trained_on_drops_the_rewards_that_it_carries(tmp_path):
    hlr.enable(marian(), tuned(marian())).save_pretrained(tmp_path)
    model = hlr.enable(AutoModelForSeq2SeqLM.from_pretrained(tmp_path))
    with torch.no_grad():
        model.lm_head.weight[-1] *= 1.1
    with pytest.warns(UserWarning, match="weights have changed"):
        output = model.generate(**CALL)
    assert output.tolist() == hlr.disable(model).generate(**CALL, num_beams=3).tolist()


@pytest.mark.parametrize(("weights", "kept"), [("float32:1", True), ("bfloat16:2", True), ("float32:2", False)])
def test_tuning_again_keeps_earlier_rewards_only_for_the_very_same_weights(weights, kept):
    record = TuningRecord(3, None, weights="float32:1", sketch=(0.1, 1.0), rewards=random_rewards(marian()))
    new = with_tuning(hlr.LengthConfig(), replace(record, num_beams=5, rewards=None, weights=weights))
    for old in (hlr.LengthConfig(), hlr.LengthConfig(prefix="w5 ")):
        assert with_earlier(new, with_tuning(old, record)).all_rewards == [record.rewards] * kept


@pytest.mark.parametrize("beams", [3, 5])
def test_a_model_whose_rewards_were_left_behind_can_be_tuned_again(tmp_path, beams):
    """As is a checkpoint from training that began with a tuned model."""
    hlr.enable(marian(), tuned(marian())).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    shutil.rmtree(tmp_path / "learned_rewards")
    (text := tmp_path / "text").write_text("\n".join(tiny_texts(4)))
    files = ["--model", tmp_path, "--output", tmp_path, "--source", text, "--reference", text]
    assert main(["tune", *map(str, files), "--num-beams", str(beams), "--max-new-tokens", "3"]) == 0
    assert [tuning.sentences for tuning in hlr.LengthConfig.from_pretrained(tmp_path).tunings] == [4]


@pytest.mark.filterwarnings("ignore:.*one beam")
def test_a_tuned_config_gives_one_beam_its_rewards_unless_they_are_turned_off():
    model, config, texts = marian(), tuned(marian()), tiny_texts(6)
    alone, options = hlr.LengthConfig(rewards=config.rewards), {"num_beams": 1, "max_new_tokens": 6, "faithful": False}
    ours, expected, plain = (
        hlr.Translator(model, tiny_tokenizer(), c, **options)(texts) for c in (config, alone, None)
    )
    assert ours == expected != plain
    hlr.enable(model, config).generation_config.learned_rewards = False
    assert model.generate(**CALL, num_beams=1).tolist() == marian().generate(**CALL, num_beams=1).tolist()


@pytest.mark.filterwarnings("ignore:.*runs in Transformers")
@pytest.mark.parametrize("own", [3, 8])
def test_a_call_is_left_to_transformers_only_if_its_own_beam_has_no_rewards(own):
    records = {3: TuningRecord(3, None), 8: TuningRecord(8, None, rewards=random_rewards(marian()))}
    model = hlr.enable(marian(), with_tuning(hlr.LengthConfig(tunings=tuple(records.values())), records[own]))
    call = CALL | {"output_hidden_states": True, "return_dict_in_generate": True}
    assert model.generate(**call, num_beams=3).decoder_hidden_states
    with pytest.raises(hlr.InputError, match="learned rewards need our search"):
        model.generate(**call, num_beams=8)


def test_a_run_cannot_be_resumed_with_other_rewards():
    configs = tuned(marian()), tuned(marian(), seed=1), replace(tuned(marian()), rewards=None)
    first, other, none = (
        json.loads(json.dumps(hlr.Translator(marian(), tiny_tokenizer(), c).identity())) for c in configs
    )
    released = {name: value for name, value in none.items() if name != "rewards"}
    assert changed_since(released, none) == changed_since(first, first) == {}
    for before, now in ((first, other), (first, none), (none, first), (released, first)):
        assert list(changed_since(before, now)) == ["rewards"]
