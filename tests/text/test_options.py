"""The options of one call."""

import asyncio
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

from hf_lengthreward import LengthConfig, Translator, WordRewardScorer
from hf_lengthreward.core.config.data import TuningRecord
from hf_lengthreward.errors import InputError
from hf_lengthreward.text import translator as module
from tests.text.tokenizer.test_codes import KINDS, SEARCH, TEXTS, make
from tests.tiny_marian import marian_tokenizer

TO_GERMAN = "translate English to German: "
TWO = ["w5 w6 w7! W8 w9 w10.", "w11 w12"]
METHODS = {
    "__call__": lambda translator, **options: translator(TWO, **options),
    "translate": lambda translator, **options: translator.translate(TWO, **options),
    "atranslate": lambda translator, **options: asyncio.run(translator.atranslate(TWO, **options)),
    "candidates": lambda translator, **options: translator.candidates(TWO, **options).sentences,
    "score": lambda translator, **options: translator.score(TWO, ["w6", "w7 w8"], **options),
    "token_lengths": lambda translator, **options: translator.token_lengths(TWO, target=False, **options),
}
TRANSLATING = ("__call__", "translate", "atranslate")
SEARCHING = (*TRANSLATING, "candidates")
SMALL = {"word_reward": 0.2, "max_new_tokens": 8}
each_method = pytest.mark.parametrize("method", METHODS)


@each_method
@pytest.mark.parametrize(
    ("own", "changes"),
    [
        ({"prefix": "w9 "}, ("translate", "atranslate", "candidates", "score", "token_lengths")),
        ({"num_beams": 2}, ("candidates",)),
        ({"split_sentences": False}, ("translate", "atranslate", "candidates")),
        ({"faithful": False}, ("translate", "atranslate", "candidates")),
        ({"source_lang": "de"}, ()),
    ],
    ids=str,
)
def test_a_call_with_an_option_equals_a_translator_that_was_made_with_it(model, tokenizer, method, own, changes):
    run, translator = METHODS[method], Translator(model, tokenizer, **SMALL)
    usual, found = run(translator), run(translator, **own)
    assert found == run(Translator(model, tokenizer, **SMALL, **own))
    assert found != usual or method not in changes
    assert run(translator) == usual == run(translator, **dict.fromkeys(own))


@each_method
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"beams": 2}, TypeError, "unexpected keyword argument 'beams'"),
        ({"fast": True}, InputError, "fast cannot change from call to call: give it to a Translator"),
        ({"num_beams": [2]}, InputError, "num_beams must be a whole number"),
        ({"faithful": "no"}, InputError, "faithful must be True or False"),
        ({"n_best": 0}, InputError, "n_best must be at least 1"),
        ({"max_chars": (5, 0)}, InputError, "max_chars must be at least 1"),
        ({"max_chars": "20"}, InputError, "max_chars must be a whole number, not '20'"),
        ({"protect": "("}, InputError, "is no regular expression"),
        ({"contexts": "ab"}, InputError, "contexts must be a list"),
        ({"line_numbers": (3,)}, InputError, "1 line numbers for 2 texts"),
        ({"line_numbers": [3, None]}, InputError, "line_numbers must be a whole number"),
        ({"on_progress": 1}, InputError, "on_progress must be a function"),
    ],
    ids=str,
)
def test_every_method_refuses_a_bad_option_in_the_same_words(model, tokenizer, method, options, error, message):
    with pytest.raises(error, match=message):
        METHODS[method](Translator(model, tokenizer), **options)


