"""What Transformers 5 dropped from `generate()`, and its settings as options of ours."""

import pytest
import torch

import hf_lengthreward as hlr
from tests.core.generate.helpers import OPUS_MT, sentence, teacher_forced, tokens, transformers_generate
from tests.tiny import EOS, PAD, tiny_batch, tiny_model, tiny_texts, tiny_tokenizer

BATCH = tiny_batch()
ROUTES = pytest.mark.parametrize("route", [{}, {"custom_generate": hlr.beam_search}], ids=["enabled", "bare"])


def prepared(route, family="t5"):
    return tiny_model(family) if route else hlr.enable(tiny_model(family))


def has(output, phrase):
    return any(list(output[start : start + len(phrase)]) == phrase for start in range(len(output)))


@ROUTES
@pytest.mark.parametrize("more", [{}, {"word_reward": 0.5}, {"fast": True}, OPUS_MT], ids=str)
def test_forced_words_and_one_of_each_set_of_alternatives_are_in_every_output(route, more):
    options = BATCH | route | {"num_beams": 5, "num_return_sequences": 2, "max_length": 24} | more
    rows = tokens(prepared(route).generate(**options, force_words_ids=[[11, 12], [[13], [14, 15]]]))
    assert len(rows) == 12
    assert all(has(row, [11, 12]) and (has(row, [13]) or has(row, [14, 15])) for row in rows)


def test_a_forced_output_has_the_models_own_score():
    model = hlr.enable(tiny_model())
    output = model.generate(
        **BATCH, num_beams=4, max_new_tokens=12, force_words_ids=torch.tensor([[11, 12]]), return_dict_in_generate=True
    )
    expected = [teacher_forced(model, sentence(BATCH, i), row) for i, row in enumerate(tokens(output.sequences))]
    assert output.sequences_log_probs.tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"force_words_ids": [11, 12]}, "must be a list"),
        ({"force_words_ids": [[]]}, "not empty"),
        ({"force_words_ids": [[11, EOS]]}, "add_special_tokens=False"),
        ({"force_words_ids": [[9999]]}, "token 9999"),
        ({"num_beams": 1}, "force_words_ids needs beam search"),
        ({"do_sample": True}, "do_sample"),
        ({"certify": True}, "forced phrases"),
    ],
)
def test_forced_words_that_cannot_be_honoured_are_refused(options, message):
    with pytest.raises(hlr.InputError, match=message):
        prepared({}).generate(**BATCH, **{"num_beams": 3, "max_new_tokens": 5, "force_words_ids": [[11]]} | options)


@ROUTES
@pytest.mark.parametrize("more", [{}, {"word_reward": 0.5}], ids=str)
def test_beam_groups_begin_differently_under_a_high_penalty(route, more):
    options = BATCH | route | more | {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 6}

    def starts(**groups):
        rows = tokens(prepared(route).generate(**options, **groups))
        return {len({row[0] for row in rows[start : start + 3]}) for start in range(0, 18, 3)}

    assert starts(num_beam_groups=3, diversity_penalty=50.0, min_new_tokens=2) == {3} != starts(min_new_tokens=2)


@pytest.mark.parametrize(
    "setting",
    [{"no_repeat_ngram_size": 1}, {"repetition_penalty": 3.0}, {"min_new_tokens": 7}, {"bad_words_ids": [[190], [45]]}],
    ids=str,
)
def test_a_setting_does_in_translator_and_in_a_tuned_config_what_it_does_in_transformers(setting, tmp_path):
    model, tokenizer, texts, short = tiny_model("t5"), tiny_tokenizer(), tiny_texts(6), {"max_new_tokens": 9}
    model.generation_config.length_penalty = 0.0  # so that short outputs win
    expected, plain = (transformers_generate(model, **BATCH, **short, num_beams=3, **each) for each in (setting, {}))
    assert tokens(expected) != tokens(plain)
    found = hlr.Translator(model, tokenizer, num_beams=3, faithful=False, **short, **setting).candidates(texts)
    assert [each.plain.tokens for each in found] == tokens(expected)

    hlr.tune(model, tokenizer, texts, texts, num_beams=3, **short, **setting, progress=False).config.save_pretrained(
        tmp_path
    )
    stored = hlr.LengthConfig.from_pretrained(tmp_path)
    only = hlr.LengthConfig(num_beams=3, **{name: getattr(stored, name) for name in setting})
    assert torch.equal(hlr.enable(model, only).generate(**BATCH, **short), expected)


def test_banned_words_add_to_the_models_own():
    model = tiny_model()
    model.generation_config.bad_words_ids = [[PAD]]
    model.final_logits_bias[0, [PAD, 7]] = 50
    found = hlr.Translator(model, tiny_tokenizer(), max_new_tokens=3, bad_words_ids=[[7]]).candidates(["w5"])
    assert not {PAD, 7} & set(found[0].plain.tokens)


def test_a_huge_cap_costs_nothing_until_it_is_reached():
    options = BATCH | {"num_beams": 4, "word_reward": -1.0}
    model = hlr.enable(tiny_model("t5"))
    assert torch.equal(model.generate(**options, max_new_tokens=10**12), model.generate(**options, max_new_tokens=500))


@pytest.mark.parametrize("correction", [{"word_reward": 0.5}, {"length_penalty": 1.0}], ids=str)
def test_a_proof_that_would_run_to_a_huge_cap_is_refused(correction):
    with pytest.raises(hlr.InputError, match="up to the cap of 1,000,000,000 tokens"):
        prepared({}).generate(**BATCH, num_beams=2, certify=True, max_new_tokens=10**9, **correction)


def test_a_proof_that_ends_by_itself_takes_a_huge_cap():
    options = BATCH | {"num_beams": 2, "max_beams": 2, "certify": True, "word_reward": -1.0}
    model = prepared({})
    huge, ample = (model.generate(**options, max_new_tokens=cap).sequences for cap in (10**9, 500))
    assert torch.equal(huge, ample)


@pytest.mark.parametrize("option", [{"word_reward": 1e308}, {"length_normalization": "gnmt", "length_penalty": 1e9}])
def test_a_number_that_would_overflow_a_score_is_refused(option):
    with pytest.raises(hlr.InputError, match="must be within"):
        prepared({}).generate(**BATCH, num_beams=2, **option)


def test_words_are_banned_by_their_spelling_and_a_tuned_config_keeps_their_tokens():
    model, tokenizer, texts, short = tiny_model("t5"), tiny_tokenizer(), tiny_texts(6), {"max_new_tokens": 9}
    assert "w190" in " ".join(hlr.Translator(model, tokenizer, faithful=False, **short)(texts))
    config = hlr.tune(model, tokenizer, texts, texts, **short, bad_words=["w190", "w31 w31"], progress=False).config
    assert config.bad_words_ids == ((190,), (31, 31))
    assert "w190" not in " ".join(hlr.Translator(model, tokenizer, config, faithful=False, **short)(texts))
