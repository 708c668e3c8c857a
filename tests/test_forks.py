import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import hf_lengthreward as hlr
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_translates_and_a_translator_has_one_fingerprint_in_every_process():
    runs = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.fork_program"],
            cwd=Path(__file__).parent.parent,
            env=os.environ | {"PYTHONHASHSEED": seed, "OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for seed in "12"
    ]
    fingerprints = [word for run in runs for word in run.communicate(timeout=200)[0].split()]
    assert [run.returncode for run in runs] == [0, 0]
    assert len(fingerprints) == 4 and len(set(fingerprints)) == 1


def test_a_pickled_translator_gives_the_same_results():
    options = {"word_reward": 0.5, "max_new_tokens": 6, "glossary": {"w5": "w6"}, "protect": ["w7"], "faithful": True}
    translator = hlr.Translator(hlr.enable(tiny_model()), tiny_tokenizer(), **options)
    expected = translator.translate(tiny_texts(4))
    assert pickle.loads(pickle.dumps(translator)).translate(tiny_texts(4)) == expected
