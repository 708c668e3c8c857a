import numpy as np
import pytest
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders.whisper import WhisperDecoder
from hf_lengthreward.core.models.families import why_not_native
from tests.core.generate.helpers import transformers_generate
from tests.tiny_whisper import END, START, WINDOW, tiny_whisper

SHORT, LONG = (torch.randn(3, 8, n, generator=torch.Generator().manual_seed(n)) * 3 for n in (WINDOW, 110))
LONG_AUDIO = {
    "input_features": LONG,
    "attention_mask": (torch.arange(110) < torch.tensor([[110], [60], [95]])).long(),
    "return_timestamps": True,
}
OPTIONS = {"input_features": SHORT, "num_beams": 3, "max_new_tokens": 7}


@pytest.fixture(scope="module")
def model():
    return hlr.enable(tiny_whisper())


@pytest.fixture
def windows_encoded(monkeypatch):
    counts, listen = [], WhisperDecoder.listen
    monkeypatch.setattr(
        WhisperDecoder, "listen", lambda self, x: counts.extend([len(x)] * (x.shape[2] >= WINDOW)) or listen(self, x)
    )
    return counts


CALLS = {
    "detecting the language": {},
    "a language for each clip": {"language": ["de", "en", "fr"], "task": "translate"},
    "timestamps": {"return_timestamps": True},
    "a prompt": {"prompt_ids": torch.tensor([47, *range(6, 20)])},
    "two outputs": {"num_return_sequences": 2},
    "two outputs and a mask": {"num_return_sequences": 2, "attention_mask": torch.ones(3, WINDOW, dtype=torch.long)},
    "long audio": LONG_AUDIO,
    "long audio after its own text": LONG_AUDIO | {"condition_on_prev_tokens": True},
    "skipping silence": LONG_AUDIO | {"no_speech_threshold": 0.002, "logprob_threshold": -1.6, "temperature": 0.0},
    "retrying by sampling": LONG_AUDIO | {"logprob_threshold": -1.6, "temperature": (0.0, 0.6)},
}


@pytest.mark.parametrize("name", CALLS)
def test_the_output_is_that_of_transformers(model, name, windows_encoded):
    torch.manual_seed(0)
    expected = transformers_generate(model, **OPTIONS | CALLS[name])
    torch.manual_seed(0)
    assert torch.equal(model.generate(**OPTIONS | CALLS[name]), expected)
    assert windows_encoded


def test_scores_after_padded_prompts_are_those_of_forward(model):
    prompts = torch.tensor([[47, 8, 9, START], [END, END, 47, START], [END, 47, 7, START]])
    options = OPTIONS | {"decoder_input_ids": prompts, "decoder_attention_mask": prompts != END}
    options |= {"return_dict_in_generate": True, "output_scores": True}
    ours = tf.GenerationMixin.generate(model, **options, custom_generate=hlr.beam_search)
    theirs = tf.GenerationMixin.generate(model, **options)
    assert why_not_native(model) is None
    torch.testing.assert_close(ours.sequences_scores, theirs.sequences_scores, atol=1e-4, rtol=0)


def test_a_clip_is_encoded_once_for_its_language_its_silence_and_two_outputs(model, windows_encoded):
    model.generate(**OPTIONS, num_return_sequences=2, force_unique_generate_call=True)
    thresholds = {"no_speech_threshold": 0.5, "logprob_threshold": -9.0, "temperature": 0.0}
    model.generate(**OPTIONS, **thresholds, force_unique_generate_call=True)
    assert windows_encoded == [3, 3]


def test_a_model_with_hooks_runs_its_own_encoder_once():
    model, calls = hlr.enable(tiny_whisper()), []
    expected = transformers_generate(model, **OPTIONS, force_unique_generate_call=True)
    model.get_encoder().register_forward_hook(lambda *_: calls.append(1))
    assert torch.equal(model.generate(**OPTIONS, force_unique_generate_call=True), expected)
    assert len(calls) == 1


@pytest.mark.parametrize("options", [{}, {"num_return_sequences": 2}, {"return_timestamps": True}, {"int8": True}])
def test_a_reward_makes_it_say_more(model, options):
    options = OPTIONS | options | {"beam_style": "exhaustive", "force_unique_generate_call": True}
    short, long = (model.generate(**options, word_reward=reward) for reward in (-9, 9))
    assert len(short) == 3 * options.get("num_return_sequences", 1)
    assert short.shape[1] < long.shape[1]


def test_a_forward_that_computes_something_else_is_noticed(monkeypatch):
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda x, **_: 1.5 * x)
    model = hlr.enable(tiny_whisper())
    with pytest.warns(UserWarning, match="generic decoder"):
        assert torch.equal(model.generate(**OPTIONS), transformers_generate(model, **OPTIONS))


@pytest.mark.download
def test_the_speech_pipeline_of_whisper_tiny_gives_the_same_chunks(windows_encoded):
    recognise = tf.pipeline("automatic-speech-recognition", "openai/whisper-tiny", device="cpu")
    hum = np.sin(np.arange(32_000, dtype=np.float32) / 9)
    options = {"return_timestamps": True, "generate_kwargs": {"num_beams": 2, "max_new_tokens": 8, "language": "en"}}
    expected = recognise(hum, **options)
    hlr.enable(recognise.model)
    assert recognise(hum, **options) == expected
    assert windows_encoded
