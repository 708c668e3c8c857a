"""The compiled inner loops of beam search, over memory that `beam.py` owns."""

from typing import NamedTuple

import numpy as np

from . import signatures
from ._extra import in_place, inner
from .hypergraph import Hypergraph
from .signatures import Checks

# `bound` is the score plus the outside bound. The signature is pool[start:start + size], and `code` is its hash.
HYPOTHESIS = np.dtype(
    [(name, "f8") for name in ("score", "bound")]
    + [(name, "i8") for name in ("code", "start")]
    + [(name, "i4") for name in ("size", "vertex", "edge", "left", "right", "slot")]
)
LINK = np.dtype([("code", "i8"), ("next", "i4"), ("head", "i4")])
STATE = np.dtype(
    [(name, "f8") for name in ("floor", "threshold", "discarded")]
    + [(name, "i8") for name in ("width", "vertex", "kept", "pooled", "waiting", "work")]
)
PAUSED, MORE_CANDIDATES, MORE_HYPOTHESES, MORE_POOL = range(4)


class Chart(NamedTuple):
    """Hypothesis 0 is the empty one that stands for a missing tail. Hypothesis 1 is the best valid path, if any."""

    state: np.ndarray  # (1,) of STATE
    weights: np.ndarray  # (edges,)
    outside: np.ndarray  # (vertices,)
    multipliers: np.ndarray  # (rows,)
    offset: float
    begin: np.ndarray  # (vertices + 1,): vertex v keeps hypotheses[begin[v]:end[v]], best first
    end: np.ndarray
    hypotheses: np.ndarray
    pool: np.ndarray
    candidates: np.ndarray  # those of the current stack
    table: np.ndarray  # open addressing: a candidate's index, or -1
    links: np.ndarray  # hash chains over a right tail's hypotheses
    scratch: np.ndarray  # (2, rows) two signatures


@in_place
def advance(graph: Hypergraph, checks: Checks, chart: Chart, work: int) -> int:
    """Fill stacks until the root is done or `work` is spent. If memory runs out, say which; that stack is redone."""
    state, vertices = chart.state[0], len(graph.stack)
    while state.vertex < vertices and state.work < work:
        state.threshold, state.waiting = state.floor, 0
        stop = state.vertex
        while stop < vertices and graph.stack[stop] == graph.stack[state.vertex]:
            if not _expand(graph, checks, chart, stop):
                return MORE_CANDIDATES
            stop += 1
        if state.waiting:
            _keep_best(chart)
            status = _store(graph, chart)
            if status != PAUSED:
                return status
        state.vertex = stop
    return PAUSED


@inner
def _expand(graph: Hypergraph, checks: Checks, chart: Chart, vertex: int) -> bool:
    """Offer every hypothesis for `vertex` that passes check 2. Return False if the candidates overflow."""
    state, kept, due, code = chart.state[0], chart.hypotheses, -1, 0
    for edge in range(graph.first[vertex], graph.first[vertex + 1]):
        left, right = graph.left[edge], graph.right[edge]
        if chart.begin[left] == chart.end[left] or chart.begin[right] == chart.end[right]:
            continue
        rest = chart.outside[vertex] + chart.weights[edge]
        if rest + kept[chart.begin[left]].score + kept[chart.begin[right]].score <= state.threshold:
            continue
        if due < 0:
            due, code = signatures.demands(checks, vertex)
        if right >= 0:
            if not _join(graph, checks, chart, vertex, edge, due, code):
                return False
            continue
        for one in range(chart.begin[left], chart.end[left]):
            if rest + kept[one].score <= state.threshold:
                break
            if not _offer(graph, checks, chart, vertex, edge, one, chart.begin[right], due):
                return False
    return True


@inner
def _join(graph: Hypergraph, checks: Checks, chart: Chart, vertex: int, edge: int, due: int, code: int) -> bool:
    """Pair the hypotheses of two tails, looking only at pairs whose settled rows can add up to their targets."""
    state, kept, links = chart.state[0], chart.hypotheses, chart.links
    left, right, rest = graph.left[edge], graph.right[edge], chart.outside[vertex] + chart.weights[edge]
    base, count, top = chart.begin[right], 0, rest + kept[chart.begin[left]].score
    while base + count < chart.end[right] and top + kept[base + count].score > state.threshold:
        links[count].head = -1
        count += 1
    for at in range(count - 1, -1, -1):  # backwards, so that each chain is best first
        links[at].code = _settled_code(checks, chart, vertex, base + at)
        bucket = links[_scatter(links[at].code, count)]
        links[at].next, bucket.head = bucket.head, at
    for entry in range(graph.column[edge], graph.column[edge + 1]):
        code -= signatures.settled_code(checks, vertex, graph.rows[entry], graph.values[entry])
    for one in range(chart.begin[left], chart.end[left]):
        if not count or rest + kept[one].score + kept[base].score <= state.threshold:
            break
        wanted = code - _settled_code(checks, chart, vertex, one)
        at = links[_scatter(wanted, count)].head
        while at >= 0 and rest + kept[one].score + kept[base + at].score > state.threshold:
            if links[at].code == wanted and not _offer(graph, checks, chart, vertex, edge, one, base + at, due):
                return False
            at = links[at].next
    return True


