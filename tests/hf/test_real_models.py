import pytest
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.models import why_not_native
from tests.hf.helpers import transformers_generate


@pytest.mark.download
def test_t5_small_gives_transformers_output_on_the_native_decoder():
    tokenizer = tf.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = hlr.enable(tf.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small"))
    texts = [f"translate English to German: {text}" for text in ("Thank you.", "The house is very small.")]
    options = dict(tokenizer(texts, padding=True, return_tensors="pt"), num_beams=4, max_new_tokens=12)
    assert why_not_native(model) is None
    assert torch.equal(model.generate(**options), transformers_generate(model, **options))


def test_whisper_keeps_its_own_generate_and_takes_a_reward():
    torch.manual_seed(0)
    sizes = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "max_source_positions": 20, "vocab_size": 12}
    layers = {"encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
    ids = {"pad_token_id": 1, "eos_token_id": 1, "bos_token_id": 1, "decoder_start_token_id": 2}
    config = tf.WhisperConfig(**sizes, **layers, **ids, begin_suppress_tokens=None, init_std=0.3)
    model = tf.WhisperForConditionalGeneration(config).eval()
    audio, options = torch.randn(3, 80, 40), {"num_beams": 4, "max_new_tokens": 8, "num_return_sequences": 2}
    expected = model.generate(audio, **options)
    assert torch.equal(hlr.enable(model).generate(audio, **options), expected)
    short, long = (model.generate(audio, **options, word_reward=g, beam_style="exhaustive") for g in (-9, 9))
    assert short.shape[1] < long.shape[1]
