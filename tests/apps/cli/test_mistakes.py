import json
import os
import re
from pathlib import Path

import pytest

from hf_lengthreward.apps.cli import resources
from hf_lengthreward.apps.cli.main import COMMANDS, build_parser

TUNE = "tune --model m --source en --reference de"
TRANSLATE = "translate --model m --input en"
MISTAKES = {
    "tune --model m --source en --reference short": "en has 3 and short has 2",
    "tune --model m --source empty --reference de": "empty is empty",
    "tune --model m --source en": "needs --reference",
    "tune --model m": "--sample",
    "tune --source en --reference de": "give --model",
    "tune --model m --dataset t.csv --source-column fr": "no column 'fr'; its columns are 'en', 'de'",
    "tune --model m --dataset header.csv": "header.csv is empty",
    "tune --model m --dataset blank.csv": "every pair has a blank side",
    "tune --model m --dataset missing.csv": "No such file",
    "tune --model m --dataset t.csv --split test": "no configs or splits",
    "tune --model m --dataset t.csv --reference de": "--reference goes with --source",
    "tune --model m --source - --reference -": "standard input can be read only once",
    "tune --candidate-file de": "not a candidate file",
    "tune --candidate-file c --num-beams 8": "--num-beams needs --model",
    f"{TUNE} --output en": "must be a folder",
    f"{TUNE} --output en/tuned": "Not a directory",
    f"{TUNE} --output newer": "upgrade",
    f"{TUNE} --candidate-file de": "overwrite an input",
    f"{TUNE} --candidate-file short": "not a candidate file",
    f"{TUNE} --resume": "--resume needs --candidate-file",
    f"{TUNE} --num-beams 1": "2 or more beams",
    f"{TUNE} --method best": "invalid choice",
    f"{TUNE} --method bleu --length-ratio 1.1": "--length-ratio is for the perceptron",
    f"{TUNE} --split test": "--split needs --dataset",
    f"{TUNE} --private": "--private needs --push-to-hub",
    f"{TUNE} --push-to-hub a/b/c": "--push-to-hub",
    "translate --model m --input missing": "missing: No such file",
    "translate --model m --input empty --output out": "empty is empty",
    "translate --model m --input latin --output out": "latin, line 2: not valid utf-8",
    "translate --model m --input t.csv": "--source-column; its columns are 'en', 'de'",
    "translate --input en": "--model",
    f"{TRANSLATE} --output ./en": "overwrite an input",
    f"{TRANSLATE} --output typo/out": "there is no folder typo",
    f"{TRANSLATE} --output newer": "it is a folder",
    f"{TRANSLATE} --config good --output good/length_config.json": "overwrite an input",
    f"{TRANSLATE} --config damaged": "not valid JSON",
    f"{TRANSLATE} --config newer": "upgrade",
    f"{TRANSLATE} --num-beams 0": "at least 1",
    f"{TRANSLATE} --num-beams 1000000": "at most 10,000",
    f"{TRANSLATE} --word-reward nan": "finite number",
    f"{TRANSLATE} --word-reward 1 --length-normalization gnmt": "contradict",
    f"{TRANSLATE} --word-reward 1 --num-beams 1": "2 or more beams",
    f"{TRANSLATE} --beam-style competing --search-ratio 1": "its own stop rule",
    f"{TRANSLATE} --certify --int8": "--int8 cannot be used with --certify",
    f"{TRANSLATE} --budget-unit chars": "needs --total-budget",
    f"{TRANSLATE} --n-best 2": "--format jsonl",
    f"{TRANSLATE} --n-best 5 --num-beams 4 --format jsonl": "as many beams",
    f"{TRANSLATE} --resume": "--resume needs --output",
    f"{TRANSLATE} --encoding klingon": "unknown encoding",
    "translate --model m --output out --resume": "needs the input in a file",
    "evaluate --source en --reference de": "either --model",
    "evaluate --hypothesis short --reference de": "short has 2 lines, but there are 3 references",
    "evaluate --hypothesis de --reference short": "de has 3 lines, but there are 2 references",
    "evaluate --hypothesis - --reference -": "standard input can be read only once",
    "evaluate --hypothesis en --reference de --num-beams 4": "--num-beams needs --model",
    "evaluate --model m --source en --reference de --output de": "overwrite an input",
}


@pytest.mark.parametrize(("command", "message"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_takes_one_line_and_no_model(cli, monkeypatch, command, message):
    files = {
        "en": "a\nb\nc\n",
        "de": "x\ny\nz\n",
        "short": "x\ny\n",
        "empty": "",
        "latin": "fine\nKöln\n",
        "t.csv": "en,de\na,x\n",
        "header.csv": "source,target\n",
        "blank.csv": "source,target\na,\n",
        "good/length_config.json": json.dumps({"format_version": 1}),
        "newer/length_config.json": json.dumps({"format_version": 99}),
        "damaged/length_config.json": '{"format_version": 1, ',
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="cp1252")
    before = os.listdir()
    monkeypatch.setattr(resources, "load_model", lambda *_: pytest.fail("the model was loaded"))
    monkeypatch.setattr(resources, "load_translator", lambda *_: pytest.fail("the model was loaded"))
    run = cli(command)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1), run.err
    assert message in run.err
    assert os.listdir() == before and all(Path(name).read_text("cp1252") == text for name, text in files.items())


@pytest.mark.parametrize("name", COMMANDS)
def test_help_starts_with_the_common_options_and_lists_each_flag_once(name):
    command = build_parser()._subparsers._group_actions[0].choices[name]
    listed = re.findall(r"^  (-[\w-]+)", command.format_help(), re.MULTILINE)
    assert listed[0] == "--model" and listed.index("--prefix") < listed.index("--device")
    assert sorted(listed) == sorted(action.option_strings[0] for action in command._actions)
