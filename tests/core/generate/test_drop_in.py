"""With no correction, our loop returns what Transformers' does."""

import copy
import pickle

import pytest
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.core.search import strategy
from tests.core.generate.helpers import OPUS_MT, tokens, transformers_generate
from tests.tiny import EOS, FAMILIES, PAD, tiny_batch, tiny_model, tiny_tokenizer


@pytest.fixture
def decoders_run(monkeypatch):
    """The decoders that our loop has run on."""
    decoders, search = [], strategy._search_all
    monkeypatch.setattr(strategy, "_search_all", lambda d, *args: (decoders.append(type(d).__name__), search(d, *args)))
    return decoders


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("family", [*FAMILIES, "blenderbot-small"])
def test_tokens_equal_transformers_for_each_stop_rule_and_length_penalty(family, device, decoders_run):
    model, answers = hlr.enable(tiny_model(family).to(device)), set()
    batch = {name: tensor.to(device) for name, tensor in tiny_batch(8).items()}
    settings = [{"early_stopping": e, "length_penalty": p} for e in (True, False, "never") for p in (0.0, 1.0, 2.0)]
    for options in [*({"max_new_tokens": 12} | setting for setting in settings), OPUS_MT]:
        options = batch | options | {"num_beams": 4, "num_return_sequences": 2}
        expected = transformers_generate(model, **options)
        assert torch.equal(model.generate(**options), expected), options
        answers.add(tuple(tokens(expected)))
    assert len(answers) >= 3
    native = "NativeDecoder" if device == "cpu" else "GpuDecoder"
    assert decoders_run == [native if family in FAMILIES else "GenericDecoder"] * 10


class BanByPosition(tf.LogitsProcessor):
    def __call__(self, input_ids, scores):
        assert len(input_ids) == len(scores) == 6 * 3
        sentences = torch.arange(len(scores))[:, None] // 3
        return scores.masked_fill(torch.arange(scores.shape[1]) % 6 == (sentences + 2) % 6, -torch.inf)


class StopByPosition(tf.StoppingCriteria):
    def __call__(self, input_ids, scores, **kwargs):
        sentences = torch.arange(len(input_ids)) // (len(input_ids) // 6)
        return (input_ids[:, -1] % 3 == 0) & (input_ids.shape[1] > sentences + 1)


OPTIONS = {
    "the default length": {"max_new_tokens": None},
    "min_length": {"min_length": 5},
    "min_new_tokens": {"min_new_tokens": 5},
    "forced first and last tokens": {"forced_bos_token_id": 9, "forced_eos_token_id": EOS},
    "a decoder prompt": {"decoder_input_ids": torch.tensor([[PAD, 10 + i, 20] for i in range(6)])},
    "a masked decoder prompt": {
        "decoder_input_ids": torch.tensor([[PAD, 10 + i, 20] for i in range(6)]),
        "decoder_attention_mask": torch.tensor([[1, i % 2, 1] for i in range(6)]),
    },
    "several end tokens": {"eos_token_id": [EOS, *range(180, 200)]},
    "bad words": {"bad_words_ids": [[190], [45, 296], [260]]},
    "suppressed tokens": {"suppress_tokens": [190, 45], "begin_suppress_tokens": [EOS]},
    "no_repeat_ngram_size": {"no_repeat_ngram_size": 2},
    "penalties": {"repetition_penalty": 1.5, "exponential_decay_length_penalty": (3, 1.2)},
    "the source's n-grams": {"encoder_no_repeat_ngram_size": 1, "encoder_repetition_penalty": 1.3},
    "sequence_bias": {"sequence_bias": [[[7], 9.0]]},
    "allowed tokens": {"prefix_allowed_tokens_fn": lambda i, ids: [EOS, *range(40 * i + 4, 40 * i + 44)]},
    "a processor": {"logits_processor": tf.LogitsProcessorList([BanByPosition()])},
    "a stopping criterion": {"stopping_criteria": tf.StoppingCriteriaList([StopByPosition()])},
    "no cache": {"use_cache": False},
    "no attention mask": {"attention_mask": None},
}


@pytest.mark.parametrize("family", ["t5", "blenderbot-small"])
@pytest.mark.parametrize("name", OPTIONS)
def test_generation_options_keep_working(name, family, decoders_run):
    model, options = tiny_model(family), tiny_batch() | {"num_beams": 3, "max_new_tokens": 9} | OPTIONS[name]
    options = {key: value for key, value in options.items() if value is not None}
    expected = model.generate(**options)
    assert torch.equal(model.generate(**options, custom_generate=hlr.beam_search), expected)
    assert torch.equal(hlr.enable(model).generate(**options), expected)
    assert len(decoders_run) == 2


