import warnings

import peft
import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.config import data
from hf_lengthreward.core.search import strategy
from tests.core.generate.test_modes import Recorder
from tests.core.generate.test_tasks import BOTH, batch
from tests.tiny import PAD, tiny_batch, tiny_model
from tests.tiny_causal import tiny_causal, tiny_prompts
from tests.tiny_whisper import WINDOW, tiny_whisper

BATCH = tiny_batch(2) | {"max_new_tokens": 3}
MASKED = {"decoder_input_ids": torch.tensor([[PAD, 9]] * 2), "decoder_attention_mask": torch.tensor([[0, 0], [1, 1]])}
RIGHT_PADDED = {name: tensor.flip(1) for name, tensor in tiny_prompts(2).items()} | {"max_new_tokens": 3}


def prefix_tuned():
    settings = peft.PrefixTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=3)
    return peft.get_peft_model(tiny_model("t5", d_kv=8), settings).eval()


@pytest.mark.parametrize(
    ("make", "call", "decoder", "cause"),
    [
        (tiny_model, BATCH, "native", None),
        (tiny_model, BATCH | {"do_sample": True}, "native", None),
        (tiny_model, BATCH | {"num_beams": 3, "word_reward": 0.5}, "native", None),
        (tiny_whisper, {"input_features": torch.ones(1, 8, WINDOW), "max_new_tokens": 3}, "native", None),
        (tiny_model, BATCH | MASKED, "generic", "decoder_attention_mask"),
        (lambda: tiny_model("blenderbot-small"), BATCH, "generic", "no native decoder"),
        (
            tiny_model,
            BATCH | {"num_beams": 3, "output_logits": True},
            "transformers",
            "output_logits with several beams",
        ),
        (tiny_model, BATCH | {"output_hidden_states": True}, "transformers", "output_hidden_states"),
        (prefix_tuned, BATCH, "generic", "generic decoder"),
        (tiny_causal, RIGHT_PADDED, "transformers", "not padded on the left"),
    ],
)
def test_explain_names_the_path_that_the_call_takes_and_a_slower_one_is_said_once(
    make, call, decoder, cause, monkeypatch
):
    model, ran, search_batch = hlr.enable(make()), [], strategy.search_batch
    monkeypatch.setattr(data, "_warned", set())
    monkeypatch.setattr(
        "hf_lengthreward.core.engine.decoding.search_batch", lambda d, *rest: ran.append(d) or search_batch(d, *rest)
    )
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found = hlr.explain(model, **call)
        assert found.decoder == decoder and not ran
        model.generate(**call), model.generate(**call)
    kinds = {"generic" if "Generic" in type(each).__name__ else "native" for each in ran}
    assert (kinds or {"transformers"}) == {decoder}
    if cause:
        assert cause in str(found) and [str(x.message) for x in said].count(str(found.slowdowns[0])) == 1


def test_explain_shows_the_setting_in_force_and_needs_no_inputs():
    model = hlr.enable(tiny_model(), hlr.LengthConfig(hlr.WordRewardScorer(0.5), 5, patience=2.0))
    assert hlr.explain(model).setting == f"beam search, num_beams=5, {hlr.WordRewardScorer(0.5)!r}, patience=2.0"
    assert hlr.explain(model, do_sample=True).setting == "sampling"
    assert hlr.explain(hlr.enable(tiny_whisper())).decoder == hlr.explain(hlr.enable(tiny_causal())).decoder == "native"
    assert hlr.explain(hlr.disable(model)).slowdowns[0].cure == "call enable(model)"


def test_explain_shows_the_tuning_of_the_inputs_task():
    model = hlr.enable(tiny_model("t5"), BOTH)
    for prefix, reward in {"w5 ": 3.0, "w5 w6 ": -2.0}.items():
        assert repr(hlr.WordRewardScorer(reward)) in hlr.explain(model, **batch([prefix])).setting
    assert repr(BOTH.scorer) in hlr.explain(model).setting


def test_explain_has_no_effects_and_refuses_what_the_call_would():
    model, streamer, state = hlr.enable(tiny_model()), Recorder(), torch.get_rng_state()
    assert hlr.explain(model, BATCH["input_ids"], do_sample=True, streamer=streamer).decoder == "native"
    assert not streamer.seen and torch.get_rng_state().equal(state)
    with pytest.raises(hlr.InputError, match="needs beam search"):
        hlr.explain(model, word_reward=0.5)
