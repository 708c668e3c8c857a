"""Each kernel in C against torch: for every instruction set that this CPU has, and for NEON under qemu."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers.activations import ACT2FN

from hf_lengthreward.core.decoders.kernel_stack import KernelStack, runs_in_c
from hf_lengthreward.core.decoders.native import NativeDecoder, read_network
from hf_lengthreward.core.kernels import simd
from hf_lengthreward.core.kernels.linear import PreparedProduct
from hf_lengthreward.core.kernels.simd import Borrowed, Panels
from hf_lengthreward.core.models.network import Activation, Layer, Norm, Stack, Sublayer
from tests.core.decoders.test_native import largest_error, random_walk
from tests.tiny import tiny_batch, tiny_model


def no_row_depends_on_its_neighbours(kernel, x, bias, whole):
    return all(torch.equal(kernel(x[:rows], bias), whole[:rows]) for rows in (*range(8), 13, 25))


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (64, 16), (131, 37), (19, 600)])
def test_a_product_is_right_and_no_row_depends_on_its_neighbours(kernels, outputs, inputs, stored):
    weight, bias, x = torch.randn(outputs, inputs).to(stored).float(), torch.randn(outputs), torch.randn(300, inputs)
    kernel = Panels(weight)
    whole = kernel(x, bias)
    torch.testing.assert_close(whole, (x.double() @ weight.double().T + bias).float(), atol=2e-4, rtol=0)
    assert no_row_depends_on_its_neighbours(kernel, x, bias, whole)


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("parts", "inputs"), [((1,), 16), ((64, 5, 62), 48), ((19, 3), 1040)])
def test_borrowed_weights_give_the_bits_of_packed_ones(kernels, parts, inputs, stored):
    weights, x = [torch.randn(outputs, inputs).to(stored) for outputs in parts], torch.randn(210, inputs)
    bias, kernel = torch.randn(sum(parts)), Borrowed(*weights)
    whole = Panels(torch.cat(weights))(x, bias)
    assert torch.equal(kernel(x, bias), whole) and no_row_depends_on_its_neighbours(kernel, x, bias, whole)


def test_one_weight_that_needs_float32_keeps_them_all_in_float32(kernels):
    weight = torch.ones(3, 5)
    weight[2, 4] += 2**-20
    assert torch.equal(Panels(weight)(torch.eye(5), None), weight.T)


@pytest.mark.parametrize(("outputs", "inputs"), [(64, 16), (131, 37), (9, 2100)])
def test_an_int8_product_is_that_of_the_rounded_numbers(kernels, outputs, inputs):
    weight, bias, x = torch.randn(outputs, inputs), torch.randn(outputs), torch.randn(300, inputs)
    weight[0], weight[1], weight[2, 0] = 1, -1, 20
    kernel = Panels(weight, int8=True)
    rounded = kernel(torch.eye(inputs), None).T  # 0 and 1 are levels, so these inputs are not rounded
    assert ((rounded - weight).abs() < weight.abs().amax(1, keepdim=True) / 30).all()
    assert (rounded - weight)[3:].norm() < 0.025 * weight[3:].norm()
    x[:outputs], x[-outputs:] = weight > 0, weight < 0  # the largest and smallest sums, which 16 bits must hold
    x[0, 0], x[-outputs + 1, 0] = 0, 0
    x[150] *= 1000
    low = x.amin(1, keepdim=True)
    steps = ((x.amax(1, keepdim=True) - low) / 255).clamp_min(1e-30)
    exact, whole = (((x - low) / steps).round() * steps + low) @ rounded.T + bias, kernel(x, bias)
    assert ((whole - exact).norm(dim=1) < 1e-3 * exact.norm(dim=1)).all()
    assert no_row_depends_on_its_neighbours(kernel, x, bias, whole)


@pytest.mark.parametrize("broken", [torch.nan, torch.inf])
def test_int8_hides_neither_a_broken_row_nor_a_broken_weight(kernels, broken):
    x, weight = torch.zeros(2, 40), torch.randn(9, 40)
    x[1, 17] = weight[8, 21] = broken
    y = Panels(weight, int8=True)(x, None)
    assert (y[0, :8] == 0).all() and y[1].isnan().all() and y[0, 8].isnan()


def test_an_input_of_the_wrong_width_is_refused(kernels):
    with pytest.raises(RuntimeError, match="8 inputs"):
        Panels(torch.ones(4, 8))(torch.ones(2, 7), None)


@pytest.mark.parametrize("width", [1, 15, 33, 32_128])
def test_the_softmax_and_the_norm_equal_torchs(kernels, width):
    x, weight = torch.randn(5, width) * torch.tensor([[0], [1], [5], [60], [1]]), torch.randn(width)
    torch.testing.assert_close(Norm(weight, None, 1e-6, centered=False)(x), F.rms_norm(x, [width], weight, 1e-6))
    torch.testing.assert_close(Norm(weight, weight, 1e-6)(x), F.layer_norm(x, [width], weight, weight, 1e-6))
    x[1, 1::2], x[4, -1] = -torch.inf, torch.nan
    expected = x.double().log_softmax(-1).float()
    torch.testing.assert_close(simd.log_softmax_(x), expected, atol=1e-6, rtol=3e-7, equal_nan=True)
    assert simd.log_softmax_(torch.full((1, width), -torch.inf), keep_banned=True).isneginf().all()


def test_every_flipped_bit_and_every_swap_changes_the_checksum(kernels):
    x, random = torch.randn(70_001), np.random.default_rng(0)
    seen = {simd.checksum(x)}
    for bit in range(32):
        for place in (0, 70_000, random.integers(1, 70_000)):
            x.numpy().view(np.uint32)[place] ^= 1 << bit
            seen.add(simd.checksum(x))
    for distance in (1, 8, 16, 32, 64, 65_536):
        x[[5, 5 + distance]] = x[[5 + distance, 5]]
        seen.add(simd.checksum(x))
    assert len({*seen, simd.checksum(-x)}) == 1 + 32 * 3 + 6 + 1


@pytest.mark.parametrize("vocabulary", [3, 301])
def test_the_best_of_each_sentence_are_those_of_a_full_sort(kernels, vocabulary):
    scores, totals = torch.randn(5, vocabulary), torch.randn(5)
    best, places = simd.top(scores, totals.numpy(), np.array([0, 3]), np.array([3, 2]), 6)
    for sentence, rows in enumerate((slice(0, 3), slice(3, 5))):
        expected = (scores + totals[:, None])[rows].flatten().topk(6)
        assert best[sentence].tolist() == expected.values.tolist()
        assert places[sentence].tolist() == (expected.indices + rows.start * vocabulary).tolist()


@pytest.mark.parametrize(("outputs", "normalize"), [(3, False), (20_001, False), (20_001, True)])
def test_rescoring_makes_the_best_scores_exact_and_leaves_the_others(kernels, outputs, normalize):
    weight, bias, x = torch.randn(outputs, 37), torch.randn(outputs), torch.randn(3, 37)
    exact = x @ weight.T + bias
    rough = exact + torch.randn_like(exact)
    best = rough.topk(min(5, outputs)).indices
    expected = rough.scatter(1, best, exact.gather(1, best))
    found = simd.rescore_(rough, x, weight, bias, 5, normalize)
    torch.testing.assert_close(found, expected.log_softmax(-1) if normalize else expected, atol=1e-4, rtol=0)


def feed_forward(x, first, bias, activation, last, int8=False):
    """`x` through one layer in C, whose attention adds nothing."""

    def product(weight, bias=None):
        return PreparedProduct(Panels(weight, int8), bias)

    norm, zeros = Norm(torch.ones(len(last)), None, 1e-6), torch.zeros(len(last), len(last))
    attention = Sublayer(norm, product(zeros.repeat(3, 1)), product(zeros))
    layer = Layer(attention, Sublayer(norm, product(first, bias), product(last)), Activation.of(ACT2FN[activation]))
    stack = Stack(embed=None, layers=[layer], final=None, norm_first=True, heads=1)
    assert runs_in_c(stack)
    return KernelStack(stack).encode(x, np.array([[row, 1] for row in range(len(x))]))


@pytest.mark.parametrize("name", ["relu", "swish", "silu", "gelu", "gelu_new"])
def test_an_activation_equals_transformers_over_its_whole_range(kernels, name):
    values = torch.cat([torch.linspace(-9, 9, 64), torch.tensor([-1e4, -100, 0, 100, 1e4])])
    found = feed_forward(torch.zeros(1, 69), torch.zeros(69, 69), values, name, torch.eye(69))
    torch.testing.assert_close(found[0], ACT2FN[name](values.double()).float(), atol=5e-7, rtol=3e-7)


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16, torch.int8])
def test_skipping_the_zeros_of_a_relu_changes_no_bit(kernels, stored):
    x, first, last, int8 = (
        torch.randn(9, 20),
        torch.randn(2100, 20) / 4,
        torch.randn(20, 2100) / 9,
        stored == torch.int8,
    )
    x[:2, 0], x[2:, 0], first[:, 0], last = -2, 2, 1, last if int8 else last.to(stored).float()
    inner = F.layer_norm(x, [20], eps=1e-6) @ first.T
    assert (inner[:2] > 0).float().mean() < 0.07 and (inner > 0).float().mean() > 0.6
    sparse, dense = (feed_forward(rows, first, None, "relu", last, int8) for rows in (x[:2], x))
    assert torch.equal(sparse, dense[:2])
    torch.testing.assert_close(sparse, (x + inner.relu() @ last.T)[:2], atol=0.1 if int8 else 1e-5, rtol=0)
    last[3, inner[:2].amax(0).argmin()] = torch.nan  # it meets only zeros
    assert feed_forward(x[:2], first, None, "relu", last, int8)[:, 3].isnan().all()


HEADS_OF_64 = {"d_model": 128, "encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_layers": 1}


def gentle_model(family, sizes):
    model = tiny_model(family, **sizes)
    for name, weight in model.named_parameters():
        weight.data *= 0.3 if sizes and "proj" in name else 1  # or rounding would decide the attention
    return model


@pytest.mark.parametrize(("family", "sizes"), [("marian", {}), ("umt5", {}), ("bart", HEADS_OF_64)])
def test_the_layers_are_right_for_any_head_width(kernels, family, sizes):
    model = gentle_model(family, sizes)
    network = read_network(model)
    assert runs_in_c(network.encoder()) and runs_in_c(network.decoder)
    assert largest_error(model, tiny_batch(3), steps=4) < 2e-4


@pytest.mark.parametrize(("family", "sizes"), [("marian", {}), ("bart", HEADS_OF_64)])
def test_keys_in_bfloat16_change_the_scores_by_their_rounding_alone(kernels, family, sizes):
    def halved(model):
        return NativeDecoder(model, replace(read_network(model), key_type=torch.bfloat16))

    for ours, theirs in random_walk(gentle_model(family, sizes), tiny_batch(2), steps=3, make=halved):
        assert 1e-4 < (ours - theirs).abs().mean() < 2**-7 * theirs.std()
