"""Each kernel in C against torch, for every instruction set that this CPU has."""

import os
import platform
import shutil
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from hf_lengthreward.models import simd
from hf_lengthreward.models.panels import Panels
from tests.models.test_native import largest_error
from tests.tiny import tiny_batch, tiny_model


@pytest.fixture(params=[(name, threads) for name in simd.INSTRUCTION_SETS for threads in (1, 2)], ids=str)
def kernels(request, monkeypatch):
    name, threads = request.param
    monkeypatch.setattr(simd, "library", simd.load(name) or pytest.skip(f"there are no {name} kernels here"))
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    torch.manual_seed(0)


@pytest.mark.skipif(not os.environ.get("CI"), reason="a checkout may be used without a build")
def test_an_installation_with_a_compiler_has_the_kernels():
    buildable = sys.platform == "linux" and platform.machine() == "x86_64" and shutil.which("gcc") is not None
    assert simd.load("avx2") or not (buildable and torch.backends.cpu.get_cpu_capability().startswith("AVX"))


def test_the_kernels_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("HF_LENGTHREWARD_KERNELS", "torch")
    assert simd.instruction_set() is None


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (64, 16), (131, 37), (70, 600)])
def test_a_product_is_right_and_no_row_depends_on_its_neighbours(kernels, outputs, inputs, stored):
    weight, bias, x = torch.randn(outputs, inputs).to(stored).float(), torch.randn(outputs), torch.randn(300, inputs)
    kernel = Panels(weight)
    whole = kernel(x, bias)
    torch.testing.assert_close(whole, (x.double() @ weight.double().T + bias).float(), atol=2e-4, rtol=0)
    assert all(torch.equal(kernel(x[:rows], bias), whole[:rows]) for rows in range(26))


def test_one_weight_that_needs_float32_keeps_them_all_in_float32(kernels):
    weight = torch.ones(3, 5)
    weight[2, 4] += 2**-20
    assert torch.equal(Panels(weight)(torch.eye(5), None), weight.T)


@pytest.mark.parametrize(("outputs", "inputs"), [(64, 16), (131, 37), (70, 2000)])
def test_an_int8_product_is_that_of_the_rounded_numbers(kernels, outputs, inputs):
    weight, bias, x = torch.randn(outputs, inputs), torch.randn(outputs), torch.randn(300, inputs)
    x[0], weight[0] = 1, 1
    x[0, 0] = 0  # the largest products that 16-bit sums must hold
    x[1] *= 1000
    low, scales = x.amin(1, keepdim=True), weight.abs().amax(1, keepdim=True) / simd.library.weight_levels()
    steps = (x.amax(1, keepdim=True) - low) / 255
    exact = (((x - low) / steps).round() * steps + low) @ ((weight / scales).round() * scales).T + bias
    kernel = Panels(weight, int8=True)
    whole = kernel(x, bias)
    assert ((whole - exact).norm(dim=1) < 1e-3 * exact.norm(dim=1)).all()
    assert all(torch.equal(kernel(x[:rows], bias), whole[:rows]) for rows in range(26))


@pytest.mark.parametrize("broken", [torch.nan, torch.inf])
def test_int8_does_not_hide_a_broken_row(kernels, broken):
    x = torch.zeros(2, 40)
    x[1, 17] = broken
    y = Panels(torch.randn(9, 40), int8=True)(x, None)
    assert (y[0] == 0).all() and y[1].isnan().all()


def test_an_input_of_the_wrong_width_is_refused(kernels):
    with pytest.raises(RuntimeError, match="8 inputs"):
        Panels(torch.ones(4, 8))(torch.ones(2, 7), None)


@pytest.mark.parametrize("width", [1, 15, 33, 32_128])
def test_the_softmax_and_the_norm_equal_torchs(kernels, width):
    x, weight = torch.randn(5, width) * torch.tensor([[0], [1], [5], [60], [1]]), torch.randn(width)
    torch.testing.assert_close(simd.rms_norm(x, weight, 1e-6), F.rms_norm(x, [width], weight, 1e-6))
    x[1, 1::2], x[4, -1] = -torch.inf, torch.nan
    expected = x.double().log_softmax(-1).float()
    torch.testing.assert_close(simd.log_softmax_(x), expected, atol=1e-6, rtol=3e-7, equal_nan=True)
    assert simd.log_softmax_(torch.full((1, width), -torch.inf), keep_banned=True).isneginf().all()


def test_every_flipped_bit_and_every_swap_changes_the_checksum(kernels):
    x, random = torch.randn(70_001), np.random.default_rng(0)
    seen = {simd.checksum(x)}
    for bit in range(32):
        for place in (0, 70_000, *random.integers(1, 70_000, 3)):
            x.numpy().view(np.uint32)[place] ^= 1 << bit
            seen.add(simd.checksum(x))
    for distance in (1, 8, 16, 32, 64, 65_536):
        x[[5, 5 + distance]] = x[[5 + distance, 5]]
        seen.add(simd.checksum(x))
    assert len({*seen, simd.checksum(-x)}) == 1 + 32 * 5 + 6 + 1


@pytest.mark.parametrize(("family", "sizes"), [("marian", {}), ("umt5", {}), ("bart", {"d_model": 256})])
def test_attention_is_right_for_any_head_width(kernels, family, sizes):
    model = tiny_model(family, **sizes)
    for name, weight in model.named_parameters():
        weight.data *= 0.3 if sizes and "proj" in name else 1  # or rounding would decide the attention
    assert largest_error(model, tiny_batch(3), steps=4) < 2e-4
