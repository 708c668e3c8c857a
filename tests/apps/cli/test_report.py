import json
from pathlib import Path

import pytest

from tests.tiny import tiny_texts
from tests.tiny_rewards import domain_pairs
from tests.tuning.made_up import random_replay, save

DATA = "--source dev.src --reference dev.ref"


@pytest.fixture(autouse=True)
def files(cli, monkeypatch):
    monkeypatch.setattr(
        "hf_lengthreward.tuning.report.figures.installed_metric", lambda name: None
    )  # WordNet loads slowly
    Path("dev.src").write_text("\n".join([*tiny_texts(3), "", "w4"]))
    Path("dev.ref").write_text("\n".join(tiny_texts(5, seed=1)))


def figures(folder):
    return json.loads(Path(folder, "report.json").read_text())


def test_a_report_on_a_catalogue_shows_and_saves_the_learned_rewards(cli, model_folder):
    sources, references = domain_pairs(100)
    Path("app.po").write_text("".join(map('msgid "{}"\nmsgstr "{}"\n\n'.format, sources, references)))
    options = "--source app.po --source-lang en --target-lang en --max-new-tokens 10 --num-beams 2 --output first"
    assert cli("report --model", model_folder, options).status == 0
    assert "More often: w10" in Path("first/report.html").read_text()
    assert cli("report --output second --candidate-file first/candidates/beam-2.jsonl").status == 0
    assert figures("second")["beams"][0]["learned"] == figures("first")["beams"][0]["learned"]
    run = cli("translate --config second/config --max-new-tokens 10 --input dev.src --model", model_folder)
    assert run.status == 0 and list(Path("second/config/learned_rewards").iterdir())


def test_a_report_from_its_kept_decodes_has_the_same_scores(cli, model_folder):
    run = cli("report --model", model_folder, DATA, "--num-beams 3 2 --output first")
    first = figures("first")
    assert run.status == 0 and first["recommendation"]["code"] in run.out and "report.html" in run.err
    assert ([beam["num_beams"] for beam in first["beams"]], first["sentences"], first["skipped"]) == ([2, 3], 4, 1)
    assert first["example"]["running"] and first["beams"][0]["decode_seconds"] > 0

    assert cli("report --output second --candidate-file first/candidates/beam-3.jsonl").status == 0
    (beam,) = figures("second")["beams"]
    assert (beam["systems"], beam["decode_seconds"]) == (first["beams"][1]["systems"], None)

    changed = cli("report --model", model_folder, DATA, "--num-beams 2 --output first --prefix w7")
    assert changed.status == 2 and "prefix" in changed.err and "--restart" in changed.err
    assert figures("first") == first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{DATA} --output out", "either --model"),
        (f"--model absent {DATA} --output dev.src", "must be a folder"),
        (f"--model absent {DATA} --output out --num-beams 1 4", "at least 2"),
        (f"--model absent {DATA} --output out --beam-style competing", "competing"),
        (f"--model absent {DATA} --output out --max-pairs 1", "at least two sentences"),
        ("--model absent --source dev.src --output out", "--reference"),
        ("--candidate-file dev.src --output out", "not a candidate file"),
        ("--candidate-file kept.jsonl --output out --num-beams 8", "--num-beams needs --model"),
        ("--candidate-file kept.jsonl kept.jsonl --output out", "one decode for each beam"),
    ],
)
def test_mistakes_get_one_line_before_any_model_loads(cli, arguments, message):
    save(random_replay(0, 3), "kept.jsonl")
    run = cli("report", arguments)
    assert (run.status, run.err.count("\n")) == (2, 1) and message in run.err
    assert not Path("out").exists()


def test_a_missing_plotting_library_is_named_before_any_decoding(cli, monkeypatch):
    monkeypatch.setattr(
        "hf_lengthreward.apps.cli.report.find_spec", lambda name: None if name == "matplotlib" else name
    )
    run = cli("report --model absent --output out", DATA)
    assert run.status == 2 and "pip install matplotlib" in run.err
