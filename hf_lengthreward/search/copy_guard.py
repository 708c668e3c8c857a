"""Prunes untranslated copies of the source (Ott et al. 2018), without looking at any scorer.

A copy pays once, for an unlikely start, and then runs almost free, so it takes a wide beam to find one. Greedy search
does not, but it does keep the names, numbers and URLs that should stay as they are. So its output says which parts of
the source may be copied, and a hypothesis is pruned when it has copied too much of the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .problem import Continuations

# A copy has at least this many pairs of adjacent source tokens that greedy search did not keep ...
LEAST_PAIRS = 4
LEAST_SHARE = 0.25  # ... and they make up this much of it
_BASE = 2**21  # above any vocabulary


class CopyGuard:
    def __init__(self, sources: Mapping[int, Sequence[int]], greedy_outputs: Mapping[int, Sequence[int]]) -> None:
        """Both map a sentence to its token ids, in one vocabulary."""
        in_sources, kept = (
            np.concatenate([_pairs(np.array(sentence), np.array(ids)) for sentence, ids in texts.items()])
            for texts in (sources, greedy_outputs)
        )
        self._suspect = np.setdiff1d(in_sources, kept)

    def prune(self, step: Continuations) -> Continuations:
        pruned = self._is_copy(step)
        pruned[~(step.possible & ~pruned).any(1)] = False  # a sentence must keep something
        order = np.argsort(pruned, axis=1, kind="stable")
        return replace(step, log_probs=np.where(pruned, np.float32(-np.inf), step.log_probs)).in_order(order)

    def _is_copy(self, step: Continuations) -> np.ndarray:
        beam = step.beam
        generated = beam.ids[..., beam.ids.shape[-1] + 1 - step.length :]
        so_far = np.isin(_pairs(beam.sentences, generated), self._suspect).sum(-1)
        last = np.stack([np.take_along_axis(beam.ids[..., -1], step.parents, axis=1), step.tokens], axis=-1)
        copied = np.take_along_axis(so_far, step.parents, axis=1)
        copied += np.isin(_pairs(beam.sentences, last)[..., 0], self._suspect)
        return copied >= max(LEAST_PAIRS, LEAST_SHARE * step.length)


def _pairs(sentences: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One number for each sentence and pair of adjacent tokens."""
    return (sentences.reshape(-1, *[1] * (ids.ndim - 1)) * _BASE + ids[..., :-1]) * _BASE + ids[..., 1:]
