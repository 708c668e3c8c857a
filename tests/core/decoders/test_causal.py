"""The decoders of decoder-only models, against `forward` on each whole sequence."""

import numpy as np
import pytest
import torch
from transformers.models.llama import modeling_llama

from hf_lengthreward.core.decoders import causal as native
from hf_lengthreward.core.decoders.causal import GenericCausalDecoder, NativeCausalDecoder
from hf_lengthreward.core.decoders.choice import decoder_maker
from hf_lengthreward.core.decoders.decoder import ModelInput
from tests.tiny import VOCAB
from tests.tiny_causal import GENERIC, NATIVE, tiny_causal, tiny_prompts, unpadded


def check_random_walk(model, decoder, contexts, seed, steps=5, atol=1e-4):
    """Sentences start in any order, and rows branch, die and change places at random."""
    random = np.random.default_rng(seed)
    decoder.encode([ModelInput(source=(), prompt=(), context=context) for context in contexts])
    for owners in (np.arange(len(contexts)), random.permutation(len(contexts))[:2]):
        rows, found = [contexts[owner] for owner in owners], decoder.start(owners)
        for _ in range(steps):
            for row in random.choice(len(rows), 2):
                expected = model(torch.tensor([rows[row]])).logits[0, -1].float().log_softmax(-1)
                torch.testing.assert_close(found[row], expected, atol=atol, rtol=0)
            kept = random.permutation(np.unique(owners))[random.integers(2) if len(set(owners)) > 1 else 0 :]
            parents = np.concatenate([random.choice(np.flatnonzero(owners == s), random.integers(1, 30)) for s in kept])
            tokens, owners = random.integers(VOCAB, size=len(parents)), owners[parents]
            rows = [(*rows[parent], token) for parent, token in zip(parents, tokens, strict=True)]
            found = decoder.step(tokens, parents)


def maker(model, **options):
    return decoder_maker(model, [ModelInput(source=(), prompt=())], **options)


@torch.inference_mode()
@pytest.mark.parametrize("family", [*NATIVE, *GENERIC])
def test_every_row_has_the_scores_of_forward(family):
    model = tiny_causal(family)
    decoder = maker(model)()
    assert isinstance(decoder, NativeCausalDecoder if family in NATIVE else GenericCausalDecoder)
    check_random_walk(model, decoder, unpadded(tiny_prompts()), seed=len(family))


@torch.inference_mode()
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_batches_whose_prefixes_grow_shrink_and_vanish(family, monkeypatch):
    monkeypatch.setattr(native, "_TOKENS_AT_ONCE", 4)
    model = tiny_causal(family)
    new_decoder = maker(model)
    batches = [[(5, 6, 7, 8), (5, 6, 9)], [(5, 6, 7, 8, 9, 4, 4, 4)] * 2, [(5, 7), (5, 6, 7)], [(5,), (5, 6)], [(9, 8)]]
    for seed, contexts in enumerate(batches):
        check_random_walk(model, new_decoder(), contexts, seed, steps=2)


@torch.inference_mode()
@pytest.mark.parametrize(("dtype", "int8"), [(torch.bfloat16, False), (torch.float16, False), (torch.float32, True)])
def test_less_precision_gives_nearly_the_same_scores(dtype, int8):
    model = tiny_causal("qwen3").to(dtype)
    check_random_walk(model, maker(model, int8=int8)(), unpadded(tiny_prompts()), seed=0, steps=2, atol=1.0)


def test_a_sliding_window_goes_to_the_generic_decoder():
    assert isinstance(maker(tiny_causal("mistral", sliding_window=4))(), GenericCausalDecoder)


def test_a_forward_that_computes_something_else_is_noticed(monkeypatch):
    monkeypatch.setattr(modeling_llama, "rotate_half", lambda x: x.flip(-1))
    with pytest.warns(UserWarning, match="generic decoder"):
        assert isinstance(maker(tiny_causal())(), GenericCausalDecoder)
