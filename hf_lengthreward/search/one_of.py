"""A choice among a few given outputs, which share the rows of their common start."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from .constraint import Constraint
from .hypotheses import Beam


class OneOfThese(Constraint):
    """Allows only `outputs`, which have no end token. To end after one costs nothing, so it may be a mere start."""

    def __init__(self, outputs: Iterable[tuple[int, ...]]) -> None:
        self._outputs = set(outputs)
        self._next: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for output in self._outputs:
            for length, token in enumerate(output):
                self._next[output[:length]].append(token)

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        masked = torch.full_like(log_probs, -torch.inf)
        for row, start in enumerate(map(tuple, beam.generated.tolist())):
            masked[row, self._next[start]] = log_probs[row, self._next[start]]
            if start in self._outputs:
                masked[row, int(beam.batch.end_tokens[0])] = 0
        return masked
