"""Merges hypotheses that will go on alike, as the decoders of phrase-based translation did."""

import numpy as np

from .constraint import Constraint
from .hypotheses import Continuations


class Merging(Constraint):
    """Of a sentence's live hypotheses with the same last `suffix` tokens and the same states, the best stays."""

    def __init__(self, suffix: int) -> None:
        self._suffix = suffix

    def prune(self, step: Continuations) -> Continuations:
        if step.length <= self._suffix or len(step.beam.ids) == len(step.beam.sentences):
            return step  # they all differ within the suffix
        live = step.possible & ~step.ends
        earlier = step.beam.generated[:, step.length - self._suffix :].T[:, step.parents]
        first = step.first_alike(live, *earlier, step.tokens)
        return step.without(live & (first != np.arange(first.size).reshape(first.shape)))
