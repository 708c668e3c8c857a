"""Greedy search, sampling, scores and streams on an enabled model, against Transformers' own loops."""

import copy
import pickle
from functools import cache

import pytest
import torch
import transformers as tf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hf_lengthreward as hlr
from hf_lengthreward.core import engine
from hf_lengthreward.core.decoders.decoder import CACHE_NAMES
from hf_lengthreward.core.search import picking
from tests.core.generate.helpers import OPUS_MT, transformers_generate
from tests.tiny import EOS, PAD, tiny_batch, tiny_model
from tests.tiny_causal import tiny_causal, tiny_prompts
from tests.tiny_whisper import WINDOW, tiny_whisper

pytestmark = pytest.mark.filterwarnings("ignore:the slower generic decoder")
CAUSAL = ("llama", "qwen3", "gpt2")
DICT = {"return_dict_in_generate": True}


@cache
def enabled(family):
    return hlr.enable(tiny_causal(family) if family in CAUSAL else tiny_model(family))


def inputs_for(family, count=5, seed=0):
    return tiny_prompts(count, seed) if family in CAUSAL else tiny_batch(count, seed)


def both(model, seed=0, **options):
    """Our output and Transformers'. Ours must come from the engine, and use the same random numbers."""
    outputs, states = [], []
    with pytest.MonkeyPatch.context() as patch:
        calls, decode = [], engine.decode
        patch.setattr(engine, "decode", lambda *args: (calls.append(1), decode(*args))[1])
        for generate in (model.generate, lambda **options: transformers_generate(model, **options)):
            torch.manual_seed(seed)
            outputs.append(generate(**options))
            states.append(torch.get_rng_state())
    assert calls and states[0].equal(states[1])
    return outputs


class RaiseByRow(tf.LogitsProcessor):
    """Tells logits from log-probabilities, and one row from another."""

    def __call__(self, input_ids, scores):
        favoured = torch.arange(scores.shape[1]) % 7 == (torch.arange(len(scores))[:, None] + input_ids[:, -1:]) % 7
        return torch.where(favoured & (scores > 0), scores * 1.5, scores)


class StopLateRows(tf.StoppingCriteria):
    def __call__(self, input_ids, scores, **kwargs):
        return input_ids[:, -1] % 5 == 0


MODES = [
    {},
    {"num_beams": 3},
    {"num_beams": 3, "num_return_sequences": 2, "early_stopping": True},
    {"do_sample": True},
    {"do_sample": True, "num_beams": 3, "temperature": 1.5},
    {"do_sample": True, "num_beams": 2, "num_return_sequences": 2, "top_k": 0},
    {"do_sample": True, "temperature": 1.7, "top_k": 8, "num_return_sequences": 3},
    {"do_sample": True, "top_p": 0.8, "temperature": 2.0},
    {"do_sample": True, "top_p": 0.9, "top_k": 0},
    {"do_sample": True, "top_k": 0},
    {"do_sample": True, "min_p": 0.05, "typical_p": 0.7},
    {"do_sample": True, "epsilon_cutoff": 0.02, "eta_cutoff": 0.03, "top_k": 30},
    {"do_sample": True, "top_h": 0.6},
]
SETTINGS = [
    {key: value for key, value in OPUS_MT.items() if key != "max_length"},
    {"min_new_tokens": 4},
    {"repetition_penalty": 1.6},
    {"no_repeat_ngram_size": 1},
    {"eos_token_id": [EOS, *range(180, 200)]},
    {"pad_token_id": 2},
    {"sequence_bias": [[[7], 6.0]], "suppress_tokens": [190, 45]},
    {"prefix_allowed_tokens_fn": lambda i, ids: [EOS, *range(40 * i + 4, 40 * i + 44)]},
    {"stopping_criteria": tf.StoppingCriteriaList([StopLateRows()])},
    {"use_cache": False},
]


