"""No cap of ours, or left over in a generation config, cuts a sound translation."""

import pytest
import torch
from transformers import ByT5Tokenizer

import hf_lengthreward as hlr
from hf_lengthreward.core.engine import decoding as searches
from tests.core.search.scripted import ScriptedDecoder
from tests.text.tokenizer.test_codes import KINDS, make
from tests.tiny import tiny_model

SOURCE = "Where is the nearest post office"
THAI = "ที่ทำการไปรษณีย์ที่ใกล้ที่สุดอยู่ที่ไหนครับ"


def writing(tokens, monkeypatch, early_end=None):
    """Have every model write `tokens`. It is unsure of ending only after `early_end` of them."""

    def model(seed, prefix):
        logits = torch.full((300,), -30.0)
        logits[tokens[len(prefix)] if len(prefix) < len(tokens) and prefix == tuple(tokens[: len(prefix)]) else 200] = 0
        logits[tokens[-1]] = -3 if len(prefix) == early_end else logits[tokens[-1]] * 2
        return logits.log_softmax(-1).tolist()

    monkeypatch.setattr(searches, "decoder_maker", lambda *_, **__: lambda: ScriptedDecoder(model))


@pytest.mark.parametrize(
    ("options", "early_end"), [({}, None), ({"word_reward": 0.2}, None), ({"word_reward": 0.2}, 48)]
)
def test_a_line_that_hits_our_cap_is_searched_again_with_a_larger_one(options, early_end, monkeypatch):
    tokenizer = ByT5Tokenizer()
    assert len(tokenizer(THAI).input_ids) > 3 * len(tokenizer(SOURCE).input_ids) + 10
    writing(tokenizer(THAI).input_ids, monkeypatch, early_end)
    (result,) = hlr.Translator(tiny_model("t5"), tokenizer, num_beams=2, **options).translate([SOURCE])
    assert (result.text, "cut" in result.flags) == (THAI, False)


@pytest.mark.parametrize(("text", "options", "length"), [("no " * 50, {}, 109), (THAI, {"max_new_tokens": 30}, 30)])
def test_a_loop_and_the_callers_own_cap_still_cut(text, options, length, monkeypatch):
    tokenizer = ByT5Tokenizer()
    writing(tokenizer(text).input_ids, monkeypatch)
    found = hlr.Translator(tiny_model("t5"), tokenizer, num_beams=1, **options).candidates([SOURCE])
    assert [(len(each.tokens), each.cut) for each in found[0].candidates] == [(length, True)]


def test_a_multilingual_models_short_max_length_does_not_cut_a_long_source(tmp_path, monkeypatch):
    (model, tokenizer), (_, source, target) = make("nllb", tmp_path), KINDS["nllb"]
    model.generation_config.max_length, text = 20, "the quick brown fox jumps over the lazy dog"
    tokenizer.tgt_lang = target
    writing(tokenizer(text_target=text).input_ids, monkeypatch)
    translator = hlr.Translator(model, tokenizer, source_lang=source, target_lang=target, num_beams=1)
    assert translator([text]) == [text]
