import numpy as np
import pytest
import torch

from hf_lengthreward.core.decoders.choice import choose_decoder
from hf_lengthreward.core.decoders.decoder import ModelInput
from hf_lengthreward.core.decoders.generic import GenericDecoder
from hf_lengthreward.core.decoders.native import NativeDecoder
from hf_lengthreward.core.kernels import products, simd
from tests.tiny import FAMILIES, tiny_model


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
