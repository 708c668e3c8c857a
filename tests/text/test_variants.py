"""The options of one call."""

import pickle

import pytest

from hf_lengthreward import LengthConfig, Translator, WordRewardScorer
from hf_lengthreward.core.config.data import TuningRecord
from hf_lengthreward.errors import InputError
from hf_lengthreward.text import translator as module
from tests.text.tokenizer.test_codes import KINDS, SEARCH, TEXTS, make
from tests.tiny import tiny_texts
from tests.tiny_marian import marian_tokenizer

TO_GERMAN = "translate English to German: "


@pytest.mark.parametrize("own", [{"prefix": "w9 "}, {"num_beams": 2}, {"split_sentences": True}], ids=str)
def test_a_call_with_an_option_equals_a_translator_that_was_made_with_it(model, tokenizer, own):
    texts, options = [*tiny_texts(4), "w5 w6 w7! W8 w9 w10."], {"word_reward": 0.2, "max_new_tokens": 8}
    translator = Translator(model, tokenizer, **options)
    usual = translator.translate(texts)
    assert (
        translator.translate(texts, **own) == Translator(model, tokenizer, **options, **own).translate(texts) != usual
    )
    assert translator.translate(texts) == usual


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


def test_an_option_that_cannot_vary_says_so(model, tokenizer):
    translator = Translator(model, tokenizer)
    with pytest.raises(InputError, match="fast cannot change from call to call: give it to a Translator"):
        translator(["w5"], fast=True)
    with pytest.raises(InputError, match="num_beams must be a whole number"):
        translator(["w5"], num_beams=[2])
    with pytest.raises(TypeError, match="unexpected keyword argument 'beams'"):
        translator(["w5"], beams=2)


def test_only_the_variants_that_were_last_used_are_kept_and_none_is_pickled(model, tokenizer, monkeypatch):
    monkeypatch.setattr(module, "MOST_VARIANTS", 2)
    translator = Translator(model, tokenizer)
    first, second, again, _ = (translator.variant(num_beams=beams) for beams in (2, 3, 2, 5))
    assert first is again is translator.variant(num_beams=2) and second is not translator.variant(num_beams=3)
    assert pickle.loads(pickle.dumps(translator))._variants == {}
