import numpy as np
import pytest
import torch

from hf_lengthreward.core.kernels import builds, simd
from hf_lengthreward.core.search.beam import best_of_beam, top_continuations
from hf_lengthreward.core.search.hypotheses import Beam


@pytest.mark.parametrize(("width", "vocabulary", "count"), [(1, 5001, 8), (4, 2048, 8), (30, 1153, 60), (2, 3, 8)])
@pytest.mark.parametrize("boosted", [slice(0, 0), slice(-5, None), slice(120, 140)])
def test_the_two_stage_top_equals_a_full_sort(width, vocabulary, count, boosted):
    torch.manual_seed(0)
    log_probs, totals = torch.randn(3, width, vocabulary), torch.randn(3, width)
    log_probs[..., boosted] += 5
    totals[1, 1:] = -torch.inf
    scores = (log_probs + totals[..., None]).flatten(1)
    best, places = top_continuations(log_probs.flatten(0, 1), totals, count)
    assert torch.equal(best, scores.sort(descending=True).values[:, :count])
    assert torch.equal(scores.gather(1, places), best)
    assert all(len(set(row)) == len(row) for row in places.tolist())


def test_one_nan_in_a_large_vocabulary_comes_first():
    log_probs = torch.zeros(1, 2, 9001)
    log_probs[0, 1, 4321] = torch.nan
    assert top_continuations(log_probs[0], torch.zeros(1, 2), 4)[0][0, 0].isnan()


@pytest.mark.parametrize("vocabulary", [40, 5001])
def test_sentences_may_have_different_numbers_of_rows(vocabulary):
    torch.manual_seed(0)
    log_probs, rows = torch.randn(6, vocabulary), torch.tensor([[0, 0, 0], [1, 2, 3], [4, 5, 4]])
    totals = torch.randn(3, 3).masked_fill(torch.tensor([[0, 1, 1], [0, 0, 0], [0, 0, 1]]).bool(), -torch.inf)
    scores = (log_probs[rows] + totals[..., None]).flatten(1)
    best, places = top_continuations(log_probs, totals, 6, rows)
    assert torch.equal(best, scores.sort(descending=True).values[:, :6])
    assert torch.equal(scores.gather(1, places), best)


@pytest.mark.parametrize("kernels", [*builds.NAMES, "torch"])
@pytest.mark.parametrize(("vocabulary", "count"), [(3, 8), (37, 1), (2049, 8), (300, 200)])
def test_the_best_of_a_ragged_beam_are_those_of_a_full_sort(kernels, vocabulary, count, monkeypatch):
    monkeypatch.setattr(simd, "library", builds.load(kernels).library)
    torch.manual_seed(0)
    log_probs, totals = torch.randn(8, vocabulary), torch.randn(8)
    log_probs[1:4, ::2] = -torch.inf
    beam = Beam(None, np.arange(3), np.array([1, 4, 3]), None, totals.numpy())
    scores = (log_probs + totals[:, None]).numpy()
    for rows, best, places in zip(([0], [1, 2, 3, 4], [5, 6, 7]), *best_of_beam(beam, log_probs, count), strict=True):
        assert best.tolist() == sorted([*scores[rows].flat, *[-np.inf] * count], reverse=True)[:count]
        real = places[best > -np.inf]
        assert scores.flat[real].tolist() == best[best > -np.inf].tolist() and len(set(real)) == len(real)
        assert set(places // vocabulary) <= set(rows)
    log_probs[6, -1] = torch.nan
    assert (best_of_beam(beam, log_probs, count)[0] < np.inf).all(1).tolist() == [True, True, False]
