"""The int8 screen of the output layer against the whole product in float32."""

import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.kernels import linear
from hf_lengthreward.core.kernels.simd import Borrowed, Screened, int8_panels
from tests.core.generate.helpers import OPUS_MT, transformers_generate
from tests.tiny import VOCAB, tiny_batch, tiny_model


def screened(weight, count):
    return Screened(weight, int8_panels(weight), count)


@pytest.mark.parametrize(("inputs", "count", "has_bias"), [(16, 1, False), (48, 20, True), (1040, 3, True)])
def test_the_best_scores_have_the_exact_bits_where_int8_ranks_them_wrongly(kernels, inputs, count, has_bias):
    weight, x, bias = torch.randn(1203, inputs), torch.randn(7, inputs), torch.randn(1203) if has_bias else None
    weight[-40:] = 2 * x[:2].sum(0) + torch.randn(40, inputs) / 200
    kernel, expected = screened(weight, count), Borrowed(weight)(x, bias).topk(count)
    found = kernel(x, bias).topk(count)
    assert found.values.equal(expected.values) and found.indices.equal(expected.indices) and kernel.rounded
    assert not kernel.rounded(x, bias).topk(count).indices.equal(expected.indices)


@pytest.mark.parametrize("side", ["weights", "inputs"])
def test_the_best_token_is_found_where_every_rounding_goes_against_it(kernels, side):
    weight, x = torch.zeros(200, 256), torch.zeros(1, 256)
    if side == "weights":  # token 0's small weights all round to 0
        x[0, 16:], weight[0, 0], weight[0, 16:] = 1, 127, 0.49
    else:  # the small inputs that token 0 reads do
        x[0, 0], x[0, 16:], weight[0, 16:] = 255, 0.49, 1
    bias = torch.full((200,), -1000.0)
    bias[:2] = torch.tensor([0, 0.489 * 240])
    kernel = screened(weight, 1)
    assert kernel.rounded(x, bias)[0, 0].abs() < 1 and kernel(x, bias).argmax() == 0 and kernel.rounded


def test_too_many_contenders_get_the_whole_product(kernels):
    weight, x = 1 + torch.randn(300, 32) / 1000, torch.randn(2, 32)
    kernel = screened(weight, 1)
    assert kernel(x, None).equal(Borrowed(weight)(x, None)) and kernel.rounded is None


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("side", [0, 1])
def test_a_number_that_is_not_finite_shows_as_in_the_whole_product(kernels, side, value):
    weight, x = both = torch.randn(300, 32), torch.randn(3, 32)
    both[side][1, 5] = value
    found, expected = screened(weight, 1)(x, None), Borrowed(weight)(x, None)
    assert found.isnan().equal(expected.isnan()) and found.argmax(1).equal(expected.argmax(1))


@pytest.fixture
def screens(monkeypatch):
    """Each screen that is made. Even a tiny model gets them."""
    made = []
    monkeypatch.setattr(linear, "_LEAST_SCREENED_BYTES", 0)
    monkeypatch.setattr(linear, "Screened", lambda *parts: (made.append(Screened(*parts)), made[-1])[1])
    if not linear.int8_pays() or linear.best_kernel(int8=True) is not int8_panels:
        pytest.skip("needs our int8 kernels")
    return made


def ours_and_theirs(model, **options):
    for generate in (model.generate, lambda **options: transformers_generate(model, **options)):
        torch.manual_seed(0)
        yield generate(**tiny_batch(3), **options)


SCORES = {"return_dict_in_generate": True, "output_scores": True}


@pytest.mark.parametrize(
    ("options", "is_screened"),
    [
        ({}, True),
        ({"min_new_tokens": 5}, True),
        ({"do_sample": True, "top_k": 5, "temperature": 2.0, "top_p": 0.9, **SCORES}, True),
        ({"do_sample": True, "top_k": 0}, False),
        ({"repetition_penalty": 1.5}, False),
        ({"num_beams": 2}, False),
        (SCORES, False),
    ],
    ids=str,
)
def test_generate_screens_only_where_the_other_scores_are_not_read(screens, options, is_screened):
    ours, theirs = ours_and_theirs(hlr.enable(tiny_model()), **OPUS_MT, **options)
    assert any(each.rounded for each in screens) == is_screened
    for name in ("sequences", "scores"):
        torch.testing.assert_close(getattr(ours, name, ours), getattr(theirs, name, theirs), atol=1e-4, rtol=0)


def test_banned_tokens_do_not_use_up_the_exact_scores(screens):
    model = hlr.enable(tiny_model())
    model.final_logits_bias[0, 10:14] = 100
    model.lm_head.weight.data[20:30] = model.lm_head.weight.data[20] + torch.randn(10, model.config.d_model) / 500
    model.final_logits_bias[0, 20:30] = 50
    assert torch.equal(*ours_and_theirs(model, suppress_tokens=[10, 11, 12, 13], max_length=9)) and screens[0].rounded


def test_the_screen_follows_the_weights(screens):
    model = hlr.enable(tiny_model())
    before = model.generate(**tiny_batch(3), max_length=9)
    weight = model.lm_head.weight.data
    weight[4:] = weight[4 + torch.randperm(VOCAB - 4)]
    ours, theirs = ours_and_theirs(model, max_length=9)
    assert ours.equal(theirs) and not ours.equal(before) and screens[-1].rounded
