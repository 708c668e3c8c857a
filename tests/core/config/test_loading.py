import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants

from hf_lengthreward import InputError, LengthConfig
from hf_lengthreward.core.config.loading import CONFIG_NAME, MAX_BYTES

from .server import TOKEN

SAMPLE = Path(__file__).with_name("length_config_v1.json")
TEXT = SAMPLE.read_text(encoding="utf-8")
OTHER = LengthConfig(num_beams=7)


def stored(config):
    return json.dumps(config.to_dict()).encode()


def test_format_version_1_still_loads(config):
    assert LengthConfig.from_pretrained(SAMPLE) == config


def test_format_version_2_loads_with_both_of_its_settings():
    config = LengthConfig.from_pretrained(SAMPLE.with_name("length_config_v2.json"))
    (tuning,) = config.tunings
    assert (config.split_sentences, config.word_reward, tuning.verdict[:11]) == (True, 0.2, "Ship beam 4")
    assert config.without_splitting().scorer == tuning.tuned_scorer != config.scorer


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_config_loads_however_an_editor_saved_it(config, tmp_path, encoding, newline):
    (tmp_path / CONFIG_NAME).write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert LengthConfig.from_pretrained(tmp_path) == config


DAMAGED = {
    "is empty": b" \n",
    "not valid JSON.*line": TEXT[:200].encode(),
    "save it as UTF-8": TEXT.encode("cp1252"),
    "must hold a JSON object": b"[]",
    "no format_version": b"{}",
    "format version 4.*upgrade": TEXT.replace('"format_version": 1', '"format_version": 4, "new": 1').encode(),
    "unknown keys.*beams": TEXT.replace('"patience"', '"beams"').encode(),
    "'num_beams' appears 2 times": TEXT.replace('"patience": 1.0', '"num_beams": 8').encode(),
    "reward must be a finite number, not nan": TEXT.replace("0.625", "NaN").encode(),
    "must be within": TEXT.replace("0.625", "9" * 400).encode(),
    "prefix must be str": TEXT.replace('"übersetze: "', str([1] * 10_000)).encode(),
    "nested too deeply": b"[" * 1_000_000,
    "too large for a config": b" " * MAX_BYTES + TEXT.encode(),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_config_gets_one_short_line_with_the_file_and_the_cause(tmp_path, cause):
    (tmp_path / CONFIG_NAME).write_bytes(DAMAGED[cause])
    with pytest.raises(InputError, match=f"{CONFIG_NAME}.*{cause}") as caught:
        LengthConfig.from_pretrained(tmp_path)
    assert "\n" not in str(caught.value)
    assert len(str(caught.value)) < 700


def test_no_wrong_value_raises_anything_but_input_error(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(400):
        damaged = node = json.loads(TEXT)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.3:
                break
            node = node[key]
        node[key] = rng.choice([None, True, -1, 1e308, 10**400, "", "x", [], [[]], {}, {"name": []}, {"a": {"b": "c"}}])
        (tmp_path / CONFIG_NAME).write_text(json.dumps(damaged))
        try:
            loaded = LengthConfig.from_pretrained(tmp_path)
        except InputError:
            refused += 1
        else:
            assert LengthConfig.from_dict(loaded.to_dict()) == loaded
    assert refused > 200


def test_a_missing_config_is_an_os_error_as_in_transformers(tmp_path):
    with pytest.raises(OSError, match=f"has no {CONFIG_NAME}"):
        LengthConfig.from_pretrained(tmp_path)
    with pytest.raises(InputError, match="no such file or folder"):
        LengthConfig.from_pretrained(tmp_path / "typo")


def test_a_subfolder_or_a_generation_config_can_be_named(config, tmp_path):
    (tmp_path / "de").mkdir()
    file = tmp_path / "de" / "generation_config.json"
    file.write_text(json.dumps({"num_beams": 2, "hf_lengthreward": config.to_dict()}))
    assert LengthConfig.from_pretrained(tmp_path, subfolder="de") == config
    assert LengthConfig.from_pretrained(file) == config


def test_loading_imports_no_torch_and_runs_no_code_from_the_folder(config, tmp_path):
    config.save_pretrained(tmp_path)
    (tmp_path / "custom_generate" / "generate.py").write_text("raise SystemExit(3)")
    code = (
        "import sys, hf_lengthreward as hlr;"
        "print(hlr.LengthConfig.from_pretrained(sys.argv[1]).word_reward, {'torch', 'transformers'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout == "0.625 set()\n"


def test_revision_and_subfolder_choose_the_file_on_the_hub(config, hub):
    repo = hub.add("me/tuned", {CONFIG_NAME: stored(OTHER), f"de/{CONFIG_NAME}": stored(config)})
    sha = repo.commit("v2", {CONFIG_NAME: stored(config)})
    assert LengthConfig.from_pretrained("me/tuned") == OTHER
    assert LengthConfig.from_pretrained("me/tuned", subfolder="de") == config
    assert LengthConfig.from_pretrained("me/tuned", revision="v2") == config
    assert LengthConfig.from_pretrained("me/tuned", revision=sha) == config
    with pytest.raises(InputError, match="no revision 'v3'"):
        LengthConfig.from_pretrained("me/tuned", revision="v3")
    with pytest.raises(InputError, match="me/tuned/fr has no"):
        LengthConfig.from_pretrained("me/tuned", subfolder="fr")


def test_a_private_repo_needs_its_token(config, hub):
    hub.add("me/secret", {CONFIG_NAME: stored(config)}, private=True)
    with pytest.raises(InputError, match="pass a token"):
        LengthConfig.from_pretrained("me/secret")
    assert LengthConfig.from_pretrained("me/secret", token=TOKEN) == config


def test_offline_a_cached_config_loads_without_a_request(config, hub, monkeypatch, tmp_path):
    hub.add("me/tuned", {CONFIG_NAME: stored(config)})
    LengthConfig.from_pretrained("me/tuned")
    hub.requests.clear()
    assert LengthConfig.from_pretrained("me/tuned", local_files_only=True) == config
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert LengthConfig.from_pretrained("me/tuned") == config
    with pytest.raises(InputError, match="not in the cache"):
        LengthConfig.from_pretrained("me/tuned", cache_dir=tmp_path / "empty")
    assert hub.requests == []
