"""Signals, pipes and full disks, with real processes."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals, limits and /dev/full")

ROOT = Path(__file__).parents[3]
FILES = "--input in --output out"
SOURCES = [f"{'!' * (number in (3, 290))}line {number}" for number in range(1, 301)]
CHUNKS = [32] * 32 + [64] * 256 + [12] * 12  # the size of each line's chunk, at 4 sentences a batch
WHOLE = [f"{source.upper()} {size}" for source, size in zip(SOURCES, CHUNKS, strict=True)]


@pytest.fixture(autouse=True)
def input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").write_text("\n".join(SOURCES))


@contextmanager
def started(arguments, *, stdin=PIPE, stdout=PIPE, **variables):
    command = [sys.executable, "-m", "tests.apps.cli.fake", "translate", "--model", "m", *arguments.split()]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    with subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=PIPE, env=env, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.kill()


def run(arguments, text=None, **options):
    with started(arguments, **options) as process:
        out, err = process.communicate(text, timeout=120)
        return process.returncode, out, err


def stopped(how):
    with started(FILES, WAIT_AT="200") as process:
        assert any("waiting" in line for line in process.stderr)
        process.send_signal(how)
        return process.wait(120), process.stderr.read()


def assert_resumes():
    assert not Path("out").exists()
    status, _, err = run(f"{FILES} --resume", WAIT_AT="1")  # a run that started again would stand still
    assert status == 0 and "copy: 2 of 300" in err and "lines 3, 290" in err and "300/300" in err
    assert Path("out").read_text().splitlines() == WHOLE
    assert sorted(os.listdir()) == ["in", "out"]


def test_a_killed_run_resumes_unless_something_changed():
    stopped(signal.SIGKILL)
    assert Path("out.partial").read_text().splitlines() == WHOLE[:160]
    Path("other").write_text("\n".join([*SOURCES[:-1], "a new last line"]))
    for change, named in [
        ("--input other", "the input"),
        ("--model n", "weights"),
        ("--word-reward 0.5", "scorer"),
        ("--max-chars 9", "--max-chars (None before, 9 now)"),
    ]:
        status, _, err = run(f"{FILES} --resume {change}")
        assert status == 2 and f"because of a change in {named}" in err and err.count("\n") == 1
    Path("other").unlink()
    assert_resumes()


def test_ctrl_c_says_how_to_go_on():
    status, err = stopped(signal.SIGINT)
    assert status == 130 and "first 160 lines" in err and "--resume" in err and "Traceback" not in err
    assert_resumes()


def test_a_full_disk_ends_the_run_and_it_resumes():
    status, _, err = run(FILES, DISK_BYTES="2000")
    assert status == 1 and err.endswith("out.partial: File too large\n")
    assert not Path("out.partial").read_text().endswith("\n")
    assert_resumes()


def test_a_full_standard_output_is_an_error_of_one_line():
    with open("/dev/full", "w") as full:
        status, _, err = run("--input in --quiet", stdout=full)
    assert (status, err) == (1, "hf-lengthreward: error: [Errno 28] No space left on device\n")


def test_a_pipe_gets_each_answer_at_once_and_may_close():
    with started("") as process:
        for word in ("a", "zwölf"):
            print(word, file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{word.upper()} 1\n"
        process.stdout.close()
        print("unheard", file=process.stdin, flush=True)
        assert process.wait(120) == 141  # with standard input still open
        assert process.stderr.read() == ""


def test_standard_input_is_read_as_utf8_in_any_locale():
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    status, out, _ = run("--chunk-lines 1 --output /dev/stdout", "\ufeffgrün\r\nweiß", **ascii_only)
    assert (status, out) == (0, "GRÜN 1\nWEISS 1\n")


@pytest.mark.parametrize(("arguments", "stream"), [("--output in", "stdin"), ("--input in", "stdout")])
def test_a_redirection_does_not_hide_that_the_output_is_the_input(arguments, stream):
    with open("in", "a+") as file:
        status, _, err = run(arguments, **{stream: file})
    assert status == 2 and "overwrite an input" in err


def test_help_and_mistakes_load_no_heavy_library():
    script = """
import sys
from hf_lengthreward.apps.cli.main import build_parser, main
build_parser().format_help()
assert main("tune --model m --source in --reference missing --output tuned".split()) == 2
assert main("translate --model m --input missing".split()) == 2
print(*{"torch", "transformers", "datasets", "matplotlib", "sacrebleu"} & set(sys.modules))
"""
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).strip() == b""
