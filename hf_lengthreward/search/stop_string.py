"""Ends a hypothesis once its text holds a stop string, however the tokens spell it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .constraint import Constraint
from .hypotheses import Continuations


class StopString(Constraint):
    name = "a stop string"
    voids_bounds = True  # the bounds know only of endings by an end token

    def __init__(self, stop: str, text_of: Callable[[Sequence[int]], str]) -> None:
        self._stop, self._text_of = stop, text_of
        self._completes: dict[int, bool] = {}

    def stop(self, step: Continuations) -> Continuations:
        suspects = [token for token in np.unique(step.tokens).tolist() if self._may_complete(token)]
        stopped, reach = np.zeros_like(step.ends), len(self._stop.encode()) + 1  # a token has at least a byte
        for place, rank in np.argwhere(np.isin(step.tokens, suspects) & step.possible).tolist():
            tail = step.beam.generated[step.parents[place, rank], -reach:].tolist()
            stopped[place, rank] = self._stop in self._text_of([*tail, int(step.tokens[place, rank])])
        return replace(step, ends=step.ends | stopped, cut=step.cut & ~stopped)

    def _may_complete(self, token: int) -> bool:
        if token not in self._completes:
            text = self._text_of([token, token])  # a first token may lose its space
            self._completes[token] = self._stop[-1] in text or not text.isascii()
        return self._completes[token]
