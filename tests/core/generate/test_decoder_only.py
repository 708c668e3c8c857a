import warnings

import pytest
import torch
from peft import LoraConfig, PromptTuningConfig, get_peft_model

import hf_lengthreward as hlr
from hf_lengthreward.core.options import FAST
from tests.core.generate.helpers import tokens, transformers_generate
from tests.tiny import EOS
from tests.tiny_causal import GENERIC, INSTRUCTION, NATIVE, tiny_causal, tiny_prompts, unpadded

BATCH = tiny_prompts()
WIDTH = BATCH["input_ids"].shape[1]
OPTIONS = {"num_beams": 3, "max_new_tokens": 10}


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def model(request):
    return hlr.enable(tiny_causal(request.param))


def runs_on_our_loop(model, **options):
    return hasattr(model.generate(**options, return_dict_in_generate=True), "sequences_cut")


@torch.no_grad()
def teacher_forced(model, prompt, output):
    log_probs = model(torch.tensor([prompt + output])).logits[0, len(prompt) - 1 :].log_softmax(-1)
    return log_probs[range(len(output)), list(output)].sum().item()


@pytest.mark.parametrize("family", [*NATIVE, *GENERIC])
def test_a_padded_batch_gives_transformers_outputs_and_scores(family):
    model, options = hlr.enable(tiny_causal(family)), BATCH | OPTIONS | {"num_return_sequences": 2}
    ours = model.generate(**options, return_dict_in_generate=True)
    theirs = transformers_generate(model, **options, return_dict_in_generate=True, output_scores=True)
    assert torch.equal(ours.sequences, theirs.sequences)
    assert len(ours.sequences_cut) == 10
    torch.testing.assert_close(ours.sequences_scores, theirs.sequences_scores, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 3.0, "no_repeat_ngram_size": 1},
        {"min_new_tokens": 6, "bad_words_ids": [[5, 9], [20]]},
        {"max_new_tokens": None, "max_length": WIDTH + 4, "min_length": WIDTH + 2},
        {"prefix_allowed_tokens_fn": lambda place, ids: [EOS, *ids[-9:].tolist(), 10 + place]},
        {"eos_token_id": list(range(1, 30)), "use_cache": False},
        tiny_prompts(instruction=""),
        tiny_prompts(1),
    ],
)
def test_settings_that_read_the_prompt_see_what_they_see_in_transformers(model, options):
    options = BATCH | OPTIONS | options
    assert runs_on_our_loop(model, **options)
    assert torch.equal(model.generate(**options), transformers_generate(model, **options))


@pytest.mark.parametrize(
    "search",
    [
        {},
        {"beam_style": "exhaustive"},
        {"certify": True, "max_beams": 12},
        {"beam_margin": 2.0},
        {"force_words_ids": [[9, 8]]},
    ],
)
def test_a_reward_counts_generated_tokens_only(model, search):
    found = model.generate(**BATCH, **OPTIONS, **search, word_reward=0.7, return_dict_in_generate=True)
    outputs = tokens(found.sequences, WIDTH)
    expected = [
        teacher_forced(model, *pair) + 0.7 * len(pair[1]) for pair in zip(unpadded(BATCH), outputs, strict=True)
    ]
    assert found.sequences_scores.tolist() == pytest.approx(expected, abs=1e-3)


def test_fast_prunes_but_leaves_int8_to_be_asked_for():
    model = hlr.enable(tiny_causal())

    def scores(**options):
        return model.generate(**BATCH, **OPTIONS, **options, return_dict_in_generate=True).sequences_scores.tolist()

    assert scores(fast=True) == scores(**FAST) != scores(fast=True, int8=True)


def test_the_source_is_the_text_where_the_caller_names_it(model):
    options = BATCH | {"num_beams": 2, "beam_scorer": hlr.BoundedRewardScorer(2.0, 1.0), "suppress_tokens": [EOS]}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = model.generate(**options, source_ids=[[7], [7, 8]] * 2 + [[7]], return_dict_in_generate=True)
    assert (found.beam_indices >= 0).sum(1).tolist() == [13, 16, 13, 16, 13]  # 3·n + 10
    assert (found.sequences_scores - found.sequences_log_probs).tolist() == pytest.approx([2, 4, 2, 4, 2], abs=1e-4)
    with pytest.warns(UserWarning, match="source_ids"):
        model.generate(**options, max_new_tokens=2)
    with pytest.raises(hlr.InputError, match="each of the 5 prompts"):
        model.generate(**options, source_ids=[7, 8, 9, 7, 8])


def test_the_instruction_is_read_once_and_each_text_once_however_wide_the_beam():
    model, read = hlr.enable(tiny_causal("gpt2")), []
    model.generate(**BATCH, num_beams=2, max_new_tokens=1)  # the first use has a check of its own
    model.get_input_embeddings().register_forward_pre_hook(lambda _, args: read.append(tuple(args[0].shape)))
    model.generate(**BATCH, num_beams=100, max_new_tokens=1)  # in batches of two
    shared = len(INSTRUCTION.split())
    assert read[0] == (1, shared)
    assert sum(rows * columns for rows, columns in read[1:]) <= 5 * (WIDTH - shared)


def test_an_adapter_is_decoded_with():
    config = LoraConfig(task_type="CAUSAL_LM", target_modules=["v_proj"], init_lora_weights=False)
    model = get_peft_model(tiny_causal(), config).eval()
    expected = model.generate(**BATCH, **OPTIONS)
    assert runs_on_our_loop(hlr.enable(model), **BATCH, **OPTIONS)
    assert torch.equal(model.generate(**BATCH, **OPTIONS), expected)


def prompt_tuned():
    return get_peft_model(tiny_causal(), PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)).eval()


@pytest.mark.filterwarnings("ignore:Position ids")
@pytest.mark.parametrize(
    ("make", "inputs", "reason"),
    [
        (lambda: tiny_causal("mamba"), BATCH, "another state"),
        (lambda: tiny_causal("bart"), BATCH, "other scores"),
        (prompt_tuned, BATCH, "prompt-learning"),
        (tiny_causal, {name: tensor.flip(1) for name, tensor in BATCH.items()}, "padded on the left"),
        (tiny_causal, {"inputs_embeds": torch.ones(2, 3, 32)}, "inputs_embeds"),
        (tiny_causal, BATCH | {"position_ids": 2 * BATCH["attention_mask"].cumsum(1)}, "position_ids"),
    ],
)
def test_what_we_cannot_run_goes_to_transformers_or_is_refused_under_a_correction(make, inputs, reason):
    model, options = make(), inputs | {"num_beams": 2, "max_new_tokens": 3}
    expected = model.generate(**options)
    assert torch.equal(hlr.enable(model).generate(**options), expected)
    with pytest.raises(hlr.InputError, match=reason):
        model.generate(**options, word_reward=0.5)


def test_the_loop_needs_no_enable():
    model = tiny_causal()
    found = model.generate(**BATCH, **OPTIONS, custom_generate=hlr.beam_search, word_reward=1.0)
    assert torch.equal(found, hlr.enable(model).generate(**BATCH, **OPTIONS, word_reward=1.0))
