"""A model that carries a config, in the hands of a caller who does not know that."""

import warnings
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.core.config import data
from hf_lengthreward.core.config.data import TuningRecord, with_tuning
from tests.core.generate.helpers import tokens, transformers_generate
from tests.tiny import tiny_batch, tiny_model, tiny_texts, tiny_tokenizer

BATCH = tiny_batch() | {"max_new_tokens": 9}
TUNED = hlr.LengthConfig(hlr.WordRewardScorer(3), num_beams=3)


@contextmanager
def warned(text, times=1):
    data._warned.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert sum(text in str(warning.message) for warning in caught) == times


def carrying(config):
    model = tiny_model("t5")
    model.generation_config.hf_lengthreward = config.to_dict()
    return model


def seeded(generate, *args, **options):
    torch.manual_seed(0)
    return generate(*args, **options).tolist()


@pytest.mark.parametrize("route", [{}, {"custom_generate": hlr.beam_search}])
@pytest.mark.parametrize("call", [{"num_beams": 1}, {"do_sample": True}, {"do_sample": True, "num_beams": 2}])
def test_one_beam_and_sampling_give_transformers_output_with_one_warning(call, route):
    model = carrying(TUNED) if route else hlr.enable(carrying(TUNED))
    expected = seeded(transformers_generate, model, **BATCH, **call)
    with warned("is for beam search"):
        assert [seeded(model.generate, **BATCH, **call, **route) for _ in range(2)] == [expected] * 2
    with pytest.raises(hlr.InputError, match=next(iter(call))):
        model.generate(**BATCH, **call, **route, word_reward=0.5)
    with pytest.raises(hlr.InputError, match=next(iter(call))):
        model.generate(**tiny_batch(), **route, generation_config=tf.GenerationConfig(**call, word_reward=0.5))


def test_a_translator_with_one_beam_leaves_out_only_the_correction_that_the_model_carries():
    config, texts = replace(TUNED, prefix="w5 ", search_ratio=1.5, copy_guard=True), tiny_texts(3)
    translator = partial(hlr.Translator, carrying(config), tiny_tokenizer(), num_beams=1)
    expected = hlr.Translator(tiny_model("t5"), tiny_tokenizer(), num_beams=1, prefix="w5 ")(texts)
    with warned("is for beam search"):
        assert translator()(texts) == expected
        for named in ({"word_reward": 0.5}, {"config": config}):
            with pytest.raises(hlr.InputError, match="num_beams=1"):
                translator(**named)


def test_an_option_that_is_switched_off_names_no_correction():
    model = hlr.enable(carrying(TUNED))
    expected = seeded(transformers_generate, model, **BATCH, do_sample=True)
    assert seeded(model.generate, **BATCH, do_sample=True, copy_guard=False) == expected


@pytest.mark.parametrize("speed", [{}, {"fast": True, "int8": False}])
def test_whispers_fallback_samples_on_a_tuned_model(speed):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "max_source_positions": 20, "vocab_size": 12}
    layers = {"encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
    ids = {"pad_token_id": 1, "eos_token_id": 1, "bos_token_id": 1, "decoder_start_token_id": 2}
    config = tf.WhisperConfig(**sizes, **layers, **ids, begin_suppress_tokens=None, init_std=0.3)
    model, audio = tf.WhisperForConditionalGeneration(config).eval(), torch.randn(2, 80, 40)
    # No log-probability reaches this threshold, so each clip ends up sampled.
    options = {"num_beams": 3, "max_new_tokens": 8, "temperature": (0.0, 0.7), "logprob_threshold": 1.0}
    expected = seeded(model.generate, audio, **options)
    with warned("is for beam search"):
        assert seeded(hlr.enable(model, TUNED).generate, audio, **options, **speed) == expected
    with pytest.raises(hlr.InputError, match="do_sample"):
        model.generate(audio, **options, **speed, word_reward=0.5)


@pytest.mark.parametrize("whole_lines", [None, -1.0])
def test_a_config_that_splits_says_so_once_and_uses_its_setting_for_whole_lines(whole_lines):
    unsplit = whole_lines and TuningRecord(3, hlr.WordRewardScorer(whole_lines))
    record = TuningRecord(3, TUNED.scorer, search_ratio=1.5, split_sentences=True, unsplit=unsplit)
    model, fresh = hlr.enable(carrying(with_tuning(hlr.LengthConfig(), record))), hlr.enable(tiny_model("t5"))
    expected = tokens(fresh.generate(**BATCH, num_beams=3, word_reward=whole_lines))
    assert expected != tokens(fresh.generate(**BATCH, num_beams=3, word_reward=3, search_ratio=1.5))
    with warned("says to split"):
        assert [tokens(model.generate(**BATCH)) for _ in range(2)] == [expected] * 2
    translator = hlr.Translator(model, tiny_tokenizer())
    assert (translator.task.split_sentences, translator.config.word_reward) == (True, 3)
    assert hlr.Translator(model, tiny_tokenizer(), split_sentences=False).config.word_reward == whole_lines


@pytest.mark.parametrize(("alpha", "reward", "times"), [(2.0, 0.3, 1), (2.0, 2.5, 0), (2.0, -0.3, 0), (1.0, 0.3, 0)])
def test_a_small_reward_in_place_of_a_large_length_penalty_is_warned_of(alpha, reward, times):
    model = hlr.enable(tiny_model("t5"))
    model.generation_config.length_penalty = alpha
    with warned("length_ratio", times):
        model.generate(**BATCH, num_beams=2, word_reward=reward)
    with warned("length_ratio", times):
        hlr.Translator(model, tiny_tokenizer(), word_reward=reward)
    scorer = hlr.WordRewardScorer(reward)
    with warned("length_ratio", times):
        model.generate(**BATCH, num_beams=2, beam_scorer=scorer)
    with warned("length_ratio", times):
        hlr.Translator(model, tiny_tokenizer(), hlr.LengthConfig(scorer))
    with warned("length_ratio", 0):
        hlr.Translator(model, tiny_tokenizer(), with_tuning(hlr.LengthConfig(), TuningRecord(2, scorer)))
