import pytest
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.core.models.families import why_not_native
from tests.core.generate.helpers import transformers_generate


@pytest.mark.download
def test_t5_small_gives_transformers_output_on_the_native_decoder():
    tokenizer = tf.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = hlr.enable(tf.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small"))
    texts = [f"translate English to German: {text}" for text in ("Thank you.", "The house is very small.")]
    options = dict(tokenizer(texts, padding=True, return_tensors="pt"), num_beams=4, max_new_tokens=12)
    assert why_not_native(model) is None
    assert torch.equal(model.generate(**options), transformers_generate(model, **options))


@pytest.mark.download
def test_smollm_gives_transformers_output_on_the_native_decoder():
    tokenizer = tf.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M", padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = hlr.enable(tf.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M", dtype="float32"))
    texts = [f"English: {text}\nFrench:" for text in ("Thank you.", "The house is very small.")]
    options = dict(tokenizer(texts, padding=True, return_tensors="pt"), num_beams=2, max_new_tokens=4)
    assert why_not_native(model) is None
    assert torch.equal(model.generate(**options), transformers_generate(model, **options))
