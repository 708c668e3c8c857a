"""The decoder for GPUs, on a CPU and on a pretend device."""

import gc
import json
import subprocess
import sys
import warnings
import weakref
from functools import partial
from pathlib import Path

import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders import compiled
from hf_lengthreward.core.decoders.gpu import Buffers, GpuDecoder, read_dense
from tests.core.decoders.test_native import CUDA, largest_error, random_walk
from tests.tiny import FAMILIES, tiny_batch, tiny_model


def gpu_decoder(model):
    return GpuDecoder(model, read_dense(model))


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


def test_a_step_of_opus_mts_shape_has_100_operations_at_most_and_one_transfer_each_way(pretended):
    steps = pretended["steps"]
    usual = [step for step in steps if not step["moved"]]
    assert len(usual) > 0.85 * len(steps) > 25
    assert all(step["operations"] <= 100 for step in usual)
    assert sum(step["operations"] for step in steps) <= 100 * len(steps)
    assert all((step["uploads"], step["downloads"]) == (1, 1) for step in steps)


OPTIONS = {"num_beams": 3, "max_new_tokens": 12, "word_reward": 0.5}


@pytest.fixture
def graphs(monkeypatch):
    """Every graph that is traced. They run as they are, since generating code for one takes half a minute."""
    traced = []
    backend = partial(lambda graph, inputs, **options: traced.append(graph) or graph.forward)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    return traced


@pytest.mark.filterwarnings("error:compile=True")
@pytest.mark.parametrize("family", ["marian", "umt5"])
def test_a_compiled_search_equals_the_eager_one_and_keeps_its_graph_when_weights_change(family, graphs):
    model = hlr.enable(tiny_model(family))
    for seed in range(3):
        batch = tiny_batch(3 + seed, seed)
        assert torch.equal(model.generate(**batch, **OPTIONS, compile=True), model.generate(**batch, **OPTIONS))
        model.load_state_dict(tiny_model(family, seed + 1).state_dict())
    if torch.__version__ < "2.7":
        pytest.xfail("torch 2.6 compiles again")
    assert len(graphs) == 1


@pytest.mark.filterwarnings("error:compile=True")
def test_searches_of_any_shape_share_a_bounded_number_of_graphs(monkeypatch):
    shapes = set()

    def watched(function, **options):
        return lambda *given: shapes.add((given[1].past_mask.shape, given[2].columns.shape)) or function(*given)

    monkeypatch.setattr(torch, "compile", watched)
    model = hlr.enable(tiny_model("t5"))
    sizes = [(2, 9, 70), *((beams, count, 5) for beams in (3, 4, 5, 6) for count in (1, 2, 9)), (7, 2, 70), (2, 1, 5)]
    for beams, count, length in sizes:
        options = tiny_batch(count) | {"num_beams": beams, "max_new_tokens": length, "min_new_tokens": length - 3}
        assert torch.equal(model.generate(**options, compile=True), model.generate(**options))
    assert 4 < len(shapes) <= compiled.MOST_GRAPHS == 12


@pytest.mark.parametrize(
    ("fault", "message"), [(lambda scores: scores.roll(1, 1), "other scores"), (lambda _: 1 / 0, "ZeroDivisionError")]
)
def test_a_compiled_step_that_fails_is_given_up_with_one_warning(fault, message, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **options: lambda *given: fault(function(*given)))
    model = hlr.enable(tiny_model())
    expected = model.generate(**tiny_batch(), **OPTIONS)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", DeprecationWarning)  # torch's own, when its compiler is first imported
        assert all(torch.equal(model.generate(**tiny_batch(), **OPTIONS, compile=True), expected) for _ in range(2))
    assert [message in str(each.message) for each in caught] == [True]


@pytest.mark.filterwarnings("error:compile=True")
def test_when_memory_runs_out_the_compiled_steps_buffers_are_freed_and_made_smaller(monkeypatch):
    held, allocate, compilations = [], Buffers.of, []

    def within_20_sentences(shape, *arguments, apart=False):
        gc.collect(1)
        if apart and shape.sentences + sum(len(mask()) for mask in held if mask() is not None) > 20:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        buffers = allocate(shape, *arguments, apart=apart)
        held.extend([weakref.ref(buffers.source_mask)] * apart)
        return buffers

    monkeypatch.setattr(torch, "compile", lambda function, **options: compilations.append(function) or function)
    monkeypatch.setattr(Buffers, "of", within_20_sentences)
    model = hlr.enable(tiny_model())

    def is_right(count):
        options = tiny_batch(count) | OPTIONS
        return torch.equal(model.generate(**options, compile=True), model.generate(**options))

    assert is_right(8) and is_right(8)
    assert is_right(36)  # a cache for 64 sentences and one for 32 do not fit
    assert held[0]() is None
    assert [len(mask()) for mask in held if mask() is not None] == [16]
    count = len(compilations)
    assert is_right(36) and len(compilations) == count


def test_compile_says_where_it_cannot_apply():
    with pytest.warns(UserWarning, match="compile=True does nothing"):
        hlr.enable(tiny_model("blenderbot-small")).generate(**tiny_batch(1), **OPTIONS, compile=True)
    with pytest.raises(hlr.InputError, match="int8 and compile"):
        hlr.enable(tiny_model()).generate(**tiny_batch(1), **OPTIONS, compile=True, int8=True)


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:compile=True")
@pytest.mark.parametrize("family", ["marian", "t5"])
def test_cuda_graphs_give_the_eager_outputs(family):
    model = hlr.enable(tiny_model(family).cuda())
    for seed in range(3):
        batch = {name: tensor.cuda() for name, tensor in tiny_batch(5, seed).items()}
        assert torch.equal(model.generate(**batch, **OPTIONS, compile=True), model.generate(**batch, **OPTIONS))
