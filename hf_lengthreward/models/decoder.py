"""All that the search knows of a model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from torch import Tensor

from .inputs import ModelInput


class Decoder(Protocol):
    """Knows no scorer and no option. A row is one hypothesis; a sentence's rows are adjacent, and may be any number.

    `start` and `step` return next-token log-probabilities [rows, vocabulary] in float32. The caller may change them in
    place, and the next step may overwrite them.
    """

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        """Read a batch, once for all the searches over it, and return the length of each source."""

    def start(self, sentences: np.ndarray) -> Tensor:
        """Begin a search with one row, its prompt, for each of these places in the batch."""

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        """Go on with new rows: row `parents[i]` of the last step, followed by `tokens[i]`."""
