from functools import wraps
from types import MethodType

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from transformers.integrations.neftune import activate_neftune

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders import kv_cache
from hf_lengthreward.core.decoders.choice import choose_decoder
from hf_lengthreward.core.decoders.decoder import ModelInput
from hf_lengthreward.core.decoders.generic import GenericDecoder
from hf_lengthreward.core.decoders.native import NativeDecoder
from hf_lengthreward.core.kernels import products, simd
from tests.tiny import FAMILIES, PAD, tiny_batch, tiny_model


@pytest.mark.skipif(not products._known_to_be_fast(), reason="needs our kernels")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_plain_model_gets_the_native_decoder_and_our_kernels(family):
    choice = choose_decoder(tiny_model(family))
    assert (choice.decoder, choice.kernels, choice.int8, choice.slowdowns) == ("native", simd.build.name, False, ())
    assert type(choice.make()) is NativeDecoder


@pytest.mark.filterwarnings("error")
def test_a_slower_choice_has_a_cause_and_a_cure_that_works():
    model = tiny_model().train()
    choice = choose_decoder(model)
    assert (choice.decoder, choice.kernels, type(choice.make())) == ("generic", "torch", GenericDecoder)
    assert [("training mode" in cause, cure) for cause, cure in choice.slowdowns] == [(True, "call model.eval()")]
    assert choose_decoder(model.eval()).decoder == "native"


@pytest.mark.parametrize("family", ["marian", "blenderbot-small"])
@torch.no_grad()
def test_any_decoder_gives_the_models_own_logits_if_asked(family):
    model, source = tiny_model(family), ModelInput(source=(5, 6, 7), prompt=(1,))
    decoder = choose_decoder(model, normalize=False).make()
    decoder.encode([source])
    expected = model(torch.tensor([source.source]), decoder_input_ids=torch.tensor([source.prompt])).logits[:, 0]
    torch.testing.assert_close(decoder.start(np.arange(1)), expected, atol=2e-4, rtol=0)


OPTIONS = {"num_beams": 3, "max_new_tokens": 6, "return_dict_in_generate": True}
is_native = pytest.mark.filterwarnings("error:the slower generic decoder")


@is_native
@pytest.mark.parametrize("library", [simd.library, None], ids=["c", "torch"])
@pytest.mark.parametrize("family", ["marian", "t5"])
def test_under_autocast_a_cpu_decodes_natively_in_float32(family, library, monkeypatch):
    monkeypatch.setattr(simd, "library", library)
    model = hlr.enable(tiny_model(family))
    with torch.autocast("cpu", torch.bfloat16):
        found = model.generate(**tiny_batch(), **OPTIONS)
        assert torch.is_autocast_enabled("cpu")
    expected = tiny_model(family).generate(**tiny_batch(), **OPTIONS, output_scores=True)
    torch.testing.assert_close(found.sequences_scores, expected.sequences_scores, atol=1e-4, rtol=0)


def transpose_in_memory(model):
    for weight in model.parameters():
        weight.data = weight.data.T.contiguous().T if weight.dim() == 2 else weight.data.repeat_interleave(2)[::2]


def move_into_one_unaligned_vector(model):
    flat = torch.cat([torch.zeros(1), torch.nn.utils.parameters_to_vector(model.parameters())]).detach()
    torch.nn.utils.vector_to_parameters(flat[1:], model.parameters())


def add_lora(model):
    peft = pytest.importorskip("peft")
    model.add_adapter(peft.LoraConfig(target_modules="all-linear", init_lora_weights=False))


CHANGES = {
    "gradient checkpointing": lambda model: model.enable_input_require_grads(),
    "neftune": lambda model: activate_neftune(model, 5.0),
    "more tokens": lambda model: model.resize_token_embeddings(333, mean_resizing=False),
    "new adapter": add_lora,
    "other tensors": lambda model: model.load_state_dict({k: -x for k, x in model.state_dict().items()}, assign=True),
    "strided": transpose_in_memory,
    "unaligned": move_into_one_unaligned_vector,
}


