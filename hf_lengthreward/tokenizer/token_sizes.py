"""How many characters each token adds to an output, at least."""

import numpy as np

from ..markup.spans import UNKNOWN
from .codec import Codec


class TokenSizes:
    """A token is measured when it is first met, by writing it between two words. Part of a character counts as none."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        (self._lead,) = codec.target_ids(["a"])
        self._lead_size = self._written(self._lead * 2)
        self._known = np.zeros(0, dtype=np.int64)  # −1 for a token that is yet to be met

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        if (missing := tokens.max(initial=-1) + 1 - len(self._known)) > 0:
            self._known = np.pad(self._known, (0, missing), constant_values=-1)
        for token in set(tokens[self._known[tokens] < 0].tolist()):
            self._known[token] = max(self._written((*self._lead, token, *self._lead)) - self._lead_size, 0)
        return self._known[tokens]

    def _written(self, tokens: tuple[int, ...]) -> int:
        return len(self._codec.decode(tokens).replace(UNKNOWN, ""))
