"""Whatever is done to a model, we decode with what its `forward` now computes."""

import gc
import weakref

import pytest
import torch
import transformers as tf
from peft import LoraConfig, PrefixTuningConfig, get_peft_model

import hf_lengthreward as hlr
from hf_lengthreward.core.kernels import linear, simd
from hf_lengthreward.core.models.families import why_not_native
from tests.tiny import tiny_batch, tiny_model

OPTIONS = {"num_beams": 3, "max_new_tokens": 6, "min_new_tokens": 4, "return_dict_in_generate": True}


def scores(model):
    return model.generate(**tiny_batch(3), **OPTIONS).sequences_scores


def transformers_scores(model):
    return model.generate(**tiny_batch(3), **OPTIONS, output_scores=True).sequences_scores  # never on our loop


def first_layer(model):
    return model.model.decoder.layers[0]


def train(model):
    model(**tiny_batch(), labels=tiny_batch(seed=1)["input_ids"]).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()


def swap_two_rows_through_data(model):
    weight = first_layer(model).fc1.weight.data
    weight[[0, 1]] = weight[[1, 0]]


def reverse_columns_through_data(model):
    weight = first_layer(model).fc2.weight.data
    weight.copy_(weight.unflatten(1, (-1, 4)).flip(1).flatten(1))


def lora(model):
    config = LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["v_proj"], init_lora_weights=False)
    return get_peft_model(model, config).eval()


class Doubled(torch.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def sharpen_attention(model):
    def sharp(module, query, key, value, mask, **options):
        return tf.AttentionInterface()["sdpa"](module, 3 * query, key, value, mask, **options)

    tf.AttentionInterface.register("sharp", sharp)
    model.set_attn_implementation("sharp")


CHANGES = {
    "an attention function of the user's": (sharpen_attention, False),
    "one of three fused layers without its bias": (
        lambda m: setattr(first_layer(m).self_attn.q_proj, "bias", None),
        True,
    ),
    "a training step": (train, True),
    "load_state_dict": (lambda model: model.load_state_dict(tiny_model(seed=1).state_dict()), True),
    "a write through .data": (swap_two_rows_through_data, True),
    "a permutation of columns": (reverse_columns_through_data, True),
    "rounding by .to()": (lambda model: model.to(torch.float8_e5m2).to(torch.float32), True),
    "a new layer": (lambda model: setattr(first_layer(model), "fc1", torch.nn.Linear(32, 48).eval()), True),
    "a merged adapter": (lambda model: lora(model).merge_and_unload(), True),
    "an adapter": (lora, True),
    "a hook": (lambda model: first_layer(model).fc1.register_forward_hook(lambda _, __, out: -out), False),
    "a subclassed layer": (lambda model: setattr(first_layer(model).fc1, "__class__", Doubled), False),
    "a replaced forward": (lambda model: setattr(first_layer(model).fc2, "forward", lambda x: x[..., :32]), False),
}


@pytest.mark.parametrize(
    "library", [*dict.fromkeys([simd.library, None])], ids=lambda library: "c" if library else "torch"
)
@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16], ids=["borrowed", "copied"])
def test_a_change_to_the_model_is_never_missed(stored, name, library, monkeypatch):
    monkeypatch.setattr(simd, "library", library)
    monkeypatch.setattr(linear, "_BYTES_FOR_A_STEP", 0)
    change, stays_native = CHANGES[name]
    model = hlr.enable(tiny_model().to(stored).float())
    before = scores(model)
    change(model)
    assert (why_not_native(model) is None) == stays_native
    torch.testing.assert_close(scores(model), transformers_scores(model), atol=1e-4, rtol=0)
    assert (scores(model) - before).abs().max() > 1e-3


@pytest.mark.parametrize("kind", ["lora", "prefix"])
def test_a_peft_model_can_be_enabled(kind):
    prefix = PrefixTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=3)
    model = lora(tiny_model()) if kind == "lora" else get_peft_model(tiny_model("t5", d_kv=8), prefix).eval()
    expected = model.generate(**tiny_batch(3), num_beams=3, max_new_tokens=8)
    assert torch.equal(hlr.enable(model).generate(**tiny_batch(3), num_beams=3, max_new_tokens=8), expected)
    assert len(model.generate(**tiny_batch(3), num_beams=3, word_reward=0.5, max_new_tokens=8)) == 3


