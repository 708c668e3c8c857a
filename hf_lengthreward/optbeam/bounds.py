"""What a search knows so far about the optimum, and how long it may go on."""

import math
import time
from collections.abc import Callable

import numpy as np

from .errors import InfeasibleProblemError
from .hypergraph import Hypergraph
from .result import Result, Round

_TOLERANCE = 1e-12  # relative: paths this close to the best one are ties, and are not searched


class Bounds:
    """The best valid path and the best upper bound so far."""

    def __init__(self, offset: float, time_limit: float | None, clock: Callable[[], float] = time.monotonic) -> None:
        self.lower, self.upper = -math.inf, math.inf
        self._offset, self._clock, self._start = offset, clock, clock()
        self._time_limit = math.inf if time_limit is None else time_limit
        self._path: tuple[int, ...] | None = None
        self._rounds: list[Round] = []

    @property
    def floor(self) -> float:
        """The score that a path must beat to be worth finding."""
        return self.lower if self._path is None else self.lower + _TOLERANCE * abs(self.lower - self._offset)

    @property
    def closed(self) -> bool:
        return self.upper <= self.floor

    def expired(self) -> bool:
        return self._clock() - self._start >= self._time_limit

    def offer(self, graph: Hypergraph, path: np.ndarray | None) -> None:
        """Take note of a valid path."""
        if path is not None and (score := math.fsum(graph.scores[path].tolist()) + self._offset) > self.lower:
            edges = graph.origin[path]
            self.lower, self._path = score, tuple(edges[edges >= 0].tolist())
            self.cap(self.upper)

    def cap(self, bound: float) -> None:
        """Take note that no valid path beats both `bound` and the best one so far."""
        self.upper = min(self.upper, bound)
        if self.closed:
            self.upper = self.lower

    def end_round(self, beam_width: int) -> None:
        self._rounds.append(Round(self.lower, self.upper, beam_width, self._clock() - self._start))

    def result(self) -> Result:
        if self.closed and self._path is None:
            raise InfeasibleProblemError("no path meets all the constraints")
        return Result(self._path, self.lower, self.upper, self.closed, tuple(self._rounds))
