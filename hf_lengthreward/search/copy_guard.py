"""Prunes untranslated copies of the source (Ott et al. 2018), without looking at any scorer.

A copy pays once, for an unlikely start, and then runs almost free, so only a wide beam finds it. A name or a URL that
should stay as it is ranks at the top from its first token. So a hypothesis is pruned if it is mostly copied *and* has
at some step ranked lower than a narrow beam would have kept.
"""

from dataclasses import replace

import numpy as np

from .problem import Continuations

TRUSTED_RANKS = 2
LEAST_COPIED = 4  # token pairs
_BASE = 2**21  # above any vocabulary


class CopyGuard:
    def __init__(self, source_ids: np.ndarray, mask: np.ndarray) -> None:
        """Both are [batch, n]. The source and the target must share one vocabulary."""
        self._source_pairs = np.unique(_pairs(np.arange(len(mask)), source_ids)[mask[:, 1:] & mask[:, :-1]])
        self._doubted = np.zeros((1, 1), dtype=bool)  # for each live hypothesis: whether it ever ranked low

    def prune(self, step: Continuations) -> Continuations:
        doubted = self._inherited(step) | (np.arange(step.tokens.shape[1]) >= TRUSTED_RANKS)
        pruned = doubted & self._is_copy(step)
        pruned[~(step.possible & ~pruned).any(1)] = False  # a sentence must keep something
        order = np.argsort(pruned, axis=1, kind="stable")
        self._doubted_next = np.take_along_axis(doubted, order, axis=1)
        return _without(step, pruned, order)

    def prune_endings(self, endings: Continuations) -> Continuations:
        pruned = self._inherited(endings) & self._is_copy(endings)
        return _without(endings, pruned, np.argsort(pruned, axis=1, kind="stable"))

    def keep(self, kept: np.ndarray, ranks: np.ndarray) -> None:
        self._doubted = self._doubted_next[kept[:, None], ranks]

    def _inherited(self, step: Continuations) -> np.ndarray:
        return np.take_along_axis(np.broadcast_to(self._doubted, step.beam.log_probs.shape), step.parents, axis=1)

    def _is_copy(self, step: Continuations) -> np.ndarray:
        """Whether most pairs of adjacent tokens are also adjacent in the source."""
        beam = step.beam
        generated = beam.ids[..., beam.ids.shape[-1] + 1 - step.length :]
        copied = np.isin(_pairs(beam.sentences, generated), self._source_pairs).sum(-1)
        last = np.stack([np.take_along_axis(beam.ids[..., -1], step.parents, axis=1), step.tokens], axis=-1)
        copied = np.take_along_axis(copied, step.parents, axis=1)
        copied += np.isin(_pairs(beam.sentences, last)[..., 0], self._source_pairs)
        return (copied >= LEAST_COPIED) & (2 * copied > step.length - 1)


def _pairs(sentences: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One number for each sentence and pair of adjacent tokens."""
    return (sentences.reshape(-1, *[1] * (ids.ndim - 1)) * _BASE + ids[..., :-1]) * _BASE + ids[..., 1:]


def _without(step: Continuations, pruned: np.ndarray, order: np.ndarray) -> Continuations:
    step = replace(step, log_probs=np.where(pruned, np.float32(-np.inf), step.log_probs))
    names = ("log_probs", "parents", "tokens", "ends", "cut")
    return replace(step, **{name: np.take_along_axis(getattr(step, name), order, axis=1) for name in names})  # type: ignore[arg-type]
