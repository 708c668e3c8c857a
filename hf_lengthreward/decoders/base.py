"""All that the search knows of a model."""

from typing import Protocol

import numpy as np
from torch import Tensor


class Decoder(Protocol):
    """Starts from an encoded batch with one row a sentence. A sentence's rows are always adjacent."""

    def step(self, ids: np.ndarray) -> Tensor:
        """Next-token log-probabilities [rows, vocabulary] in float32, for whole prefixes `ids` [rows, length].

        The caller may change the result in place, and the next step may overwrite it.
        """

    def reorder(self, rows: np.ndarray) -> None:
        """Go on with `rows` [sentences, width]: for each new row, the row of the last step that it extends."""