@settings(max_examples=100, phases=[Phase.generate])
@given(
    family=st.sampled_from(["marian", "t5", "bart", "m2m_100", "flan_t5", "blenderbot-small", *CAUSAL]),
    mode=st.sampled_from(MODES),
    more=st.lists(st.sampled_from(SETTINGS), max_size=3),
    count=st.sampled_from([1, 2, 5]),
    seed=st.integers(0, 1000),
    own_processor=st.booleans(),
)
def test_tokens_scores_classes_and_fields_equal_transformers(family, mode, more, count, seed, own_processor):
    model, batch = enabled(family), inputs_for(family, count, seed)
    options = batch | mode | {key: value for each in more for key, value in each.items()} | {"max_new_tokens": 8}
    if family == "m2m_100":  # after a padding token, such as this start token, its positions differ without a cache
        options.pop("use_cache", None)
    if own_processor and "num_beams" not in mode:
        options["logits_processor"] = tf.LogitsProcessorList([RaiseByRow()])
    ours, theirs = both(model, seed, **options, **DICT, output_scores=True)
    assert type(ours) is type(theirs) and list(ours) == list(theirs)
    assert ours.sequences.equal(theirs.sequences) and len(ours.scores) == len(theirs.scores)
    torch.manual_seed(seed)
    assert model.generate(**options).equal(theirs.sequences)

    if "num_beams" in mode:
        assert ours.beam_indices.equal(theirs.beam_indices)
        torch.testing.assert_close(ours.sequences_scores, theirs.sequences_scores, atol=1e-3, rtol=0)
    else:
        torch.testing.assert_close(ours.scores, theirs.scores, atol=1e-3, rtol=0)
    found, expected = (torch.stack(x.scores).softmax(-1).isnan() for x in (ours, theirs))
    assert not (found & ~expected).any()
    for normalize in (False, True):
        found, expected = (
            model.compute_transition_scores(x.sequences, x.scores, x.get("beam_indices"), normalize)
            for x in (ours, theirs)
        )
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("mode", [{}, {"do_sample": True}], ids=str)
def test_a_call_of_several_batches_keeps_its_rows_in_order(mode):
    ours, theirs = both(enabled("t5"), **tiny_batch(300), **mode, **DICT, output_logits=True, max_new_tokens=3)
    assert ours.sequences.equal(theirs.sequences)
    torch.testing.assert_close(ours.logits[0], theirs.logits[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("num_beams", [1, 3])
def test_sampling_gives_the_same_tokens_where_torch_draws_in_a_way_of_its_own(num_beams, monkeypatch):
    monkeypatch.setattr(picking, "_races_like_torch", lambda: False)
    ours, theirs = both(enabled("t5"), **tiny_batch(), do_sample=True, num_beams=num_beams, max_new_tokens=9)
    assert ours.equal(theirs)


@pytest.mark.parametrize("options", [{"top_k": 5}, {"top_k": 0, "top_p": 0.5}], ids=str)
def test_warpers_treat_equal_scores_as_transformers_does(options):
    flat = tf.LogitsProcessorList([lambda ids, scores: scores.clamp_max(0).round()])
    ours, theirs = both(enabled("t5"), **tiny_batch(), **options, do_sample=True, logits_processor=flat, max_length=6)
    assert ours.equal(theirs)


def test_an_infinite_score_wins_a_greedy_step_and_nan_is_reported():
    def filling(value):
        return tf.LogitsProcessorList([lambda ids, scores: scores.index_fill(1, torch.tensor([9]), value)])

    model, options = enabled("t5"), tiny_batch(2) | {"max_new_tokens": 2}
    assert model.generate(**options, logits_processor=filling(torch.inf)).tolist() == [[PAD, 9, 9]] * 2
    for samples in (False, True):
        with pytest.raises(hlr.DecodingError, match="NaN"):
            model.generate(**options, do_sample=samples, logits_processor=filling(torch.nan))


class Recorder:
    """A streamer and a stopping criterion."""

    def __init__(self):
        self.seen = []

    def put(self, ids):
        self.seen.append(ids.tolist())

    def end(self):
        self.seen.append("end")

    def __call__(self, input_ids, scores, **kwargs):
        self.seen.append((input_ids.tolist(), len(scores)))
        return torch.zeros(len(input_ids), dtype=torch.bool)


@pytest.mark.parametrize("family", ["t5", "llama"])
@pytest.mark.parametrize("mode", [{}, {"do_sample": True, "num_return_sequences": 2}], ids=str)
def test_a_streamer_and_a_criterion_see_what_they_see_in_transformers(family, mode):
    seen = Recorder()
    options = (
        inputs_for(family)
        | mode
        | DICT
        | {"max_new_tokens": 12, "output_scores": True, "eos_token_id": [EOS, *range(180, 200)]}
    )
    ours, _ = both(enabled(family), **options, streamer=seen, stopping_criteria=tf.StoppingCriteriaList([seen]))
    half = len(seen.seen) // 2
    assert seen.seen[:half] == seen.seen[half:] and seen.seen[-1] == "end" and (ours.sequences[:, -1] == PAD).any()


def test_a_streamer_goes_along_if_the_call_is_left_to_transformers():
    model, seen = hlr.enable(tiny_causal("mamba")), Recorder()
    output = model.generate(**tiny_prompts(1), streamer=seen, max_new_tokens=3, min_new_tokens=3)
    assert seen.seen[1:] == [*output[:, -3:].T.tolist(), "end"]


@pytest.mark.parametrize("family", ["t5", "llama"])
@pytest.mark.parametrize("duplicate", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_the_returned_cache_holds_transformers_keys(family, duplicate):
    options = inputs_for(family) | DICT | {"do_sample": True, "num_return_sequences": 2, "max_new_tokens": 5}
    ours, theirs = (next(x[name] for name in CACHE_NAMES if name in x) for x in both(enabled(family), **options))
    assert isinstance(ours, type(theirs))
    ours = duplicate(ours)
    assert ours.get_seq_length() == theirs.get_seq_length()
    mine, expected = (getattr(x, "self_attention_cache", x).layers[-1].keys[:, :, -4:] for x in (ours, theirs))
    torch.testing.assert_close(mine, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("mode", [{}, {"num_beams": 3}], ids=str)
def test_labels_and_a_decoder_mask_of_ones_keep_the_native_decoder(mode):
    model, options = enabled("marian"), tiny_batch() | mode | {"labels": torch.full((6, 4), -100), "max_new_tokens": 6}
    options |= {"decoder_input_ids": torch.tensor([[PAD, 9]] * 6), "decoder_attention_mask": torch.ones(6, 2).long()}
    assert torch.equal(*both(model, **options))
    assert hlr.explain(model, **options).decoder == "native" and len(model.generate(**options, int8=True)) == 6


@pytest.mark.parametrize(
    "mode",
    [{}, {"num_beams": 4}, {"do_sample": True, "num_return_sequences": 4}, {"do_sample": True, "num_beams": 4}],
    ids=str,
)
def test_the_callers_arguments_are_not_changed(mode):
    model, batch = enabled("t5"), tiny_batch(1)
    with torch.no_grad():
        options = {
            "encoder_outputs": model.encoder(**batch),
            "attention_mask": batch["attention_mask"],
            "decoder_input_ids": torch.tensor([[PAD, 9]]),
            "generation_config": tf.GenerationConfig(**mode, max_new_tokens=4, bad_words_ids=[[7]]),
            "logits_processor": tf.LogitsProcessorList([tf.MinLengthLogitsProcessor(3, EOS)]),
            "stopping_criteria": tf.StoppingCriteriaList([StopLateRows()]),
        }
    before = pickle.dumps(options)
    assert len(model.generate(**options)) == len(model.generate(**options)) == mode.get("num_return_sequences", 1)
    assert pickle.dumps(options) == before


def test_an_empty_batch_is_refused():
    with pytest.raises(hlr.InputError, match="batch is empty"):
        enabled("t5").generate(tiny_batch()["input_ids"][:0], max_new_tokens=2)


def test_encoder_outputs_may_be_a_tuple():
    model, batch = enabled("t5"), tiny_batch()
    options = {"attention_mask": batch["attention_mask"], "max_new_tokens": 6}
    encoded = model.encoder(**batch, return_dict=False)
    assert model.generate(encoder_outputs=encoded, **options).equal(model.generate(batch["input_ids"], **options))


@pytest.mark.parametrize(
    "options",
    [{}, {"temperature": 0.8}, {"temperature": (0.0, 0.5), "logprob_threshold": -0.1, "return_timestamps": True}, DICT],
    ids=str,
)
def test_whisper_with_one_beam_equals_transformers(options):
    model = hlr.enable(tiny_whisper())
    ours, theirs = both(model, input_features=torch.randn(3, 8, WINDOW), max_new_tokens=8, **options)
    assert getattr(ours, "sequences", ours).equal(getattr(theirs, "sequences", theirs))


def test_int8_from_enable_applies_to_one_beam_only_where_it_can():
    options = tiny_batch() | {"max_new_tokens": 5}
    assert torch.equal(*both(hlr.enable(tiny_model("blenderbot-small"), int8=True), **options))
    assert hlr.explain(hlr.enable(tiny_model(), int8=True), **options).decoder == "native"
