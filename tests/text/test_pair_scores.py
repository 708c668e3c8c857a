import json
import math

import pytest
import torch

import hf_lengthreward as hlr
from tests.text.tokenizer.test_codes import KINDS, make
from tests.tiny import tiny_model, tiny_texts

SOURCES, TARGETS = tiny_texts(9), [*tiny_texts(8, seed=1), ""]


@torch.no_grad()
def teacher_forced(model, inputs, labels):
    start = model.generation_config.decoder_start_token_id
    logits = model(**inputs, decoder_input_ids=torch.tensor([[start, *labels[:-1]]])).logits[0]
    return logits.log_softmax(-1)[range(len(labels)), labels].tolist()


@pytest.mark.parametrize("family", ["marian", "t5", "blenderbot-small"])
def test_scores_equal_teacher_forcing_in_any_batches(family, tokenizer):
    model = tiny_model(family)
    scores = hlr.Translator(model, tokenizer, word_reward=0.5, batch_size=4).score(SOURCES, iter(TARGETS))
    for source, target, found in zip(SOURCES, TARGETS, scores, strict=True):
        labels = tokenizer(target).input_ids
        expected = teacher_forced(model, tokenizer(source, return_tensors="pt"), labels)
        assert (found.tokens, found.token_log_probs) == (tuple(labels), pytest.approx(expected, abs=1e-4))
        assert (found.log_prob, found.score) == pytest.approx(
            (sum(expected), sum(expected) + 0.5 * len(labels)), abs=1e-3
        )


def test_a_forced_language_code_costs_nothing(tmp_path):
    (model, tokenizer), (_, source, target) = make("nllb", tmp_path), KINDS["nllb"]
    (found,) = hlr.Translator(model, tokenizer, source_lang=source, target_lang=target).score(["a cat"], ["un chat"])
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    labels = tokenizer(text_target="un chat").input_ids
    expected = teacher_forced(model, tokenizer("a cat", return_tensors="pt"), labels)
    assert (list(found.tokens), found.token_log_probs) == (labels, pytest.approx([0, *expected[1:]], abs=1e-4))


def test_a_pair_that_is_too_long_or_has_unknown_words_is_flagged_and_the_rest_go_on(model, tokenizer, caplog):
    translator = hlr.Translator(model, tokenizer)
    scores = translator.score(["w5", "w5 " * 200, "w5", "w5"], ["w6 " * 200, "w6", "what", "w6"])
    assert [each.flags for each in scores] == [("failed",), ("failed",), ("unknown_token",), ()]
    assert scores[0].log_prob == -math.inf and "line 2 could not be scored" in caplog.text
    assert json.loads(json.dumps(scores[0].to_dict(), allow_nan=False))["score"] is None
    with pytest.raises(hlr.InputError, match="1 sources and 2 targets"):
        translator.score(["w5"], ["w6", "w7"])
