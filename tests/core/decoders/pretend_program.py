"""Decodes on the CPU and on the pretend device, and prints what `test_gpu.py` checks."""

import copy
import json
import warnings
from functools import partial

import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders import graphs
from hf_lengthreward.core.engine import decode
from hf_lengthreward.core.options import Search
from tests.core.decoders.pretend_device import DEVICE, PretendDevice
from tests.core.search.test_device import posed, with_lora
from tests.tiny import EOS, PAD, tiny_batch, tiny_model, tiny_texts, tiny_tokenizer
from tests.tiny_causal import tiny_causal, tiny_prompts
from tests.tiny_rewards import random_rewards
from tests.tiny_whisper import WINDOW, tiny_whisper

OPUS_MT = {"bad_words_ids": [[PAD]], "forced_eos_token_id": EOS, "renormalize_logits": True}
REPETITION = {"renormalize_logits": True, "repetition_penalty": 1.2, "no_repeat_ngram_size": 2}
CASES = {
    "plain": ("marian", OPUS_MT),
    "greedy": ("marian", OPUS_MT | {"num_beams": 1}),
    "repetition": ("bart", {"repetition_penalty": 1.3, "bad_words_ids": [[5, 6], [7]], "search_ratio": 1.0}),
    "a cache that grows": ("t5", {"min_new_tokens": 70, "max_new_tokens": 70, "no_repeat_ngram_size": 2}),
    "a norm first": ("m2m_100", {"forced_bos_token_id": 7}),
    "position biases": ("umt5", {"word_reward": 0.5}),
    "ragged": ("t5", {"beam_margin": 1.5, "merge_suffix": 2}),
    "a wide beam": ("t5", {"num_beams": 40}),
    "certified": ("marian", {"certify": True, "max_beams": 16, "word_reward": 0.0}),
    "every ending": ("marian", {"beam_style": "exhaustive", "copy_guard": True}),
    "processors": ("bart", {"no_repeat_ngram_size": 2, "suppress_tokens": [5, 6], "min_new_tokens": 3}),
    "allowed tokens": ("marian", {"prefix_allowed_tokens_fn": lambda place, ids: [10 + place, 20, 21]}),
    "the generic decoder": ("blenderbot-small", {}),
}


def generate(model, options, device, batch=None):
    batch = {name: tensor.to(device) for name, tensor in (batch or tiny_batch(4)).items()}
    output = hlr.enable(copy.deepcopy(model).to(device)).generate(
        **batch, **{"num_beams": 3, "max_new_tokens": 6} | options
    )
    output = getattr(output, "sequences", output)
    assert output.device == device
    return output.cpu().tolist()


def translate(model, device):
    translator = hlr.Translator(copy.deepcopy(model).to(device), tiny_tokenizer(), num_beams=3, max_new_tokens=8)
    return translator(tiny_texts(4))


def rewarded(model, device):
    model, search = copy.deepcopy(model).to(device), Search(max_new_tokens=8, rewards=random_rewards(model))
    return [[each.tokens for each in sentence.candidates] for sentence in decode(model, posed(model, search), search)]


def count_steps(model, mode, **options):
    """What 8 more steps cost, and the whole call. No hypothesis ends before the cap."""
    model = hlr.enable(copy.deepcopy(model).to(DEVICE))
    batch = {name: tensor.to(DEVICE) for name, tensor in tiny_batch(4).items()}
    costs = []
    for steps in (6, 8, 16):  # the first call has the checks
        before = mode.counts.copy()
        model.generate(**batch, **OPUS_MT | {"num_beams": 4} | options, min_new_tokens=steps, max_new_tokens=steps)
        costs.append(mode.counts - before)
    return {"step": {name: count / 8 for name, count in (costs[2] - costs[1]).items()}, "call": costs[2]}


def bytes_for_each_logit(dtype, mode, **options):
    """All the memory that a call takes, for a model that is little else than its vocabulary."""
    model = tiny_model("marian", vocab_size=20_001, d_model=8, decoder_layers=1).to(dtype).to(DEVICE)
    batch = {name: tensor.to(DEVICE) for name, tensor in tiny_batch(8).items()}
    mode.peak_bytes = 0
    hlr.enable(model).generate(**batch, **options | {"num_beams": 4, "max_new_tokens": 2})
    peak, mode.peak_bytes = mode.peak_bytes, None
    return peak / (8 * 4 * 20_001)


def refuses_a_stray_tensor():
    try:
        torch.ones(2, device=DEVICE) + torch.ones(2)
    except RuntimeError as error:
        return "both the CPU" in str(error)
    return False


def refuses_a_wait_in_a_graph(mode):
    try:
        mode.record(lambda: torch.ones(2, device=DEVICE).cpu(), DEVICE)
    except RuntimeError as error:
        return "not permitted" in str(error)
    return False


if __name__ == "__main__":
    warnings.filterwarnings("error", "the native decoder|this model runs without")
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    models = {family: tiny_model(family) for family in {family for family, _ in CASES.values()}}
    runs = {name: partial(generate, models[family], options) for name, (family, options) in CASES.items()}
    runs["LoRA"] = partial(generate, with_lora(tiny_model("marian")), OPUS_MT)
    runs["learned rewards"] = partial(rewarded, models["marian"])
    runs["Translator"] = partial(translate, models["marian"])
    for family in ("qwen3", "gpt2"):
        runs[family] = partial(generate, tiny_causal(family), {"beam_margin": 2.0}, batch=tiny_prompts(3))
    clips = {"input_features": torch.randn(2, 8, WINDOW)}
    runs["Whisper"] = partial(generate, tiny_whisper(), {"return_timestamps": True}, batch=clips)
    here = {name: run(torch.device("cpu")) for name, run in runs.items()}
    deep = tiny_model("marian", decoder_layers=6).half()
    with torch.no_grad(), PretendDevice() as mode:
        found = {"refuses_a_stray_tensor": refuses_a_stray_tensor()}
        outputs = {f"{name}, as on MPS": (runs[name](DEVICE), here[name]) for name in ("plain", "ragged")}
        graphs.RECORDERS[DEVICE.type] = lambda: mode.record
        outputs |= {name: (run(DEVICE), here[name]) for name, run in runs.items()}
        found["refuses_a_wait"] = refuses_a_wait_in_a_graph(mode)
        ways = {
            "beam": {},
            "greedy": {"num_beams": 1},
            "plain": {"compile": False},
            "host": {"beam_style": "exhaustive"},
        }
        found["costs"] = {way: count_steps(deep, mode, **options) for way, options in ways.items()}
        found["bytes"] = {
            f"{dtype} {options}": bytes_for_each_logit(dtype, mode, **options)
            for dtype in (torch.float16, torch.bfloat16, torch.float32)
            for options in (OPUS_MT, OPUS_MT | {"beam_style": "exhaustive"}, REPETITION)
        }
    print(json.dumps(found | {"outputs": outputs}))