@inner
def _offer(
    graph: Hypergraph, checks: Checks, chart: Chart, vertex: int, edge: int, left: int, right: int, due: int
) -> bool:
    """Apply check 1 to one new hypothesis, and merge it with an equal one. Return False if there is no room."""
    state, kept = chart.state[0], chart.hypotheses
    state.work += 4
    signature = chart.scratch[0, : _combine(graph, chart, edge, left, right, chart.scratch[0])]
    if not signatures.can_become_valid(checks, vertex, due, signature):
        return True
    score = chart.weights[edge] + kept[left].score + kept[right].score
    if vertex == len(graph.stack) - 1:
        # Under a `≤` row the reweighted score is only a bound, so whole paths are compared by their true scores.
        score += chart.offset
        for entry in signature:
            score += chart.multipliers[entry.row] * entry.value
        if score > state.threshold:
            state.threshold, kept[1].edge, kept[1].left, kept[1].right = score, edge, left, right
        return True

    code = kept[left].code + kept[right].code
    for at in range(graph.column[edge], graph.column[edge + 1]):
        code += checks.rows[graph.rows[at]].code * graph.values[at]
    slot = _scatter(code + vertex, len(chart.table))
    while chart.table[slot] >= 0 and not _is_twin(graph, chart, chart.table[slot], vertex, code, signature):
        slot = (slot + 1) % len(chart.table)
    if chart.table[slot] < 0:
        chart.table[slot], chart.candidates[state.waiting].score = state.waiting, -np.inf
        state.waiting += 1
    new = chart.candidates[chart.table[slot]]
    if score > new.score:
        new.score, new.bound, new.code, new.size = score, score + chart.outside[vertex], code, len(signature)
        new.vertex, new.edge, new.left, new.right, new.slot = vertex, edge, left, right, slot
    if state.waiting >= 2 * state.width:
        _keep_best(chart)
        _index(chart)
    return state.waiting + 1 < len(chart.candidates)


@inner
def _is_twin(graph: Hypergraph, chart: Chart, index: int, vertex: int, code: int, signature: np.ndarray) -> bool:
    old = chart.candidates[index]
    if old.code != code or old.vertex != vertex:
        return False
    # A certificate must not rest on a hash.
    size = _combine(graph, chart, old.edge, old.left, old.right, chart.scratch[1])
    return signatures.equal(signature, chart.scratch[1, :size])


@inner
def _keep_best(chart: Chart) -> None:
    """Check 3: sort the candidates, cut them to the width, and note the best bound that was lost. Empties the table."""
    state, candidates = chart.state[0], chart.candidates
    for at in range(state.waiting):
        chart.table[candidates[at].slot] = -1
    _sort(candidates, state.waiting)
    if state.waiting > state.width:
        state.threshold = max(state.threshold, candidates[state.width].bound)
        state.discarded = max(state.discarded, state.threshold)
        state.waiting = state.width


@inner
def _index(chart: Chart) -> None:
    for at in range(chart.state[0].waiting):
        candidate = chart.candidates[at]
        slot = _scatter(candidate.code + candidate.vertex, len(chart.table))
        while chart.table[slot] >= 0:
            slot = (slot + 1) % len(chart.table)
        chart.table[slot], candidate.slot = at, slot


@inner
def _store(graph: Hypergraph, chart: Chart) -> int:
    """Keep the sorted candidates, those of each vertex together."""
    state, entries = chart.state[0], 0
    candidates = chart.candidates[: state.waiting]
    for candidate in candidates:
        entries += candidate.size
    if state.kept + len(candidates) > len(chart.hypotheses):
        return MORE_HYPOTHESES
    if state.pooled + entries > len(chart.pool):
        return MORE_POOL
    for candidate in candidates:
        chart.begin[candidate.vertex] -= 1  # negative: a count, until the vertex gets its place
    for candidate in candidates:
        vertex, edge = candidate.vertex, candidate.edge
        if chart.begin[vertex] < 0:
            count = -chart.begin[vertex]
            chart.begin[vertex] = chart.end[vertex] = state.kept
            state.kept += count
        if candidate.right == 0 and graph.column[edge] == graph.column[edge + 1]:
            candidate.start = chart.hypotheses[candidate.left].start
        else:
            candidate.start = state.pooled
            _combine(graph, chart, edge, candidate.left, candidate.right, chart.pool[state.pooled :])
            state.pooled += candidate.size
        chart.hypotheses[chart.end[vertex]] = candidate
        chart.end[vertex] += 1
    return PAUSED


@inner
def _combine(graph: Hypergraph, chart: Chart, edge: int, left: int, right: int, out: np.ndarray) -> int:
    one, other = chart.hypotheses[left], chart.hypotheses[right]
    first, second = chart.pool[one.start : one.start + one.size], chart.pool[other.start : other.start + other.size]
    return signatures.add(graph, edge, first, second, out)


@inner
def _settled_code(checks: Checks, chart: Chart, vertex: int, index: int) -> int:
    hypothesis, code = chart.hypotheses[index], 0
    chart.state[0].work += 1
    for entry in chart.pool[hypothesis.start : hypothesis.start + hypothesis.size]:
        code += signatures.settled_code(checks, vertex, entry.row, entry.value)
    return code


@inner
def _scatter(code: int, size: int) -> int:
    """Map a hash to range(size)."""
    return (((code * 0x2545F4914F6CDD1D) >> 33) & 0x7FFFFFFF) * size >> 31


@inner
def _sort(items: np.ndarray, size: int) -> None:
    """Shell sort of items[:size], best bound first, with items[size] as the spare. Numba's own sorts allocate."""
    gap = 1
    while gap * 4 < size:
        gap = gap * 9 // 4 + 2
    while gap:
        for start in range(gap, size):
            items[size], at = items[start], start
            while at >= gap and items[at - gap].bound < items[size].bound:
                items[at] = items[at - gap]
                at -= gap
            items[at] = items[size]
        gap = max(gap * 4 // 9, 1) if gap > 1 else 0
