"""On a machine that we have not measured, a trial picks the products. Here a made-up clock says what each costs."""

from types import SimpleNamespace

import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.kernels import products, simd
from tests.tiny import tiny_batch, tiny_model

pytestmark = pytest.mark.skipif(not simd.library, reason="needs our kernels")


@pytest.fixture
def costs(monkeypatch):
    """What one product takes with each kernel. The kernels themselves are the real ones."""
    seconds, clock = {}, [0]

    def timed(name, prepare):
        def prepared(weight):
            kernel = prepare(weight)
            return lambda x, bias: clock.append(seconds[name]) or kernel(x, bias)

        return prepared

    for name in ("_plain", "Panels", "int8_panels"):
        monkeypatch.setattr(products, name, timed(name, getattr(products, name)))
    monkeypatch.setattr(products, "time", SimpleNamespace(perf_counter=lambda: sum(clock)))
    monkeypatch.setattr(simd, "build", simd.build._replace(name="neon"))
    return seconds


@pytest.mark.parametrize(
    ("torchs", "ours", "int8", "packs", "pays"),
    [
        (9, 4, 2, True, True),
        (9, 4, 5, True, False),
        (9, 4, 4, True, False),
        (2, 4, 3, False, False),
        (2, 4, 1, False, True),
    ],
)
def test_fast_takes_int8_only_where_it_beats_the_best_float32(costs, torchs, ours, int8, packs, pays):
    def scores(**options):
        options |= {"num_beams": 3, "max_new_tokens": 4, "return_dict_in_generate": True}
        return model.generate(**tiny_batch(2), **options, fast=True).sequences_scores

    costs.update(_plain=torchs, Panels=ours, int8_panels=int8)
    model = hlr.enable(tiny_model())
    assert (products.best_kernel(int8=False) is not None) == packs
    assert torch.equal(scores(), scores(int8=pays)) and not torch.equal(scores(), scores(int8=not pays))
