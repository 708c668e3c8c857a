import pytest
import torch

import hf_lengthreward as hlr
from tests.tiny import tiny_batch, tiny_model
from tests.tiny_causal import tiny_causal, tiny_prompts

OPTIONS = {"num_beams": 2, "max_new_tokens": 3}
MISTAKES = {
    "too short": lambda mask: mask[:, 1:],
    "too long": lambda mask: mask.repeat(1, 2),
    "one row": lambda mask: mask[mask.sum(1).argmin()][None],
    "too many rows": lambda mask: mask.repeat(2, 1),
}


@pytest.mark.parametrize("family", ["marian", "blenderbot-small", "qwen3"])
def test_a_mask_of_the_wrong_shape_is_refused_with_both_shapes(family):
    model, batch = (tiny_causal(family), tiny_prompts(3)) if family == "qwen3" else (tiny_model(family), tiny_batch(3))
    for mistake in MISTAKES.values():
        mask = mistake(batch["attention_mask"])
        with pytest.raises(hlr.InputError) as raised:
            hlr.enable(model).generate(batch["input_ids"], attention_mask=mask, **OPTIONS)
        assert f"shape {tuple(mask.shape)}, but the input needs {tuple(batch['input_ids'].shape)}" in str(raised.value)


def test_the_mask_of_given_encoder_outputs_is_checked_too():
    model, batch = hlr.enable(tiny_model()), tiny_batch(3)
    encoded = model.get_encoder()(**batch)
    with pytest.raises(hlr.InputError, match="attention_mask has the shape"):
        model.generate(encoder_outputs=encoded, attention_mask=batch["attention_mask"][:, 1:], **OPTIONS)


def test_one_row_of_ones_is_ignored_as_in_transformers():
    model, ids = tiny_model(), tiny_batch(3)["input_ids"]
    expected = model.generate(ids, attention_mask=torch.ones_like(ids[:1]), **OPTIONS)
    assert torch.equal(hlr.enable(model).generate(ids, attention_mask=torch.ones_like(ids[:1]), **OPTIONS), expected)
