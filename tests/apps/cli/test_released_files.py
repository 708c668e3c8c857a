"""What earlier releases wrote for t5-small, on model-written sentences. It must open, and resume."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import hf_lengthreward as hlr

pytestmark = pytest.mark.download

MODEL = "--model google-t5/t5-small --quiet"
TRANSLATE = f"translate {MODEL} --config config --input source.en --chunk-lines 2 --output unfinished.de --resume"


@pytest.fixture(autouse=True)
def released(cli, tmp_path):
    shutil.copytree(Path(__file__).with_name("stored") / "t5_small_v1", tmp_path, dirs_exist_ok=True)


def test_an_unfinished_translation_resumes_unless_a_newer_option_is_given(cli):
    refused = cli(TRANSLATE, "--fast")
    assert (refused.status, "fast (False before, True now)" in refused.err) == (2, True)
    assert cli(TRANSLATE).status == 0
    assert Path("unfinished.de").read_bytes() == Path("whole.de").read_bytes()


def test_an_unfinished_decode_resumes_and_tunes_to_the_released_reward(cli):
    lines = Path("candidates.jsonl").read_bytes().splitlines(keepends=True)
    assert len(lines) > 2
    Path("candidates.jsonl").write_bytes(b"".join(lines[:2]))
    tune = f"tune {MODEL} --source source.en --reference reference.de --patience 1.5 --candidate-file candidates.jsonl"
    task = "--resume --json --prefix", Path("translate English to German: ")
    assert "beam_margin" in cli(tune, *task, "--beam-margin 2").err
    released = json.loads(Path("config/length_config.json").read_text())["scorer"]["reward"]
    assert json.loads(cli(tune, *task).out)["word_reward"] == pytest.approx(released, abs=1e-3)


def test_a_saved_custom_generate_applies_its_config(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    model, tokenizer = hlr.load_model("google-t5/t5-small")
    config = hlr.LengthConfig.from_pretrained("config")
    sources = [config.prefix + line for line in Path("source.en").read_text().splitlines()]
    batch = tokenizer(sources, padding=True, return_tensors="pt").to(model.device)
    output = model.generate(**batch, custom_generate="config", trust_remote_code=True)
    assert tokenizer.batch_decode(output, skip_special_tokens=True) == Path("whole.de").read_text("utf-8").splitlines()
    assert torch.equal(output, hlr.enable(model, config).generate(**batch))


JOURNALS = {"film.srt": 1, "shop.pot": 6, "app.json": 11, "ui.csv": 1}  # with the texts that each has still to ask for


@pytest.mark.parametrize("name", JOURNALS)
def test_a_documents_journal_of_version_1_resumes_with_its_config_of_version_2(cli, tmp_path, monkeypatch, name):
    """A plural is asked for again, with a number in it. So is a text whose apostrophe is now read as one."""
    shutil.copytree(Path(__file__).with_name("stored") / "t5_small_v2", tmp_path, dirs_exist_ok=True)
    stored, asked, real = Path(f"ro.{name}.partial").read_text().splitlines(), [], hlr.Translator.translate
    monkeypatch.setattr(hlr.Translator, "translate", lambda self, t, **k: asked.extend(t) or real(self, t, **k))
    options = f"--input {name} --output ro.{name} --chunk-lines 3 --resume" + " --format csv" * name.endswith("csv")
    run = cli(f"translate {MODEL} --config config {options}")
    assert (run.status, "made again" in run.err, len(asked)) == (0, False, JOURNALS[name])
    if name != "shop.pot":
        assert json.loads(stored[0])["text"].split()[-1] in Path(f"ro.{name}").read_text(encoding="utf-8")
    assert not list(Path().glob(f"ro.{name}.*"))


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The texts that reach the model, in a folder with what release a625790 stored."""
    shutil.copytree(Path(__file__).with_name("stored") / "t5_small_v3", tmp_path, dirs_exist_ok=True)
    texts, real = [], hlr.Translator.translate
    monkeypatch.setattr(hlr.Translator, "translate", lambda self, t, **k: texts.extend(t) or real(self, t, **k))
    return texts


GERMAN = "--prefix", Path("translate English to German: ")


def test_a_journal_of_version_2_resumes(cli, asked):
    run = cli(f"translate {MODEL} --input app.json --output unfinished.json --chunk-lines 3 --resume", *GERMAN)
    assert (run.status, asked[0], "Open the window." in asked) == (0, "The house is old.", False)
    assert Path("unfinished.json").read_bytes() == Path("de.json").read_bytes()


def test_unfinished_lines_resume_with_the_command_that_began_them(cli, asked):
    run = cli(f"translate {MODEL} --input lines.en --output unfinished.de --chunk-lines 2 --resume", *GERMAN)
    assert (run.status, asked) == (0, Path("lines.en").read_text().splitlines()[2:])
    assert Path("unfinished.de").read_bytes() == Path("whole.de").read_bytes()


@pytest.mark.parametrize(
    ("source", "output", "old", "translation"),
    [
        ("app.json", "de.json", "The house is old.", "Das Haus ist alt."),
        ("en.yml", "de.yml", "Show the help.", "Hilfe"),
    ],
)
def test_a_record_of_sources_of_version_1_tells_which_source_changed(cli, asked, source, output, old, translation):
    command, before = f"translate {MODEL} --input {source} --output {output} --update", Path(output).read_bytes()
    Path(source).write_text(Path(source).read_text().replace(old, "The car is red."))
    assert (cli(command, *GERMAN).status, asked) == (0, ["The car is red."])
    lines = zip(before.decode().splitlines(), Path(output).read_text("utf-8").splitlines(), strict=True)
    ((was, now),) = [pair for pair in lines if pair[0] != pair[1]]
    assert translation in was and "Das Auto ist rot." in now
