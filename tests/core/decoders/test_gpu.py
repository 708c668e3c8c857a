"""The decoder for GPUs, on a CPU and on a pretend device."""

import gc
import json
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders import gpu
from hf_lengthreward.core.decoders.gpu import GpuDecoder, read_in_place
from hf_lengthreward.core.engine.scheduler import run_in_batches
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.search.strategy import Cap, Request
from tests.core.decoders.test_native import CUDA, largest_error, random_walk, started
from tests.tiny import FAMILIES, tiny_batch, tiny_model


def gpu_decoder(model):
    return GpuDecoder(model, read_in_place(model))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("family", FAMILIES)
def test_log_probs_equal_the_models_as_the_cache_changes_its_width_and_shrinks(family, device):
    assert largest_error(tiny_model(family).to(device), tiny_batch(), make=gpu_decoder) < 2e-4


def test_the_cache_grows_and_takes_padding_on_the_left():
    batch = {name: tensor.flip(1) for name, tensor in tiny_batch(3).items()}
    assert largest_error(tiny_model("t5"), batch, make=gpu_decoder, steps=50) < 2e-4


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("family", "sizes"), [("marian", {}), ("flan_t5", {"d_kv": 8})])
def test_half_precision_errs_no_more_than_the_models_own(family, sizes, dtype, device):
    half, exact = (tiny_model(family, **sizes).to(device, dtype) for _ in range(2))
    walks = random_walk(half, tiny_batch(), 5, make=gpu_decoder), random_walk(exact.float(), tiny_batch(), 5)
    errors = sum((torch.stack(both) - right).abs().mean((1, 2)) for both, (_, right) in zip(*walks, strict=True))
    assert errors[0] < 1.5 * errors[1]


@pytest.fixture(scope="module")
def pretended():
    """A device cannot be unregistered, so it gets a process of its own."""
    if not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"):
        pytest.skip("this torch has no devices written in Python")
    command = [sys.executable, "-m", "tests.core.decoders.pretend_program"]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_pretend_device_gives_the_cpus_outputs_and_refuses_a_stray_tensor(pretended):
    assert pretended["refuses_a_stray_tensor"]
    assert len(pretended["outputs"]) >= 10
    for name, (there, here) in pretended["outputs"].items():
        assert there == here, name


def test_a_step_of_opus_mts_shape_is_one_launch_and_the_host_waits_at_every_fourth(pretended):
    assert pretended["refuses_a_wait"]
    for way in ("beam", "greedy"):
        assert pretended["costs"][way]["step"] == {"replays": 1, "downloads": 0.25}
        assert pretended["costs"][way]["call"]["captures"] == 1


def test_a_step_without_a_graph_sends_nothing_and_has_190_operations_at_most(pretended):
    step = pretended["costs"]["plain"]["step"]
    assert step.pop("operations") <= 190
    assert step == {"downloads": 0.25}


def test_the_loop_on_the_host_replays_the_layers(pretended):
    step = pretended["costs"]["host"]["step"]
    assert step["replays"] == 1 and step["operations"] < 30


def test_cudnns_attention_is_off_in_a_call(pretended):
    assert not any(costs["call"].get("cuDNN allowed") for costs in pretended["costs"].values())


def test_a_call_holds_under_8_bytes_for_each_logit(pretended):
    assert len(pretended["bytes"]) == 9
    assert all(4 < held < 8 for held in pretended["bytes"].values()), pretended["bytes"]


@pytest.mark.parametrize("was_on", [True, False])
def test_the_switch_of_cudnns_attention_ends_as_it_began(was_on):
    switches = torch.backends.cuda
    before = switches.cudnn_sdp_enabled()
    try:
        switches.enable_cudnn_sdp(was_on)
        with pytest.raises(ZeroDivisionError), gpu_decoder(tiny_model()).running():
            raise ZeroDivisionError
        assert switches.cudnn_sdp_enabled() is was_on
    finally:
        switches.enable_cudnn_sdp(before)