@is_native
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("family", ["marian", "t5"])
def test_what_training_does_to_a_model_keeps_the_native_decoder_and_transformers_tokens(family, change):
    model, options = hlr.enable(tiny_model(family)), tiny_batch(3) | {"max_new_tokens": 5}
    model.generate(**options)
    CHANGES[change](model)
    for mode in ({"num_beams": 3}, {"do_sample": True}):
        torch.manual_seed(0)
        found = model.generate(**options, **mode)
        torch.manual_seed(0)
        assert found.equal(type(model).generate(model, **options, **mode))


def test_dropout_in_training_mode_and_freed_weights_never_reach_the_kernels():
    model = tiny_model("t5")
    model.decoder.dropout.train()
    assert "decoder.dropout is in training mode" in choose_decoder(model).slowdowns[0].cause
    model.eval().lm_head.weight.untyped_storage().resize_(0)
    assert "lm_head has weights whose memory is freed" in choose_decoder(model).slowdowns[0].cause


@is_native
def test_accelerates_mixed_precision_is_native_but_no_other_wrapper_is(request):
    request.addfinalizer(lambda: AcceleratorState._reset_state(reset_partial_state=True))
    AcceleratorState._reset_state(reset_partial_state=True)
    model = Accelerator(mixed_precision="bf16", cpu=True).prepare(tiny_model())
    assert "forward" in vars(model)
    expected = tiny_model().generate(**tiny_batch(), **OPTIONS).sequences
    assert torch.equal(hlr.enable(model).generate(**tiny_batch(), **OPTIONS).sequences, expected)
    prepared = model.forward.__func__
    model.forward = MethodType(wraps(prepared)(lambda *args, **options: prepared(*args, **options)), model)
    assert choose_decoder(model).decoder == "generic"


@is_native
@pytest.mark.parametrize("family", ["marian", "bart", "t5"])
def test_embeddings_in_place_of_tokens_are_decoded_natively(family):
    model, batch = tiny_model(family), tiny_batch()
    batch["inputs_embeds"] = model.get_input_embeddings()(batch.pop("input_ids")).detach() + 0.1
    expected = model.generate(**batch, **OPTIONS).sequences
    assert torch.equal(hlr.enable(model).generate(**batch, **OPTIONS).sequences, expected)


@pytest.mark.skipif(not products._known_to_be_fast(), reason="needs our kernels")
@pytest.mark.parametrize("family", ["marian", "t5"])
def test_bfloat16_weights_run_on_our_kernels_as_their_float32_values_do(family):
    half, whole = (hlr.enable(tiny_model(family).bfloat16().to(dtype)) for dtype in (torch.bfloat16, torch.float32))
    assert (choose_decoder(half).kernels, choose_decoder(half).slowdowns) == (simd.build.name, ())
    found, expected = (model.generate(**tiny_batch(), **OPTIONS).sequences_scores for model in (half, whole))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


@is_native
@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize("family", ["marian", "m2m_100", "t5", "umt5"])
def test_padded_decoder_prompts_are_decoded_natively(family, sparse, monkeypatch):
    monkeypatch.setattr(kv_cache, "_sparse_products_work", lambda: sparse)
    mask = torch.tensor([[0, 0, 1], [1, 1, 1], [1, 0, 1], [1, 1, 0]])
    call = tiny_batch(4) | OPTIONS | {"decoder_input_ids": torch.tensor([[PAD, 8, 9]] * 4), "output_scores": True}
    model = tiny_model(family)
    expected, unmasked = model.generate(**call, decoder_attention_mask=mask), model.generate(**call)
    found = hlr.enable(model).generate(**call | {"output_scores": False}, decoder_attention_mask=mask)
    torch.testing.assert_close(found.sequences_scores, expected.sequences_scores, atol=1e-4, rtol=0)
    assert torch.equal(found.sequences, expected.sequences) and not torch.equal(found.sequences, unmasked.sequences)
