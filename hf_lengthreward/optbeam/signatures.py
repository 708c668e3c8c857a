"""A hypothesis's signature is its `A·y`: (row, value) pairs, sorted by row, with no zeros.

Check 1 asks whether a signature can still become `b`. A row that is too high needs an edge that lowers it among those
that can complete the hypothesis, and likewise for one that is too low.
"""

from typing import NamedTuple

import numpy as np

from ._extra import in_place, inner
from .hypergraph import Hypergraph
from .problem import Constraints

ENTRY = np.dtype([("row", np.int64), ("value", np.int64)])
_ROW = np.dtype(
    [("target", "i8"), ("code", "i8"), ("group", "i4"), ("at_most", "?"), ("rises", "?"), ("falls", "?")], align=True
)
_MOST_GROUPS = 4096  # further groups share a bit, which only makes check 1 more lenient


class Checks(NamedTuple):
    rows: np.ndarray  # (rows,) of _ROW. A signature's hash is the sum of value × code, so hashes add as signatures do
    unmet: np.ndarray  # the rows that the value 0 breaks
    open: np.ndarray  # (vertices, words) a bit for each group that the rest of a path can change


def prepare_checks(graph: Hypergraph, constraints: Constraints) -> Checks:
    rows = np.zeros(len(constraints.targets), _ROW)
    rows["target"], rows["at_most"] = constraints.targets, constraints.at_most
    rows["code"] = np.random.default_rng(0).integers(-(2**63), 2**63, len(rows)) | 1
    rows["group"] = constraints.groups % _MOST_GROUPS
    rows["rises"][graph.rows[graph.values > 0]] = True
    rows["falls"][graph.rows[graph.values < 0]] = True
    unmet = np.flatnonzero(np.where(constraints.at_most, constraints.targets < 0, constraints.targets != 0))
    below, above = np.zeros((2, len(graph.stack) + 1, rows["group"].max(initial=0) // 64 + 1), np.int64)
    _mark_groups(graph, rows, below, above)
    return Checks(rows, unmet, above)


@in_place
def _mark_groups(graph: Hypergraph, rows: np.ndarray, below: np.ndarray, above: np.ndarray) -> None:
    """Set the groups that a path to each vertex can change, and those that the rest can. Row -1 is the missing tail."""
    for vertex in range(len(graph.stack)):
        for edge in range(graph.first[vertex], graph.first[vertex + 1]):
            if graph.left[edge] >= 0:
                for word in range(below.shape[1]):
                    below[vertex, word] |= below[graph.left[edge], word] | below[graph.right[edge], word]
            for entry in range(graph.column[edge], graph.column[edge + 1]):
                group = rows[graph.rows[entry]].group
                below[vertex, group >> 6] |= 1 << (group & 63)
    for vertex in range(len(graph.stack) - 1, -1, -1):
        for edge in range(graph.first[vertex], graph.first[vertex + 1]):
            left, right = graph.left[edge], graph.right[edge]
            for tail, sibling in ((left, right), (right, left)):
                if tail >= 0:
                    for word in range(below.shape[1]):
                        above[tail, word] |= above[vertex, word] | below[sibling, word]
                    for entry in range(graph.column[edge], graph.column[edge + 1]):
                        group = rows[graph.rows[entry]].group
                        above[tail, group >> 6] |= 1 << (group & 63)


@inner
def _is_open(checks: Checks, vertex: int, row: int) -> bool:
    group = checks.rows[row].group
    return (checks.open[vertex, group >> 6] >> (group & 63)) & 1 == 1


@inner
def _is_hopeless(checks: Checks, vertex: int, row: int, value: int) -> bool:
    rule = checks.rows[row]
    if value > rule.target:
        return not (rule.falls and _is_open(checks, vertex, row))
    return value < rule.target and not rule.at_most and not (rule.rises and _is_open(checks, vertex, row))


@inner
def settled_code(checks: Checks, vertex: int, row: int, value: int) -> int:
    """The entry's share of a hash over the `=` rows that nothing after `vertex` can change."""
    if checks.rows[row].at_most or _is_open(checks, vertex, row):
        return 0
    return checks.rows[row].code * value


@inner
def demands(checks: Checks, vertex: int) -> tuple[int, int]:
    """How many rows a signature at `vertex` may not leave at 0, and the hash that its settled rows must have."""
    due = code = 0
    for row in checks.unmet:
        due += _is_hopeless(checks, vertex, row, 0)
        code += settled_code(checks, vertex, row, checks.rows[row].target)
    return due, code


@inner
def can_become_valid(checks: Checks, vertex: int, due: int, signature: np.ndarray) -> bool:
    """Check 1. `due` comes from `demands`."""
    for entry in signature:
        if _is_hopeless(checks, vertex, entry.row, entry.value):
            return False
        if due and _is_hopeless(checks, vertex, entry.row, 0):
            due -= 1
    return due == 0


@inner
def add(graph: Hypergraph, edge: int, one: np.ndarray, other: np.ndarray, out: np.ndarray) -> int:
    """Write the sum of two signatures and the edge's column to `out`, and return its length."""
    i = j = size = 0
    k, stop, none = graph.column[edge], graph.column[edge + 1], 1 << 62
    while True:
        a = one[i].row if i < len(one) else none
        b = other[j].row if j < len(other) else none
        c = graph.rows[k] if k < stop else none
        row, value = min(a, b, c), 0
        if row == none:
            return size
        if a == row:
            value, i = value + one[i].value, i + 1
        if b == row:
            value, j = value + other[j].value, j + 1
        if c == row:
            value, k = value + graph.values[k], k + 1
        if value:
            out[size].row, out[size].value = row, value
            size += 1


@inner
def equal(one: np.ndarray, other: np.ndarray) -> bool:
    if len(one) != len(other):
        return False
    at = 0
    while at < len(one) and one[at].row == other[at].row and one[at].value == other[at].value:
        at += 1
    return at == len(one)