def test_cudnns_attention_stays_off_until_the_last_of_two_models_has_finished():
    first, second = (gpu_decoder(tiny_model()).running() for _ in range(2))
    with second:
        first.__enter__()
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    first.__exit__(None, None, None)
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("family", "size"), [("marian", 301), ("marian", 256), ("t5", 264), ("t5", 7)])
@torch.no_grad()
def test_logits_are_padded_to_whole_blocks(family, size, device):
    model = tiny_model(family, vocab_size=size).to(device)
    states = torch.randn(3, 32, device=device)
    logits = gpu_decoder(model).logits(states)
    assert logits.shape[1] % gpu.BLOCK == 0 and logits[:, size:].isneginf().all()
    assert torch.allclose(logits[:, :size], model.lm_head(states) + getattr(model, "final_logits_bias", 0), atol=1e-4)


@pytest.mark.parametrize("family", ["marian", "madlad"])
def test_no_matrix_is_copied_so_none_is_stale(family):
    model = tiny_model(family)
    decoder = gpu_decoder(model)
    for weight in model.parameters():
        if weight.dim() == 2:
            weight.data.mul_(0.9)
    assert largest_error(model, tiny_batch(), make=lambda _: decoder, steps=2) < 2e-4


def test_a_cache_has_no_spare_sentence_and_shrinks_once_a_quarter_have_finished():
    decoder, _ = started(tiny_model(), tiny_batch(260), np.zeros((260, 1), dtype=int), make=gpu_decoder)
    cache = decoder.new_cache(np.arange(260), 4)
    assert len(cache.mask) == 260 * 4
    assert not cache.is_outgrown(196) and cache.is_outgrown(195)


def test_a_cache_is_freed_with_its_decoder_without_the_garbage_collector():
    gc.disable()
    try:
        decoder, _ = started(tiny_model(), tiny_batch(2), np.zeros((2, 1), dtype=int), make=gpu_decoder)
        held = weakref.ref(decoder._cache.mask)
        del decoder
        assert held() is None
    finally:
        gc.enable()


OPTIONS = {"num_beams": 3, "max_new_tokens": 12, "word_reward": 0.5}


def test_compile_says_where_it_cannot_apply():
    for family in ("marian", "blenderbot-small"):
        model = hlr.enable(tiny_model(family))
        with pytest.warns(UserWarning, match="compile=True does nothing"):
            output = model.generate(**tiny_batch(1), **OPTIONS, compile=True)
        assert torch.equal(output, model.generate(**tiny_batch(1), **OPTIONS))
    with pytest.raises(hlr.InputError, match="int8 and compile"):
        hlr.enable(tiny_model()).generate(**tiny_batch(1), **OPTIONS, compile=True, int8=True)


def on_cuda(count, seed=0):
    return {name: tensor.cuda() for name, tensor in tiny_batch(count, seed).items()}


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:this model runs without")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("options", [OPTIONS, OPTIONS | {"beam_style": "exhaustive"}, {"max_new_tokens": 12}])
@pytest.mark.parametrize(("family", "sizes"), [("marian", {}), ("t5", {"d_kv": 8})])
def test_cuda_graphs_are_replayed_and_give_the_plain_outputs(family, sizes, options, dtype, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(1) or replay(graph))
    model = hlr.enable(tiny_model(family, **sizes).to("cuda", dtype))
    for seed in range(3):
        call = on_cuda(5 + seed, seed) | options
        assert torch.equal(model.generate(**call), model.generate(**call, compile=False))
        model.load_state_dict(tiny_model(family, seed + 1, **sizes).state_dict())
    assert len(replays) > 6


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:this model runs without")
def test_cuda_graphs_work_in_a_thread_keep_no_more_memory_and_leave_the_generator_alone():
    model, random_state, reserved = hlr.enable(tiny_model().cuda()), torch.cuda.get_rng_state(), []
    expected = model.generate(**on_cuda(5), **OPTIONS, compile=False)
    with ThreadPoolExecutor(1) as thread:
        for _ in range(30):
            assert torch.equal(thread.submit(model.generate, **on_cuda(5), **OPTIONS, compile=True).result(), expected)
            reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[9]
    assert torch.equal(torch.cuda.get_rng_state(), random_state)
    assert torch.rand(2, device="cuda").isfinite().all()


@pytest.mark.gpu
def test_the_schedulers_thread_works_on_its_callers_stream():
    model, stream = tiny_model().cuda(), torch.cuda.Stream()
    requests = [Request(source=(5,), prompt=(0,), cap=Cap(9), end_tokens=(1,))]

    def call():
        with torch.cuda.stream(stream):
            return run_in_batches(model, requests, Search(), lambda *_: [torch.cuda.current_stream()], Ranks(), list, 0)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(call).result() == [stream]
