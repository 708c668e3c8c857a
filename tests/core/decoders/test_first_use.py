import warnings

import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders import first_use
from hf_lengthreward.core.engine.decoding import check_search
from hf_lengthreward.core.options import Search
from tests.tiny import FAMILIES, tiny_batch, tiny_model

OPTIONS = {"num_beams": 3, "max_new_tokens": 6}
# What `forward` reads and the native decoder does not.
SURPRISES = {
    "in the decoder": lambda model: setattr(model.model.decoder.layers[1].encoder_attn, "head_dim", 16),
    "in the encoder": lambda model: setattr(model.model.encoder.layers[1].self_attn, "head_dim", 16),
    "only after the first token": lambda model: setattr(model.model.decoder.layers[1].self_attn, "head_dim", 16),
}


@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize("name", SURPRISES)
def test_a_model_that_computes_something_else_gets_the_generic_decoder_and_one_warning(name, used_before):
    model = tiny_model()
    if used_before:
        hlr.enable(model).generate(**tiny_batch(), **OPTIONS)
    SURPRISES[name](hlr.disable(model))
    expected = model.generate(**tiny_batch(), **OPTIONS)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(torch.equal(hlr.enable(model).generate(**tiny_batch(), **OPTIONS), expected) for _ in range(2))
    assert ["generic decoder is used" in str(each.message) for each in caught] == [True]
    with pytest.raises(hlr.InputError, match="int8 needs the native decoder"):
        model.generate(**tiny_batch(), **OPTIONS, int8=True)


@pytest.mark.filterwarnings("error:the slower generic decoder")
@pytest.mark.parametrize("family", ["t5", "marian"])
def test_an_edit_to_any_attentions_scaling_is_followed_by_the_native_decoder(family):
    def scores(**more):
        return model.generate(**tiny_batch(2), **OPTIONS, return_dict_in_generate=True, **more).sequences_scores

    model = hlr.enable(tiny_model(family))
    attentions = [module for module in model.modules() if hasattr(module, "scaling")]
    if not attentions:
        pytest.skip("in this version of Transformers, T5 has no scaling")
    for attention in attentions[1::2] + attentions[2:3]:  # of the encoder, to the source, and to the past
        before = scores()
        attention.scaling *= 0.5
        assert (scores() - before).abs().max() > 1e-3
        torch.testing.assert_close(scores(), scores(output_scores=True), atol=1e-4, rtol=0)  # Transformers' own loop


@pytest.mark.filterwarnings("ignore:this model is in")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("family", FAMILIES)
def test_rounding_is_no_difference(family, dtype):
    model = hlr.enable(tiny_model(family).to(dtype))
    model.generate(**tiny_batch(2), num_beams=2, max_new_tokens=1)
    assert list(first_use._verdicts[model].values()) == [True]


@pytest.mark.parametrize(("device", "precision"), [("cuda", "high"), ("cpu", "medium")])
def test_certify_refuses_products_that_are_rounded(device, precision):
    model = tiny_model()
    model.__class__ = type("Placed", (type(model),), {"device": torch.device(device)})
    check_search(model, [], Search(certify=True))
    torch.set_float32_matmul_precision(precision)
    try:
        with pytest.raises(hlr.InputError, match="TF32"):
            check_search(model, [], Search(certify=True))
    finally:
        torch.set_float32_matmul_precision("highest")
