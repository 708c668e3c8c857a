"""Decodes on the CPU and on the pretend device, and prints what `test_gpu.py` checks."""

import copy
import json
import warnings
from functools import partial
from itertools import pairwise

import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders.gpu import GpuDecoder
from tests.core.decoders.pretend_device import DEVICE, PretendDevice
from tests.tiny import EOS, PAD, tiny_batch, tiny_model, tiny_texts, tiny_tokenizer
from tests.tiny_causal import tiny_causal, tiny_prompts
from tests.tiny_whisper import WINDOW, tiny_whisper

OPUS_MT = {"bad_words_ids": [[PAD]], "forced_eos_token_id": EOS, "renormalize_logits": True}
CASES = {
    "plain": ("marian", OPUS_MT),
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
        **batch, **{"num_beams": 3, "max_new_tokens": 5} | options
    )
    output = getattr(output, "sequences", output)
    assert output.device == device
    return output.cpu().tolist()


def translate(model, device):
    translator = hlr.Translator(copy.deepcopy(model).to(device), tiny_tokenizer(), num_beams=3, max_new_tokens=8)
    return translator(tiny_texts(4))


def count_steps(model, mode):
    """From each call of the decoder's `step` to the next, so with the constraints and the top-k."""
    marks, step = [], GpuDecoder.step

    def marked(decoder, *arguments):
        marks.append((mode.counts.copy(), decoder._buffers.past))
        return step(decoder, *arguments)

    GpuDecoder.step = marked
    generate(model, OPUS_MT | {"num_beams": 4, "max_new_tokens": 33, "word_reward": 0.5, "patience": 30}, DEVICE)
    # The first mark is of the check against forward, and the last step meets the cap.
    return [dict(after - before, moved=old is not new) for (before, old), (after, new) in pairwise(marks[1:])]


def refuses_a_stray_tensor():
    try:
        torch.ones(2, device=DEVICE) + torch.ones(2)
    except RuntimeError as error:
        return "both the CPU" in str(error)
    return False


if __name__ == "__main__":
    warnings.filterwarnings("error", "the native decoder")
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    models = {family: tiny_model(family) for family in {family for family, _ in CASES.values()}}
    runs = {name: partial(generate, models[family], options) for name, (family, options) in CASES.items()}
    runs["Translator"] = partial(translate, models["marian"])
    for family in ("qwen3", "gpt2"):
        runs[family] = partial(generate, tiny_causal(family), {"beam_margin": 2.0}, batch=tiny_prompts(3))
    clips = {"input_features": torch.randn(2, 8, WINDOW)}
    runs["Whisper"] = partial(generate, tiny_whisper(), {"return_timestamps": True}, batch=clips)
    here = {name: run(torch.device("cpu")) for name, run in runs.items()}
    deep = tiny_model("marian", decoder_layers=6).half()
    with torch.no_grad(), PretendDevice() as mode:
        outputs = {name: (run(DEVICE), here[name]) for name, run in runs.items()}
        found = {"steps": count_steps(deep, mode), "refuses_a_stray_tensor": refuses_a_stray_tensor()}
    print(json.dumps(found | {"outputs": outputs}))
