"""Diverse beam search (Vijayakumar et al. 2016).

A group depends only on the groups before it, so the groups can be searched one after another, each as a narrow beam.
"""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from .constraint import Constraint
from .hypotheses import Beam, Continuations


class Diversity(Constraint):
    """Charges `penalty` for a token, for each hypothesis of an earlier group that took it at the same step.

    One object serves all the groups of a batch, as the last of their constraints.
    """

    def __init__(self, penalty: float) -> None:
        self._penalty = penalty
        self._taken: dict[tuple[int, int], list[int]] = defaultdict(list)  # (sentence, step) → tokens

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        step = beam.generated.shape[1]
        pairs = [(row, token) for row, owner in enumerate(beam.owners.tolist()) for token in self._taken[owner, step]]
        if pairs:
            rows, tokens = torch.tensor(pairs, device=log_probs.device).T
            log_probs.index_put_((rows, tokens), log_probs.new_tensor(-self._penalty), accumulate=True)
        return log_probs

    def stop(self, step: Continuations) -> Continuations:
        """Only watches. Unlike `prune`, this is called once a step."""
        words = step.possible & ~np.isin(step.tokens, step.beam.batch.end_tokens)
        for sentence, tokens, chosen in zip(step.beam.sentences.tolist(), step.tokens, words, strict=True):
            self._taken[sentence, step.length - 1] += tokens[chosen][: step.beam.batch.num_beams].tolist()
        return step
