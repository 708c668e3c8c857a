import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hf_lengthreward as hlr
from hf_lengthreward.core.declarations import SWITCH, OneOf, Real, Whole, options_of
from hf_lengthreward.core.options import Correction, Search, changed_since
from tests.option_table import PAGE, option_table
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

ROOT = Path(__file__).parent.parent


def test_one_new_field_of_search_reaches_every_entrance(tmp_path):
    shutil.copytree(ROOT / "hf_lengthreward", tmp_path / "hf_lengthreward")
    source, anchor = tmp_path / "hf_lengthreward/core/options.py", "    copy_guard: bool = option("
    field = '    spice: int = option(0, Whole(0), "how hot it is", "N", stored=True)\n'
    source.write_text(source.read_text("utf-8").replace(anchor, field + anchor), "utf-8")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT), *sys.path])}
    subprocess.run([sys.executable, "-m", "tests.new_field_program"], cwd=tmp_path, env=environment, check=True)
    assert json.loads((tmp_path / "found.json").read_text()) == {
        **{"beam_search": 1, "generate": 2, "Translator": 3, "tune": 4, "a saved config": 4, "the callback": 5},
        **{f"{command} command": 6 for command in ("translate", "evaluate", "tune", "report")},
        **{"help": True, "the manual": True, "resuming": [0, 2, 0]},
    }


def test_the_manual_has_the_current_table():
    assert option_table() in PAGE.read_text("utf-8"), "run python -m tests.option_table"


def test_a_resumed_run_compares_options_in_either_spelling_and_takes_unknown_ones_as_defaults():
    before = {"--int8": False, "patience": 2.0, "--split-sentences": True}
    now = {"--int8": False, "patience": 1.0, "split_sentences": True, "fast": True, "beam_margin": None, "new fact": 1}
    assert changed_since(before, now) == {"patience": 2.0, "fast": False}


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="num_beans"):
        hlr.Translator(tiny_model(), tiny_tokenizer(), num_beans=2)


@pytest.mark.parametrize(("value", "meant"), [(1, True), (0, False), (np.True_, True), (np.int64(0), False)])
def test_a_switch_takes_one_and_zero(model, value, meant):
    assert hlr.Translator(model, tiny_tokenizer(), split_sentences=value).config.split_sentences is meant


@pytest.mark.parametrize("value", ["false", 2, [], np.ones(2)], ids=repr)
def test_a_switch_takes_no_other_value(value):
    with pytest.raises(hlr.InputError, match="copy_guard must be True or False"):
        Search(copy_guard=value)


def values_of(kind):
    """Mostly sound, and else at or past any edge."""
    if isinstance(kind, Whole):
        return st.integers(0, 6) | st.sampled_from([-1, 10**30, 2.5, True, "2"])
    if isinstance(kind, Real):
        return st.floats(0, 3) | st.sampled_from([-2, 1e-320, 1e29, -1e29, 1e308, 10**400, math.nan, math.inf, "1"])
    if isinstance(kind, OneOf):
        return st.sampled_from([*kind.choices, "other"])
    return st.sampled_from(
        [True, False, 1] if kind is SWITCH else [[[7]], [[7, 8], [9]], [[10**6]], [], [[]], [7], "x"]
    )


OPTIONS = {name: each for name, each in (options_of(Search) | options_of(Correction)).items() if name != "compile"}
CHOICES = st.one_of([st.tuples(st.just(name), values_of(each.kind)) for name, each in OPTIONS.items()])


@pytest.fixture(scope="module")
def model():
    model = tiny_model()
    model.generation_config.max_length = 8
    return model


@settings(max_examples=250)
@given(st.lists(CHOICES, max_size=4).map(dict))
def test_random_options_either_decode_or_are_refused(model, options):
    try:
        results = hlr.Translator(model, tiny_tokenizer(), **options).translate(tiny_texts(2))
    except hlr.InputError:
        return
    assert [math.isfinite(result.score) for result in results] == [True, True]