@each_method
@pytest.mark.parametrize(
    ("name", "value", "used_by"),
    [
        ("n_best", 2, TRANSLATING),
        ("max_chars", 30, TRANSLATING),
        ("max_ratio", 2, TRANSLATING),
        ("total_budget", 30, TRANSLATING),
        ("budget_unit", "chars", TRANSLATING),
        ("memory", {"w11 w12": "w5"}, TRANSLATING),
        ("contexts", ("a", None), TRANSLATING),
        ("glossary", {"w20": "w21"}, SEARCHING),
        ("protect", "w20", SEARCHING),
        ("line_numbers", range(2), METHODS),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_option_is_in_a_methods_signature_or_else_refused(model, tokenizer, method, name, value, used_by):
    translator = Translator(model, tokenizer, **SMALL)
    assert (name in inspect.signature(getattr(translator, method)).parameters) == (method in used_by)
    if method in used_by:
        assert len(METHODS[method](translator, **{name: value})) == 2
    else:
        with pytest.raises(InputError, match=f"{name} would have no effect on {method}"):
            METHODS[method](translator, **{name: value})


@each_method
def test_every_method_reports_its_progress(model, tokenizer, method):
    done = []
    METHODS[method](Translator(model, tokenizer, **SMALL), on_progress=done.append)
    assert sum(done) == 2


@pytest.mark.parametrize("form", [list, tuple, iter, np.array])
def test_values_for_each_text_may_come_in_any_sequence(scripted, form):
    translator = scripted(lambda source: [("Guten Morgen", -1.0), ("Servus du", -1.5)])
    assert translator(["Hello you"] * 2, max_chars=form([9, 20])) == ["Servus du", "Guten Morgen"]


def test_no_file_reader_is_loaded_until_a_file_is_given():
    program = "import sys; from hf_lengthreward import Translator; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "hf_lengthreward.text.translator" in loaded
    assert not [
        name for name in loaded if name.startswith(("hf_lengthreward.text.readers", "hf_lengthreward.documents"))
    ]


def test_a_calls_beam_gets_the_reward_that_was_tuned_for_it(model, tokenizer):
    tunings = [TuningRecord(beams, WordRewardScorer(beams / 10)) for beams in (2, 8)]
    translator = Translator(model, tokenizer, LengthConfig(tunings[0].scorer, 2, tunings=tunings))
    assert translator.variant(num_beams=8).search.scorer == WordRewardScorer(0.8)


@pytest.mark.parametrize("kind", KINDS)
def test_one_translator_serves_every_pair_with_one_copy_of_the_tokenizer(kind, tmp_path):
    model, tokenizer = make(kind, tmp_path)
    translator = Translator(model, tokenizer, source_lang="de", target_lang="fr", **SEARCH)
    usual, pair = translator.translate(TEXTS), {"source_lang": "it", "target_lang": "Spanish"}
    expected = Translator(model, tokenizer, **pair, **SEARCH).translate(TEXTS)
    assert translator.translate(TEXTS, **pair) == expected != usual == translator.translate(TEXTS)
    assert translator.variant(**pair)._codec.tokenizer is translator._codec.tokenizer
    with pytest.raises(InputError, match="has no target language 'tlh'"):
        translator(TEXTS, target_lang="tlh")


def test_a_tag_in_the_prefix_and_the_calls_target_replace_each_other(tmp_path):
    model, tokenizer = make("marian", tmp_path)
    expected = Translator(model, tokenizer, target_lang="spa", **SEARCH).translate(TEXTS)
    assert Translator(model, tokenizer, prefix=">>fra<< ", **SEARCH).translate(TEXTS, target_lang="es") == expected
    assert Translator(model, tokenizer, target_lang="fr", **SEARCH).translate(TEXTS, prefix=">>spa<< ") == expected


def test_t5s_prefix_and_the_calls_languages_follow_each_other(scripted):
    read = []
    translator = scripted(lambda source: read.append(source) or "x", prefix=TO_GERMAN, target_lang="de")
    translator(["a"], target_lang="fr")
    translator(["a"], source_lang="de", target_lang="en-GB")
    assert read == ["translate English to French: a", "translate German to English: a"]
    assert translator.variant(prefix="translate English to Romanian: ").languages.target.code == "ro"
    with pytest.raises(InputError, match="target_lang='qq' is no language"):
        translator(["a"], target_lang="qq")


def test_a_model_of_one_pair_refuses_another_target(model):
    translator = Translator(model, marian_tokenizer(source_lang="en", target_lang="de"))
    assert translator.variant(target_lang="de-CH").languages.target.region == "CH"
    with pytest.raises(InputError, match="translates into German, and has no language codes"):
        translator(["a"], target_lang="fr")


def test_the_translators_memory_and_glossary_are_for_its_own_pair(scripted):
    translator = scripted(lambda source: "x", prefix=TO_GERMAN, memory={"Save": "Speichern"}, glossary={"a": "b"})
    assert translator(["Save"], num_beams=2) == translator(["Save"], target_lang="German") == ["Speichern"]
    assert translator(["Save", "a"], target_lang="fr") == ["x", "x"]
    assert translator.translate(["a"], target_lang="fr")[0].flags == () != translator.translate(["a"])[0].flags


def test_only_the_variants_that_were_last_used_are_kept_and_none_is_pickled(model, tokenizer, monkeypatch):
    monkeypatch.setattr(module, "MOST_VARIANTS", 2)
    translator = Translator(model, tokenizer)
    first, second, again, _ = (translator.variant(num_beams=beams) for beams in (2, 3, 2, 5))
    assert first is again is translator.variant(num_beams=2) and second is not translator.variant(num_beams=3)
    assert pickle.loads(pickle.dumps(translator))._variants == {}