def test_inputs_may_be_embeddings_encoder_outputs_or_positional(decoders_run):
    model, batch = hlr.enable(tiny_model("t5")), tiny_batch()
    options = {"attention_mask": batch["attention_mask"], "num_beams": 3, "max_new_tokens": 9}
    expected = transformers_generate(model, input_ids=batch["input_ids"], **options)
    assert torch.equal(model.generate(inputs_embeds=model.shared(batch["input_ids"]), **options), expected)
    assert torch.equal(model.generate(encoder_outputs=model.encoder(**batch), **options), expected)
    settings = tf.GenerationConfig(num_beams=3, max_new_tokens=9)
    assert torch.equal(model.generate(batch["input_ids"], settings, attention_mask=batch["attention_mask"]), expected)
    assert len(decoders_run) == 3


def test_the_dictionary_has_transformers_scores_and_beam_indices():
    model, options = hlr.enable(tiny_model("t5")), tiny_batch() | {"num_beams": 3, "max_new_tokens": 9}
    options |= {"num_return_sequences": 2, "return_dict_in_generate": True}
    ours, theirs = model.generate(**options), transformers_generate(model, **options, output_scores=True)
    torch.testing.assert_close(ours.sequences_scores, theirs.sequences_scores)
    assert torch.equal(ours.beam_indices, theirs.beam_indices)


def test_allowed_tokens_overrule_a_minimum_length_that_bans_them_all():
    options = {"num_beams": 3, "min_length": 6, "prefix_allowed_tokens_fn": lambda _, ids: [7 if len(ids) < 3 else EOS]}
    assert tokens(hlr.enable(tiny_model()).generate(**tiny_batch(2), **options, max_new_tokens=9)) == [(7, 7, EOS)] * 2


def test_stop_strings_find_their_tokenizer():
    model, options = hlr.enable(tiny_model("t5")), tiny_batch() | {"num_beams": 3, "max_new_tokens": 9}
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["abcdef"])  # Transformers probes a tokenizer with this word
    stopping = options | {"stop_strings": ["w190"], "tokenizer": tokenizer}
    assert torch.equal(model.generate(**stopping), transformers_generate(model, **stopping))
    assert tokens(model.generate(**stopping)) != tokens(model.generate(**options))


@pytest.mark.parametrize(
    "options",
    [
        {"output_attentions": True},
        {"num_beams": 2, "output_hidden_states": True},
    ],
)
def test_other_kinds_of_call_go_to_transformers_untouched(options, decoders_run):
    model, options = tiny_model(), tiny_batch() | options | {"max_new_tokens": 5, "return_dict_in_generate": True}
    torch.manual_seed(0)
    expected = model.generate(**options)
    torch.manual_seed(0)
    output = hlr.enable(model).generate(**options)
    assert torch.equal(output.sequences, expected.sequences)
    assert output.keys() == expected.keys()
    assert not decoders_run


def test_enable_touches_one_model_and_disable_undoes_it():
    model, other = tiny_model(), tiny_model()
    before = dict(vars(model))
    hlr.enable(hlr.enable(model))
    with pytest.raises(ValueError, match="word_reward"):
        other.generate(**tiny_batch(), num_beams=2, word_reward=0.5)
    assert vars(hlr.disable(hlr.disable(model))) == before


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_an_enabled_model_decodes_with_its_own_weights(duplicate):
    config = hlr.LengthConfig(hlr.WordRewardScorer(1.5), num_beams=3)
    twin, other = duplicate(hlr.enable(tiny_model(), config)), hlr.enable(tiny_model(seed=1), config)
    twin.load_state_dict(other.state_dict())
    assert torch.equal(twin.generate(**tiny_batch()), other.generate(**tiny_batch()))


@pytest.mark.parametrize(
    "more", [{}, {"min_new_tokens": 5}, {"repetition_penalty": 1.5}, {"renormalize_logits": False}]
)
def test_scores_equal_transformers_whether_or_not_the_decoder_may_skip_its_softmax(more):
    model = hlr.enable(tiny_model())
    options = tiny_batch() | OPUS_MT | more | {"num_beams": 3, "return_dict_in_generate": True}
    expected = transformers_generate(model, **options, output_scores=True).sequences_scores
    torch.testing.assert_close(model.generate(**options).sequences_scores, expected, atol=1e-4, rtol=0)
