"""Prunes untranslated copies of the source (Ott et al. 2018), without looking at any scorer.

A copy pays once, for an unlikely start, and then runs almost free, so it takes a wide beam to find one. Greedy search
does not, but it does keep the names, numbers and URLs that should stay as they are. So its output says which parts of
the source may be copied, and a hypothesis is pruned when it has copied too much of the rest.
"""

from collections.abc import Sequence

import numpy as np

from .constraint import Constraint
from .hypotheses import Continuations

# A copy has at least this many pairs of adjacent source tokens that greedy search did not keep ...
LEAST_PAIRS = 4
LEAST_SHARE = 0.25  # ... and they make up this much of it
_BASE = 2**21  # above any vocabulary


class CopyGuard(Constraint):
    def __init__(self, sources: Sequence[Sequence[int]], greedy_outputs: Sequence[Sequence[int]]) -> None:
        """Both have each sentence's token ids, in one vocabulary. With one of each, it may be a request's own."""
        self._count = len(sources)
        in_sources, kept = (
            np.concatenate([_pairs(np.array(sentence), np.array(ids)) for sentence, ids in enumerate(texts)])
            for texts in (sources, greedy_outputs)
        )
        self._suspect = np.setdiff1d(in_sources, kept)

    def prune(self, step: Continuations) -> Continuations:
        pruned = self._is_copy(step)
        pruned[~(step.possible & ~pruned).any(1)] = False  # a sentence must keep something
        return step.without(pruned).closed_up()

    def _is_copy(self, step: Continuations) -> np.ndarray:
        beam = step.beam
        so_far = np.isin(_pairs(beam.owners % self._count, beam.generated), self._suspect).sum(-1)
        last = np.stack([beam.ids[step.parents, -1], step.tokens], axis=-1)
        copied = so_far[step.parents] + np.isin(_pairs(beam.sentences % self._count, last)[..., 0], self._suspect)
        return copied >= max(LEAST_PAIRS, LEAST_SHARE * step.length)


def _pairs(sentences: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One number for each sentence and pair of adjacent tokens."""
    return (sentences.reshape(-1, *[1] * (ids.ndim - 1)) * _BASE + ids[..., :-1]) * _BASE + ids[..., 1:]
