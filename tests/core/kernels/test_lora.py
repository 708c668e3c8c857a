"""Unmerged adapters run natively. The expected scores are those of PEFT's own `forward`."""

import copy

import pytest
import torch
from peft import IA3Config, LoraConfig, get_peft_model

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders.choice import choose_decoder
from hf_lengthreward.core.decoders.gpu import GpuDecoder, read_in_place
from hf_lengthreward.core.decoders.native import NativeDecoder, OutputLayer, read_network
from hf_lengthreward.core.kernels import linear
from tests.core.decoders.test_native import largest_error, random_walk
from tests.tiny import tiny_batch, tiny_model
from tests.tiny_causal import tiny_causal
from tests.tiny_whisper import tiny_whisper

OPTIONS = {"num_beams": 3, "max_new_tokens": 6}
MAKERS = {
    "native": None,
    "gpu": lambda model: GpuDecoder(model, read_in_place(model)),
    "no copy": lambda model: NativeDecoder(model, read_network(model, product=linear.plain_product)),
}


def config(**options):
    defaults = {"task_type": "SEQ_2_SEQ_LM", "target_modules": "all-linear", "init_lora_weights": False, "r": 4}
    return LoraConfig(**defaults | {"lora_alpha": 2} | options)


def adapted(family="marian", **options):
    return get_peft_model(tiny_model(family), config(**options)).eval()


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("marian", {"lora_dropout": 0.5, "lora_bias": True}),
        ("flan_t5", {"use_rslora": True}),
        ("t5", {"target_modules": ["q", "v", "lm_head"], "rank_pattern": {"v": 2}}),
    ],
)
def test_the_scores_are_those_of_the_adapted_model(family, options, maker):
    model = adapted(family, **options)
    assert choose_decoder(model).decoder == "native"
    assert largest_error(model.get_base_model(), tiny_batch(), steps=3, make=MAKERS[maker]) < 3e-4


def test_every_change_of_adapters_between_calls_is_followed_and_the_model_stays_as_it_is():
    model, seen = adapted(), []
    model.add_adapter("other", config(target_modules=["v_proj", "fc1"]))
    layer = model.eval().get_base_model().model.decoder.layers[0].fc1

    def check():
        before = copy.deepcopy(model.state_dict())
        assert choose_decoder(model).decoder == "native"
        ((ours, theirs),) = random_walk(model.get_base_model(), tiny_batch(), steps=1)
        torch.testing.assert_close(ours, theirs, atol=3e-4, rtol=0)
        assert all(torch.equal(weight, before[name]) for name, weight in model.state_dict().items())
        seen.append(ours)

    check()
    layer.lora_B["default"].weight.data *= 2  # as training does
    check()
    layer.set_scale("default", 3)
    check()
    model.set_adapter("other")
    check()
    with model.disable_adapter():
        check()
    model.base_model.set_adapter(["default", "other"])
    check()
    assert all((a - b).abs().max() > 0.01 for i, a in enumerate(seen) for b in seen[:i])
    model.merge_adapter()
    check()
    torch.testing.assert_close(seen[-1], seen[-2], atol=3e-4, rtol=0)


@pytest.mark.parametrize(
    "other",
    [
        config(use_dora=True),
        config(modules_to_save=["lm_head"]),
        config(target_modules=["embed_tokens"]),
        IA3Config(task_type="SEQ_2_SEQ_LM", init_ia3_weights=False),
    ],
)
def test_other_adapters_get_the_generic_decoder_and_its_cure(other):
    model = get_peft_model(tiny_model("t5"), other).eval()
    expected = model.generate(**tiny_batch(2), **OPTIONS)
    with pytest.warns(UserWarning, match="generic decoder.*merge_and_unload"):
        assert torch.equal(hlr.enable(model).generate(**tiny_batch(2), **OPTIONS), expected)
    assert choose_decoder(model.merge_and_unload()).decoder == "native"


@pytest.mark.skipif(not linear.best_kernel(int8=True), reason="this build of torch has no int8 kernels")
def test_int8_rounds_the_adapted_weights():
    model = adapted(target_modules=["fc1", "v_proj", "lm_head"])
    ((ours, _),) = random_walk(model.get_base_model(), tiny_batch(), steps=1, int8=True)
    ((expected, _),) = random_walk(model.merge_and_unload(), tiny_batch(), steps=1, int8=True)
    assert (ours - expected).abs().mean() < 0.01


def test_with_no_room_for_the_merged_weights_the_adapter_still_applies(monkeypatch):
    monkeypatch.setattr(linear, "_fresh_kernel", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert largest_error(adapted().get_base_model(), tiny_batch(), steps=3) < 3e-4


@pytest.mark.parametrize("kind", ["seq2seq", "causal", "whisper"])
def test_generate_on_a_peft_model_is_native_and_gives_pefts_tokens(kind, monkeypatch):
    base, inputs, task = {
        "seq2seq": (tiny_model, tiny_batch(3), "SEQ_2_SEQ_LM"),
        "causal": (tiny_causal, {"input_ids": torch.tensor([[5, 6, 7], [9, 8, 7]])}, "CAUSAL_LM"),
        "whisper": (tiny_whisper, {"input_features": torch.arange(2.0 * 8 * 40).sin().view(2, 8, -1)}, None),
    }[kind]
    model, starts = get_peft_model(base(), config(task_type=task)).eval(), []
    expected = model.generate(**inputs, **OPTIONS)
    monkeypatch.setattr(OutputLayer, "__call__", lambda *args, own=OutputLayer.__call__: starts.append(1) or own(*args))
    assert torch.equal(hlr.enable(model).generate(**inputs, **OPTIONS), expected) and len(starts) > 3
