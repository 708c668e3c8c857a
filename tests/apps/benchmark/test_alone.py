"""What must work on a machine that has only torch, Transformers and NumPy."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

ROOT = Path(__file__).parents[3]


def alone(*arguments):
    command = [sys.executable, "-m", "tests.alone", *map(str, arguments)]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # the plugins are hidden, but not their entry points
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_command_runs(tmp_path):
    model = tiny_model("t5")
    model.generation_config.max_length = 3
    model.save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    (tmp_path / "texts").write_text("\n".join(tiny_texts(20)))
    out = alone("hf_lengthreward", "benchmark", "--model", tmp_path, "--input", tmp_path / "texts")
    assert "at beam 4: ours 8 of 8\n" in out
    assert re.search(r"^ +32 +4 +Transformers +[\d.]+ +[\d.]+ \(", out, re.MULTILINE)


def test_the_tests_for_a_gpu_are_collected():
    assert "test_drop_in.py::" in alone("pytest", "-m", "gpu", "--collect-only", "-q", "-p", "no:cacheprovider")
