import json
import os

import pytest
import torch
from huggingface_hub import ModelCard
from huggingface_hub.errors import HfHubHTTPError
from transformers import AutoModelForSeq2SeqLM, GenerationConfig

from hf_lengthreward import InputError, LengthConfig
from hf_lengthreward.core.config.loading import CONFIG_NAME
from tests.tiny import tiny_batch, tiny_model

from .server import TOKEN

OWN_FILES = {CONFIG_NAME, "README.md", "custom_generate/generate.py"}
OTHER = LengthConfig().with_options(word_reward=0.125)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_of_its_own_gets_the_config_a_card_and_the_module(config, tmp_path):
    config.save_pretrained(tmp_path / "new" / "tuned")
    assert set(contents(tmp_path / "new" / "tuned")) == OWN_FILES
    assert LengthConfig.from_pretrained(tmp_path / "new" / "tuned") == config
    config.save_pretrained(tmp_path / "bare", custom_generate=False)
    assert set(contents(tmp_path / "bare")) == {CONFIG_NAME, "README.md"}


def test_saving_again_leaves_nothing_of_the_old_config_and_says_which_tunings_went(config, tmp_path, caplog):
    config.save_pretrained(tmp_path)
    OTHER.save_pretrained(tmp_path, custom_generate=False)
    assert all(b"0.125" in text and b"0.625" not in text for text in contents(tmp_path).values())
    assert "beam sizes [4, 64]" in caplog.text


def test_beside_a_model_only_our_key_is_added_and_plain_generation_is_unchanged(config, tmp_path):
    model = tiny_model("t5")
    model.generation_config.update(num_beams=3, max_length=12, length_penalty=0.5, _from_model_config=True)
    model.save_pretrained(tmp_path)
    (tmp_path / "README.md").write_text("# My model\n")
    before = contents(tmp_path)
    expected = AutoModelForSeq2SeqLM.from_pretrained(tmp_path).generate(**tiny_batch())
    config.save_pretrained(tmp_path)
    after = contents(tmp_path)
    old, new = (json.loads(files.pop("generation_config.json")) for files in (before, after))
    assert after == before
    assert new == old | {"_from_model_config": False, "hf_lengthreward": config.to_dict()}
    loaded = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert torch.equal(loaded.generate(**tiny_batch()), expected)
    loaded.save_pretrained(tmp_path / "copy")
    assert LengthConfig.from_pretrained(tmp_path / "copy") == config


def test_an_older_model_keeps_the_generation_settings_of_its_config_json(config, tmp_path):
    tiny_model("bart").save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").unlink()
    old = json.loads((tmp_path / "config.json").read_text()) | {"num_beams": 5, "no_repeat_ngram_size": 2}
    (tmp_path / "config.json").write_text(json.dumps(old))
    config.save_pretrained(tmp_path)
    saved = GenerationConfig.from_pretrained(tmp_path)
    assert (saved.num_beams, saved.no_repeat_ngram_size, saved.eos_token_id) == (5, 2, old["eos_token_id"])
    assert saved.hf_lengthreward == config.to_dict()


def test_an_adapter_gets_only_the_config_file(config, tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    config.save_pretrained(tmp_path)
    assert set(contents(tmp_path)) == {"adapter_config.json", CONFIG_NAME}


def test_a_folder_with_both_forms_never_holds_two_configs(config, tmp_path):
    config.save_pretrained(tmp_path)
    GenerationConfig().save_pretrained(tmp_path)
    assert LengthConfig.from_pretrained(tmp_path) == config
    OTHER.save_pretrained(tmp_path)
    assert LengthConfig.from_pretrained(tmp_path / CONFIG_NAME) == OTHER
    assert LengthConfig.from_pretrained(tmp_path / "generation_config.json") == OTHER


def test_saving_in_a_cached_snapshot_leaves_the_shared_blob_alone(config, tmp_path):
    (tmp_path / "blob").write_text("{}")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "generation_config.json").symlink_to(tmp_path / "blob")
    config.save_pretrained(tmp_path / "snapshot")
    assert (tmp_path / "blob").read_text() == "{}"
    assert LengthConfig.from_pretrained(tmp_path / "snapshot") == config


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("generation_config.json", {}, "not valid JSON"),
        ("custom_generate/generate.py", {"custom_generate": True}, "of its own"),
        ("notes.txt", {"private": True}, "need push_to_hub=True: private"),
    ],
)
def test_a_refusal_writes_nothing(config, tmp_path, name, options, cause):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"{mine")
    with pytest.raises(InputError, match=cause):
        config.save_pretrained(tmp_path, **options)
    assert contents(tmp_path) == {name: b"{mine"}


def test_a_failed_write_leaves_the_old_config_whole(config, tmp_path, monkeypatch):
    config.save_pretrained(tmp_path)
    before = contents(tmp_path)

    def full_disk(*args):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises((OSError, InputError), match="No space"):
        OTHER.save_pretrained(tmp_path)
    assert contents(tmp_path) == before


def test_a_push_makes_a_private_repo_in_one_commit(config, hub):
    commit = config.push_to_hub("tuned", private=True, token=TOKEN, commit_message="Tune", tags=["news"])
    repo = hub.repos["me/tuned"]
    assert (repo.private, repo.messages, commit.oid) == (True, ["Tune"], repo.sha("main"))
    assert set(repo.files()) == OWN_FILES
    card = ModelCard(repo.files()["README.md"].decode())
    assert "news" in card.data.tags
    assert 'hlr.enable(model, "me/tuned")' in card.text
    assert LengthConfig.from_pretrained("me/tuned", token=TOKEN) == config


def test_a_pull_request_to_a_model_changes_only_our_key(config, hub):
    files = {"generation_config.json": b'{"num_beams": 6}', "README.md": b"# Theirs", "model.safetensors": b"0"}
    repo = hub.add("them/model", files)
    commit = config.push_to_hub("them/model", create_pr=True, token=TOKEN)
    assert repo.files() == files
    proposed = dict(repo.files(commit.pr_revision))
    assert json.loads(proposed.pop("generation_config.json"))["num_beams"] == 6
    assert proposed == {"README.md": b"# Theirs", "model.safetensors": b"0"}
    assert LengthConfig.from_pretrained("them/model", revision=commit.pr_revision) == config


def test_save_pretrained_can_push_to_a_new_branch(config, hub, tmp_path):
    config.save_pretrained(tmp_path / "tuned", push_to_hub=True, revision="beam-4", token=TOKEN)
    assert hub.repos["me/tuned"].files() == {}
    assert LengthConfig.from_pretrained("me/tuned", revision="beam-4") == config


def test_a_push_does_not_undo_an_edit_made_meanwhile(config, hub):
    repo = hub.add("me/model", {"generation_config.json": b"{}"})
    edit = {"generation_config.json": b'{"max_length": 9}'}
    hub.before_commit = lambda: repo.commit("main", edit)
    with pytest.raises(HfHubHTTPError, match="412"):
        config.push_to_hub("me/model", token=TOKEN)
    assert repo.files() == edit