def test_a_batch_of_mixed_adapters_goes_to_transformers():
    model, options = lora(tiny_model()), tiny_batch(2) | {"num_beams": 3, "max_new_tokens": 6}
    options["adapter_names"] = ["default", "__base__"]
    expected = model.generate(**options)
    assert torch.equal(hlr.enable(model).generate(**options), expected)
    with pytest.raises(hlr.InputError, match="adapter_names"):
        model.generate(**options, word_reward=0.5)


def test_asking_for_hidden_states_once_does_not_cost_the_native_decoder():
    model = tiny_model()
    model(**tiny_batch(), labels=tiny_batch()["input_ids"], output_hidden_states=True)
    assert why_not_native(model) is None


@pytest.mark.skipif(not linear.best_kernel(int8=False), reason="this build of torch prepares no weights")
def test_copies_are_made_once_and_freed_with_the_model_or_by_disable():
    def kernels(model):
        return [weakref.ref(kept.kernel) for kept in linear._prepared[model].values()]

    model = hlr.enable(tiny_model().bfloat16().float())
    scores(model)
    first = kernels(model)
    scores(model)
    assert kernels(model) == first
    hlr.disable(model)
    assert not any(kernel() for kernel in first)

    scores(hlr.enable(model))
    second = kernels(model)
    del model
    gc.collect()
    assert second
    assert not any(kernel() for kernel in second)


def test_a_patched_class_or_position_bias_means_the_generic_decoder(monkeypatch):
    t5, marian = tiny_model("t5"), tiny_model()
    t5.decoder.block[0].layer[0].SelfAttention.compute_bias = lambda *args, **options: 0
    monkeypatch.setattr(type(first_layer(marian)), "forward", lambda self, x, *args, **options: x)
    assert "compute_bias" in why_not_native(t5).cause and "patched" in why_not_native(marian).cause


@pytest.mark.skipif(not linear.best_kernel(int8=False), reason="this build of torch prepares no weights")
def test_replaced_layers_leave_nothing_behind():
    model, counts = hlr.enable(tiny_model().bfloat16().float()), set()
    for _ in range(4):
        first_layer(model).self_attn.v_proj = torch.nn.Linear(32, 32).bfloat16().float().eval()
        scores(model)
        counts.add(len(linear._prepared[model]))
    assert len(counts) == 1


def test_with_no_room_for_packed_weights_the_models_own_are_used(monkeypatch):
    monkeypatch.setattr(linear, "best_kernel", lambda int8: lambda weight: torch.empty(2**60, dtype=torch.uint8))
    model = hlr.enable(tiny_model())
    torch.testing.assert_close(scores(model), transformers_scores(model), atol=1e-4, rtol=0)


def copied_bytes(model):
    kernels = [kept.kernel for kept in linear._prepared.get(model, {}).values()]
    return sum(2 * kernel.shape[0] * kernel.shape[1] for kernel in kernels)  # in bfloat16


@pytest.mark.skipif(linear.best_kernel(int8=False) is not simd.Panels, reason="needs our kernels")
def test_the_matrices_of_a_step_are_copied_only_if_all_fit_and_change_no_bit(monkeypatch):
    model = hlr.enable(tiny_model())
    layers = [each for each in (*model.get_decoder().modules(), model.lm_head) if isinstance(each, torch.nn.Linear)]
    size = sum(layer.weight.nbytes for layer in layers)
    monkeypatch.setattr(linear, "_BYTES_FOR_A_STEP", size)
    expected = scores(model)
    assert 2 * copied_bytes(model) == size
    monkeypatch.setattr(linear, "_BYTES_FOR_A_STEP", size - 1)
    assert torch.equal(scores(model), expected) and copied_bytes(model) == 0


@pytest.mark.skipif(linear.best_kernel(int8=False) is not simd.Panels, reason="needs our kernels")
def test_other_copies_take_a_quarter_of_the_model_at_most_and_change_no_bit(monkeypatch):
    monkeypatch.setattr(linear, "_BYTES_FOR_A_STEP", 0)
    plain, model = hlr.enable(tiny_model()), hlr.enable(tiny_model().bfloat16().float())
    scores(plain)
    assert copied_bytes(plain) == 0
    expected, quarter = scores(model), sum(weight.nbytes for weight in model.parameters()) / 4
    assert copied_bytes(model) > quarter
    monkeypatch.setattr(linear, "_BYTES_FOR_COPIES", 0)
    assert torch.equal(scores(model), expected) and 0.9 * quarter < copied_bytes(model) <= quarter
    monkeypatch.setattr(linear, "_SHARE_FOR_COPIES", 0)
    assert torch.equal(scores(model), expected) and copied_bytes(model) == 0
