import copy

import pytest
import torch
from peft import IA3Config, LoraConfig, get_peft_model

from hf_lengthreward.core.config.sketch import differs, sketch_of
from tests.tiny import tiny_model


def moved(model, share):
    """Each weight changes by about this share of its matrix's spread."""
    model, generator = copy.deepcopy(model), torch.Generator().manual_seed(0)
    for weight in model.parameters():
        weight.data += share * weight.data.std() * torch.randn(weight.shape, generator=generator)
    return model


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_rounding_is_no_change_but_training_is(seed, half):
    model = tiny_model("t5", seed)
    own, rounded = sketch_of(model), copy.deepcopy(model).to(half)
    assert not differs(own, sketch_of(rounded)) and not differs(own, sketch_of(rounded.float()))
    assert differs(own, sketch_of(moved(model, 1e-4))) and differs(own, sketch_of(moved(model, 0.03).to(half)))


def test_an_adapter_counts_as_merged():
    base = sketch_of(model := tiny_model("marian"))
    options = {"target_modules": ["q_proj"], "modules_to_save": ["fc1"], "init_lora_weights": False}
    model = get_peft_model(model, LoraConfig(**options))
    own = sketch_of(model.get_base_model())
    with model.disable_adapter():
        assert not differs(base, sketch_of(model.get_base_model()))
    assert differs(own, base) and not differs(own, sketch_of(model.merge_and_unload()))


@pytest.mark.parametrize(
    "adapter",
    [LoraConfig(target_modules=["q"], use_dora=True), IA3Config(target_modules=["k"], feedforward_modules=[])],
)
def test_another_kind_of_adapter_has_no_sketch(adapter):
    assert sketch_of(get_peft_model(tiny_model("t5"), adapter).get_base_model()) is None
