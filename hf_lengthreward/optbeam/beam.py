"""Beam search with the three checks.

A hypothesis is kept if (1) its signature can still become `b`, (2) its score plus the outside bound beats the floor,
and (3) it is among the best `width` of its stack. Only check 3 can lose the optimum, and only to a bound that is known.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import chart as kernel
from .chart import Chart
from .hypergraph import trace
from .relaxation import Relaxation
from .signatures import ENTRY, Checks

UNLIMITED = 2**40
_WORK_BETWEEN_PAUSES = 400_000  # some tens of milliseconds
_MOST_BYTES = 2**30  # for any one array
_SHORT_OF = {kernel.MORE_CANDIDATES: "candidates", kernel.MORE_HYPOTHESES: "hypotheses", kernel.MORE_POOL: "pool"}


@dataclass(frozen=True, eq=False)
class BeamPass:
    """No valid path scores more than all three of the floor, `path` and `discarded`."""

    path: np.ndarray | None  # the best valid path that was found above the floor
    discarded: float  # the best bound that check 3 removed: -inf if none, inf if time or memory ran out
    work: int


def beam_search(
    relaxation: Relaxation, checks: Checks, width: int, floor: float, expired: Callable[[], bool] = lambda: False
) -> BeamPass:
    """Search under the relaxation's weights and outside bounds for a valid path that scores more than `floor`."""
    graph, chart = relaxation.graph, _new_chart(relaxation, width, floor)
    state = chart.state[0]
    while state["vertex"] < len(graph.stack):
        status = kernel.advance(graph, checks, chart, int(state["work"]) + _WORK_BETWEEN_PAUSES)
        full = status != kernel.PAUSED and 4 * getattr(chart, _SHORT_OF[status]).nbytes > _MOST_BYTES
        if state["vertex"] < len(graph.stack) and (full or expired()):
            return BeamPass(None, np.inf, int(state["work"]))
        chart = _grow(chart, status)
    kept = chart.hypotheses
    path = trace(kept["edge"], kept["left"], kept["right"], 1, missing=0) if kept["edge"][1] >= 0 else None
    return BeamPass(path, float(state["discarded"]), int(state["work"]))


def _new_chart(relaxation: Relaxation, width: int, floor: float) -> Chart:
    state = np.zeros(1, kernel.STATE)
    state["width"], state["floor"], state["discarded"], state["kept"] = min(width, UNLIMITED), floor, -np.inf, 2
    begin, end = np.zeros((2, len(relaxation.outside) + 1), np.int64)
    end[-1] = 1
    hypotheses = np.zeros(64, kernel.HYPOTHESIS)
    hypotheses["edge"][1] = -1
    return Chart(
        state,
        relaxation.weights,
        relaxation.outside,
        relaxation.multipliers,
        relaxation.offset,
        begin,
        end,
        hypotheses,
        np.empty(64, ENTRY),
        scratch=np.empty((2, len(relaxation.multipliers)), ENTRY),
        **_workspace(16),
    )


def _workspace(size: int) -> dict[str, Any]:
    table = np.full(2 * size, -1, np.int32)
    return {"candidates": np.empty(size, kernel.HYPOTHESIS), "table": table, "links": np.empty(size, kernel.LINK)}


def _grow(chart: Chart, status: int) -> Chart:
    if status == kernel.MORE_CANDIDATES:
        return chart._replace(**_workspace(4 * len(chart.candidates)))
    if status == kernel.MORE_HYPOTHESES:
        return chart._replace(hypotheses=_larger(chart.hypotheses))
    if status == kernel.MORE_POOL:
        return chart._replace(pool=_larger(chart.pool))
    return chart


def _larger(array: np.ndarray) -> np.ndarray:
    larger = np.empty(4 * len(array), array.dtype)
    larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)  # NumPy would copy records field by field
    return larger
