"""The tokens that all the prompts of a batch begin with, such as an instruction and its examples."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from torch import Tensor

Tokens = tuple[int, ...]
Keys = list[Tensor]  # keys and values, layer by layer, each [..., tokens, head width]; empty for no tokens


class SharedPrefix:
    """Serves all the batches of one call, so that each reads only what the one before it did not."""

    def __init__(self) -> None:
        self._tokens: Tokens = ()
        self._keys: Keys = []

    def read(self, contexts: Sequence[Tokens], extend: Callable[[Keys, Tokens], Keys]) -> tuple[int, Keys]:
        """The length and the keys of the prefix, which leaves each context a token of its own.

        `extend(keys, tokens)` returns the keys of `tokens`, given those of the first few.
        """
        tokens = contexts[0][: _shared_length([context[:-1] for context in contexts])]
        known = _shared_length([tokens, self._tokens])
        keys = [each[..., :known, :] for each in self._keys] if known else []
        if known < len(tokens):
            self._tokens, self._keys = tokens, (keys := extend(keys, tokens))
        return len(tokens), keys


def _shared_length(sequences: Sequence[Tokens]) -> int:
    columns = zip(min(sequences), max(sequences), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], columns))
