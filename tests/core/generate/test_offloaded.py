"""Models inside accelerate's hooks."""

import accelerate
import pytest
import torch

import hf_lengthreward as hlr
from tests.tiny import tiny_batch, tiny_model, tiny_texts, tiny_tokenizer
from tests.tiny_causal import tiny_causal, tiny_prompts

pytestmark = pytest.mark.filterwarnings("ignore:the slower generic decoder", "ignore:You are calling .generate")


def offloaded(model):
    assert accelerate.cpu_offload(model, execution_device="cpu").device.type == "meta"
    return model


@pytest.mark.parametrize("options", [{"num_beams": 1}, {"num_beams": 3}, {"num_beams": 3, "word_reward": 0.5}])
@pytest.mark.parametrize(("make", "batch"), [(tiny_model, tiny_batch), (lambda: tiny_causal("qwen3"), tiny_prompts)])
def test_an_offloaded_model_generates_what_it_does_in_memory(make, batch, options):
    ours, whole = (hlr.enable(x).generate(**batch(2), **options, max_new_tokens=5) for x in (offloaded(make()), make()))
    assert torch.equal(ours, whole)


def test_an_offloaded_model_translates_as_it_does_in_memory():
    models = offloaded(tiny_model()), tiny_model()
    ours, whole = (hlr.Translator(x, tiny_tokenizer(), max_new_tokens=4)(tiny_texts(2)) for x in models)
    assert ours == whole
