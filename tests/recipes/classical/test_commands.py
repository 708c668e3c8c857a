import math
import subprocess
import sys
from pathlib import Path

import pytest

from hf_lengthreward.optbeam import Result, solve
from recipes.classical import __main__ as command
from recipes.classical import compare, joshua, summary
from recipes.classical.__main__ import main
from recipes.classical.language_model import LanguageModel
from recipes.classical.options import EXAMPLES
from recipes.classical.runs import read_runs

RUNS = Path(__file__).with_name("runs-v1.jsonl")


@pytest.mark.parametrize("model", ["phrase", "syntax"])
def test_the_example_reorders_the_verb_and_passes_a_name_through(capsys, model):
    assert main([model]) == 0
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert [rows[0][0], rows[2][0]] == ["we must take this criticism seriously", "we take Mozart seriously"]
    assert all(score == bound and status == "certified" for _, score, bound, status in rows)


def test_empty_lines_stay_and_no_jumps_mean_the_source_order(tmp_path, capsys):
    (tmp_path / "input").write_bytes("\ufeff\r\nwir müssen\u00a0diese frage verstehen\r\n".encode())
    assert main(["phrase", "--input", str(tmp_path / "input"), "--distortion-limit", "0"]) == 0
    assert capsys.readouterr().out.startswith("\nwe must this question understand\t")


@pytest.mark.parametrize("model", ["phrase", "syntax"])
def test_with_no_time_the_translation_keeps_the_source_order_and_is_uncertified(capsys, monkeypatch, model):
    gave_up = Result(None, -math.inf, 0.0, False, ())
    monkeypatch.setattr(command, "solve", lambda *args, **kw: gave_up if "time_limit" in kw else solve(*args, **kw))
    assert main([model]) == 0
    text, _, _, status = capsys.readouterr().out.splitlines()[1].split("\t")
    assert (text, status) == ("we must this question understand", "uncertified")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["phrase", "--table", "t"], "missing --lm, --input"),
        (["phrase", "--input", "nowhere"], "cannot read nowhere"),
        (["phrase", "--distortion-limit", "-1"], "distortion_limit"),
        (["syntax", "--order", "0"], "--order"),
        (["syntax", "--time-limit", "nan"], "--time-limit"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_a_comparison_resumes_and_refuses_to_mix_models(tmp_path, capsys):
    output = tmp_path / "runs.jsonl"
    arguments = ["phrase", "--output", str(output), "--time-limit", "600", "--max-words", "5", "--methods", "optbeam"]
    assert compare.main(arguments) == 0
    # The integer program forks, which is not safe in a process where other tests have started threads.
    subprocess.run([sys.executable, "-m", compare.__name__, *arguments, "ilp"], check=True, cwd=EXAMPLES.parents[2])
    runs = read_runs(output)
    assert [(run.line, run.method) for run in runs] == [(2, "optbeam"), (3, "optbeam"), (2, "ilp"), (3, "ilp")]
    assert [run.score for run in runs[:2]] == pytest.approx([run.score for run in runs[2:]])
    assert compare.main([*arguments, "--word-reward", "1"]) == 2
    assert "another model" in capsys.readouterr().err


def test_the_summary_holds_every_method_to_the_same_limit(tmp_path, capsys):
    assert summary.main([str(RUNS), "--plot", str(tmp_path / "plot.svg")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[2:6] == [
        "| 1-10 | 1 | optbeam | 0.100 | 100% | 100% | 100% |",
        "| 1-10 | 1 | ilp | 1.900 | 100% | 100% | 100% |",
        "| 11-20 | 1 | optbeam | over 5 | 100% | 0% | 100% |",
        "| 11-20 | 1 | ilp | over 5 | 0% | 0% | 0% |",
    ]
    assert "at least 9.7 times its speed, or 5.2 times" in lines[-2]
    assert "upper bound" in (tmp_path / "plot.svg").read_text(encoding="utf-8")


def test_the_summary_fails_on_a_false_certificate(tmp_path, capsys):
    (tmp_path / "runs").write_text(RUNS.read_text().replace('1.9, "score": -2.0', '1.9, "score": -1.9'))
    assert summary.main([str(tmp_path / "runs")]) == 1
    assert "[(1, 'optbeam')]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("[-7.0, -6.0, 4", "[-9.0, -8.0, 4", 1, "[(2, 'optbeam')]"),
        ('-7.0, "certified": true', '-7.0, "certified": false', 0, "No method certified 1 sentence"),
        ('4.99, "score": -Infinity', '5.2, "score": -7.0', 0, "| ilp | over 5 | 100% | 0% | 100% |"),
        ('"score": -Infinity', '"score": null', 2, "line 4"),
        ('"{}", "line": 2', '"other", "line": 2', 2, "more than one model"),
    ],
)
def test_the_summary_reports_unusual_runs(tmp_path, capsys, old, new, status, message):
    (tmp_path / "runs").write_text(RUNS.read_text().replace(old, new))
    assert summary.main([str(tmp_path / "runs")]) == status
    assert message in "".join(capsys.readouterr())


@pytest.mark.parametrize(("error", "status"), [(0, 0), (0.1, 1), (-0.1, 1)])
def test_the_joshua_check_accepts_only_scores_that_a_derivation_has(tmp_path, capsys, error, status):
    (tmp_path / "input").write_text("diese frage\n")
    model = LanguageModel(EXAMPLES / "english.arpa")
    one_span = -0.3 - 0.1 - 0.1 + 4 * 0.434294 + model.score(["this", "question"])
    (tmp_path / "nbest").write_text(f'"{one_span - 0.1 + error / 2:.3f} this question"\n')  # glued from two spans
    arguments = ["--input", str(tmp_path / "input"), "--nbest", str(tmp_path / "nbest"), "--solve-up-to", "2"]
    assert joshua.main(arguments) == status
    assert f"0 match the best derivation of their words, and {1 - status} only" in capsys.readouterr().out
