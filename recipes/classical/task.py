"""What both translation models hand to the engine, and a table in which they collect its edges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_lengthreward.optbeam import Problem


@dataclass(frozen=True, eq=False)
class Task:
    """One sentence's search problem."""

    problem: Problem
    multipliers: np.ndarray  # a first guess
    read: Callable[[Sequence[int]], tuple[tuple[str, ...], float]]  # a path's words, and their score worked out afresh
    beam: Callable[[int], tuple[tuple[str, ...], float]]  # the same from the model's usual search, at a given width


class EdgeTable:
    """Edges in blocks of arrays. A scalar stands for all of a block, and a column that is left out gets its default."""

    def __init__(self, **defaults: float) -> None:
        self._defaults = defaults
        self._blocks: list[dict[str, Any]] = []
        self.vertices = 0

    def new_vertices(self, count: int) -> np.ndarray:
        self.vertices += count
        return np.arange(self.vertices - count, self.vertices)

    def add(self, head: Any, **columns: Any) -> None:
        self._blocks.append(self._defaults | columns | {"head": head})

    def columns(self) -> dict[str, np.ndarray]:
        stops = np.cumsum([np.broadcast(*block.values()).size for block in self._blocks]).tolist()
        types = {name: np.float64 if isinstance(value, float) else np.int32 for name, value in self._defaults.items()}
        table = {name: np.empty(stops[-1], kind) for name, kind in (types | {"head": np.int32}).items()}
        for block, start, stop in zip(self._blocks, [0, *stops], stops, strict=False):
            for name, values in block.items():
                table[name][start:stop] = values
        return table
