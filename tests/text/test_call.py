import copy
import json

import pytest
import torch

from hf_lengthreward import Translator
from hf_lengthreward.core import engine
from hf_lengthreward.core.decoders import choice
from hf_lengthreward.core.engine import decoding as searches
from hf_lengthreward.errors import DecodingError
from tests.tiny import tiny_model

TEXTS = ["w10 w11", "w12 w99 w13", "w14 w15 w16"]


def with_embedding_of_w99(value, dtype):
    model = tiny_model("marian")  # it scales embeddings by √32
    with torch.no_grad():
        model.get_encoder().embed_tokens.weight = torch.nn.Parameter(model.get_encoder().embed_tokens.weight.clone())
        model.get_encoder().embed_tokens.weight[99] = value
    return model.to(dtype)


def test_a_row_that_overflows_in_half_precision_is_decoded_again_in_float32(tokenizer, caplog):
    model = with_embedding_of_w99(torch.linspace(-6e4, 6e4, 32), torch.float16)
    translator = Translator(model, tokenizer, max_new_tokens=8)
    first, second, third = translator.translate(TEXTS, line_numbers=range(11, 14))
    assert [message for message in caplog.messages if "float32" in message] == [
        "line 12 failed in half precision and was decoded again in float32"
    ]
    assert model.dtype == torch.float16
    assert [first, third] == translator.translate(TEXTS[::2])
    assert [second] == Translator(model.float(), tokenizer, max_new_tokens=8).translate(TEXTS[1:2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_row_that_fails_in_any_precision_is_flagged_and_the_rest_go_on(tokenizer, caplog, dtype):
    translator = Translator(with_embedding_of_w99(torch.nan, dtype), tokenizer, max_new_tokens=8)
    first, second, third = translator.translate(TEXTS)
    assert (second.text, second.flags) == ("", ("failed",))
    assert json.loads(json.dumps(second.to_dict(), allow_nan=False))["score"] is None
    assert "line 2 could not be decoded" in caplog.text and "NaN" in caplog.text
    assert [first, third] == translator.translate(TEXTS[::2])
    assert [(c.text, c.cut) for c in translator.candidates(TEXTS)[1].candidates] == [("", True)]


def test_if_every_line_fails_a_run_goes_on_but_there_are_no_candidates(tokenizer):
    model = tiny_model("marian")
    model.final_logits_bias.fill_(torch.nan)
    assert [result.flags for result in Translator(model, tokenizer).translate(TEXTS)] == [("failed",)] * 3
    with pytest.raises(DecodingError, match=r"no line could be decoded.*NaN"):
        Translator(model, tokenizer).candidates(TEXTS)


def test_a_cap_beyond_the_models_positions_cuts_a_runaway_there(tokenizer):
    model = tiny_model("marian", max_position_embeddings=16)
    model.final_logits_bias[0, tokenizer.eos_token_id] = -1e4
    (result,) = Translator(model, tokenizer, max_new_tokens=500).translate(TEXTS[:1])
    assert "cut" in result.flags


@pytest.mark.parametrize(("too_long", "batches"), [(99, [4, 2, 1, 1, 2, 1, 1]), (6, [4, 2, 1, 1, 1, 1, 1])])
def test_a_float32_retry_that_runs_out_of_memory_is_split(tokenizer, monkeypatch, too_long, batches):
    """There is room for one sentence in float32, if it has fewer than `too_long` tokens."""
    model = with_embedding_of_w99(torch.linspace(-6e4, 6e4, 32), torch.float16)
    texts, tried = ["w99", "w10 w11", "w99 w12", "w13 w99 w14", "w15 w16 w99 w17 w18"], []
    in_float32 = Translator(copy.deepcopy(model).float(), tokenizer, max_new_tokens=8, faithful=False)(texts)
    decode, search_batch = engine.decode, searches.search_batch

    def short_of_memory(decoder, requests, *others):
        tried.append(len(requests))
        if len(requests) > 1 or len(requests[0].source) >= too_long:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        return search_batch(decoder, requests, *others)

    def decode_by_precision(model, *others, **options):
        monkeypatch.setattr(searches, "search_batch", short_of_memory if model.dtype == torch.float32 else search_batch)
        return decode(model, *others, **options)

    monkeypatch.setattr(engine, "decode", decode_by_precision)
    *results, longest = Translator(model, tokenizer, max_new_tokens=8, faithful=False).translate(texts)
    assert tried == batches
    assert [results[place].text for place in (0, 2, 3)] == [in_float32[place] for place in (0, 2, 3)]
    assert (longest.text, "failed" in longest.flags) == ((in_float32[4], False) if too_long == 99 else ("", True))


def test_a_float32_copy_with_no_room_to_pack_its_weights_costs_only_the_failed_line(tokenizer, monkeypatch):
    def decoder_maker(model, *others, **options):
        if model.dtype == torch.float32:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        return choice.decoder_maker(model, *others, **options)

    monkeypatch.setattr(searches, "decoder_maker", decoder_maker)
    translator = Translator(with_embedding_of_w99(torch.linspace(-6e4, 6e4, 32), torch.float16), tokenizer)
    assert ["failed" in each.flags for each in translator.translate(TEXTS)] == [False, True, False]
