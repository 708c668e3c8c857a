import errno
import json
import shutil
from pathlib import Path

import pytest

import hf_lengthreward as hlr
from hf_lengthreward import load_model
from hf_lengthreward.apps.cli import options as inputs
from hf_lengthreward.apps.cli import tune as command
from hf_lengthreward.text.readers.lines import read_lines
from hf_lengthreward.tuning import methods
from tests.tiny import tiny_texts
from tests.tuning.made_up import candidate, replay_of, save, words

SOURCES, REFERENCES = tiny_texts(12), tiny_texts(12, seed=1, shortest=6, longest=14)
FILES = "--source en --reference de"


@pytest.fixture
def tune(cli, model_folder):
    Path("en").write_text("\n".join(SOURCES))
    Path("de").write_text("\n".join(REFERENCES))
    return lambda options: cli("tune --model", model_folder, options)


def test_every_method_has_its_flag():
    assert list(command.METHODS) == list(methods.METHODS)


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        (f"{FILES} --num-beams 5", {"num_beams": 5}),
        (f"{FILES} --method gnmt --search-ratio 1 --prefix w7", {"method": "gnmt", "search_ratio": 1, "prefix": "w7"}),
        ("--source en --length-ratio 1.5 --initial-reward 1", {"length_ratio": 1.5, "initial_reward": 1}),
    ],
)
def test_the_command_gives_and_saves_what_the_function_returns(tune, model_folder, flags, keywords):
    references = REFERENCES if "--reference" in flags else None
    expected = hlr.tune(*load_model(model_folder), SOURCES, references, **keywords)
    printed = json.loads(tune(f"{flags} --json --output new/tuned").out)
    assert printed == json.loads(json.dumps(expected.to_dict()))
    assert {"word_reward", "converged", "decodes"} <= set(printed)
    assert hlr.LengthConfig.from_pretrained("new/tuned") == expected.recommended


@pytest.mark.parametrize("flag", ["", "--keep-reward"])
def test_a_loss_is_saved_only_on_request_and_the_next_command_follows_the_verdict(cli, flag):
    found = [candidate(words(9), -1), candidate("x " * 10, -2)]
    save(replay_of([found] * 20, [words(10)] * 20), "c")
    verdict, next_step, *_ = cli("tune --candidate-file c --output tuned", flag).out.splitlines()
    assert "word reward" in verdict
    assert next_step == "Next: hf-lengthreward translate --model some/model --config tuned --input FILE"
    assert hlr.LengthConfig.from_pretrained("tuned").corrects == bool(flag)


def test_a_table_gives_the_same_and_blank_pairs_are_counted(tune):
    rows = ["source\ttarget", "w5\t", *map("\t".join, zip(SOURCES, REFERENCES, strict=True)), "\tw6", "w7\tw8"]
    Path("pairs.tsv").write_text("\n".join(rows))
    clean, table = (json.loads(tune(f"{data} --json").out) for data in (FILES, "--dataset pairs.tsv --max-pairs 14"))
    assert (table["skipped"], table["sentences"]) == (2, 12)
    assert (table["word_reward"], table["scores"]) == (clean["word_reward"], clean["scores"])


def test_a_kept_decode_resumes_and_needs_no_model(cli, tune):
    first = json.loads(tune(f"{FILES} --candidate-file c --json").out)
    whole = Path("c").read_bytes()
    assert "--resume" in tune(f"{FILES} --candidate-file c").err
    Path("c").write_bytes(whole[:-40])
    assert "--resume" in cli("tune --candidate-file c").err
    assert "num_beams" in tune(f"{FILES} --candidate-file c --resume --num-beams 3").err
    assert tune(f"{FILES} --candidate-file c --resume").status == 0
    assert Path("c").read_bytes() == whole
    assert tune(f"{FILES} --candidate-file c --resume --batch-size 1").status == 0
    assert json.loads(cli("tune --candidate-file c --json").out)["config"] == first["config"]


def test_a_fast_decode_is_not_resumed_with_int8_switched_off(tune):
    assert tune(f"{FILES} --candidate-file c --fast").status == 0
    assert "began: --no-int8" in tune(f"{FILES} --candidate-file c --fast --no-int8 --resume").err


def test_a_folder_collects_beams_and_prefixes(tune):
    def beams():
        return [tuning.num_beams for tuning in hlr.LengthConfig.from_pretrained("tuned").tunings]

    for beam in (5, 2):
        tune(f"{FILES} --output tuned --num-beams {beam}")
    assert beams() == [2, 5]
    assert "not tuned" not in tune(f"{FILES} --config tuned --num-beams 7").err
    first = hlr.LengthConfig.from_pretrained("tuned")
    assert "replaced" not in tune(f"{FILES} --output tuned --num-beams 3 --prefix w5").err
    assert beams() == [3] and hlr.LengthConfig.from_pretrained("tuned").others == (first,)


def test_a_config_saved_beside_the_model_is_used_unasked(cli, tune, model_folder):
    shutil.copytree(model_folder, "tiny")
    plain = cli("translate --model tiny --input en").out
    for folder in ("tuned", "tiny"):
        assert tune(f"{FILES} --keep-reward --output {folder}").status == 0
    tuned = cli("translate --input en --config tuned --model", model_folder).out
    assert cli("translate --model tiny --input en").out == tuned != plain


def test_the_reward_is_printed_before_saving_fails(tune, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device", "tuned")

    monkeypatch.setattr(hlr.LengthConfig, "save_pretrained", full)
    run = tune(f"{FILES} --output tuned")
    assert run.status == 1 and "word reward" in run.out and run.err.endswith("tuned: No space left on device\n")


def test_the_config_is_pushed_on_request(tune, monkeypatch):
    pushed = []
    monkeypatch.setattr("huggingface_hub.get_token", lambda: "made up")
    monkeypatch.setattr(hlr.LengthConfig, "push_to_hub", lambda *args, **options: pushed.append((*args, options)))
    assert tune(f"{FILES} --output tuned --push-to-hub me/tuned --private").status == 0
    assert pushed == [(hlr.LengthConfig.from_pretrained("tuned"), "me/tuned", {"private": True})]


def test_the_sample_has_sixty_distinct_pairs():
    english, german = (read_lines(inputs.SAMPLE / name) for name in ("sample.en", "sample.de"))
    assert len(set(english)) == len(set(german)) == len(english) == len(german) == 60


@pytest.mark.download
def test_t5_is_tuned_on_the_sample_and_translates_with_the_config(cli):
    prefix = Path("translate English to German: ")  # not a string, so it stays one argument
    run = cli("tune --model google-t5/t5-small --sample --max-pairs 6 --output tuned --json --prefix", prefix)
    assert json.loads(run.out)["scores"]["tuned"]["bleu"] > 20
    Path("in").write_text("The house is small.\n")
    assert cli("translate --model google-t5/t5-small --config tuned --input in").out == "Das Haus ist klein.\n"
