"""A Hub that fails: for configs, models, adapters and datasets."""

import time
from itertools import cycle
from types import SimpleNamespace

import peft
import pytest
from huggingface_hub import file_download
from huggingface_hub.utils import _http

from hf_lengthreward import LengthConfig, Translator, WordRewardScorer, load_model
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.columns import Columns
from hf_lengthreward.text.readers.tables import Table
from tests.tiny import tiny_model, tiny_tokenizer

CONFIG = LengthConfig(WordRewardScorer(0.7), num_beams=3)
CAUSES = {429: "429", 500: "500", "timeout": "timed out", "drop": "dropped"}


@pytest.fixture(scope="module")
def repos(tmp_path_factory):
    top, model = tmp_path_factory.mktemp("repos"), tiny_model("bart", tie_word_embeddings=False)
    model.save_pretrained(top / "model")
    tiny_tokenizer().save_pretrained(top / "model")
    model.name_or_path = "me/model"
    lora = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["q_proj"])
    peft.get_peft_model(model, lora).save_pretrained(top / "adapter", save_embedding_layers=False)
    for name in ("model", "adapter", "config"):
        CONFIG.save_pretrained(top / name, custom_generate=False)
    return {f"me/{repo.name}": {file.name: file.read_bytes() for file in repo.iterdir()} for repo in top.iterdir()}


@pytest.fixture
def hub(hub, repos, monkeypatch):
    """The client does not wait between its tries."""
    for repo_id, files in repos.items():
        hub.add(repo_id, files)
    for module in (file_download, _http):
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None}))
    return hub


def config_of_model(repo_id):
    return Translator(*load_model(repo_id, device="cpu")).config


FILES = [
    ("me/model", "config.json"),
    ("me/model", "generation_config.json"),
    ("me/model", "tokenizer_config.json"),
    ("me/model", "tokenizer.json"),
    ("me/model", "model.safetensors"),
    ("me/adapter", "adapter_config.json"),
    ("me/adapter", "adapter_model.safetensors"),
    ("me/adapter", "length_config.json"),
]


@pytest.mark.parametrize(
    ("load", "repo_id", "name", "fault"),
    [
        *((LengthConfig.from_pretrained, "me/config", "length_config.json", fault) for fault in CAUSES),
        *((LengthConfig.from_pretrained, "me/model", "generation_config.json", fault) for fault in CAUSES),
        *((config_of_model, "me/model", "", fault) for fault in CAUSES),
        *((config_of_model, *file, fault) for file, fault in zip(FILES, cycle(CAUSES))),
    ],
)
def test_a_failure_is_one_line_with_its_cause(hub, load, repo_id, name, fault):
    hub.faults = {name: fault}
    with pytest.raises(InputError, match=rf"\Acannot load the \w+ {repo_id}: .*{CAUSES[fault]}.*\Z"):
        load(repo_id)


@pytest.mark.parametrize(
    ("load", "repo_id"),
    [(LengthConfig.from_pretrained, "me/model"), (config_of_model, "me/model"), (config_of_model, "me/adapter")],
)
def test_a_mirrors_bare_404_is_a_missing_file(hub, load, repo_id):
    hub.is_mirror = True
    assert load(repo_id) == CONFIG


def test_a_refusal_is_not_blamed_on_the_connection(hub):
    hub.faults = {"": 403}
    with pytest.raises(InputError, match="the Hub answered 403"):
        config_of_model("me/model")


@pytest.mark.parametrize("fault", [429, 500])
def test_a_dataset_is_not_called_missing_when_the_hub_fails(hub, monkeypatch, fault):
    monkeypatch.setattr("datasets.config.HF_ENDPOINT", hub.url)
    hub.faults = {"": fault}
    with pytest.raises(InputError, match=rf"cannot load the dataset me/data .*: the Hub .*{CAUSES[fault]}"):
        list(Table("me/data", Columns()).rows())


@pytest.mark.parametrize(
    ("load", "repo_id"),
    [(LengthConfig.from_pretrained, "me/config"), (config_of_model, "me/model"), (config_of_model, "me/adapter")],
)
def test_what_was_loaded_once_comes_from_the_cache(hub, load, repo_id):
    assert load(repo_id) == CONFIG
    hub.faults = {"": 500}
    assert load(repo_id) == CONFIG
