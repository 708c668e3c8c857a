"""Keeps a phrase from running on into a longer word."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .constraint import Constraint
from .hypotheses import Beam


class WordEnd(Constraint):
    only_bans = True
    in_trials = False

    def __init__(self, phrases: Sequence[tuple[int, ...]], inside_words: Sequence[int]) -> None:
        """After any of `phrases`, none of the tokens `inside_words` may come."""
        self._phrases, self._inside_words = phrases, torch.tensor(inside_words, dtype=torch.int64)

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        written = beam.generated
        ends = [(written[:, -len(each) :] == each).all(1) for each in self._phrases if len(each) <= written.shape[1]]
        if ends and len(rows := np.flatnonzero(np.any(ends, 0))):
            banned = self._inside_words[self._inside_words < log_probs.shape[1]]
            log_probs[torch.from_numpy(rows)[:, None].to(log_probs.device), banned.to(log_probs.device)] = -torch.inf
        return log_probs
