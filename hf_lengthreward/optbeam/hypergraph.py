"""The form of a problem that the inner loops read: at most two tails an edge, and tails before heads.

Without constraints, its best path and its outside bounds each take one pass over the edges.
"""

from typing import NamedTuple

import numpy as np

from ._extra import compiled
from .errors import CyclicProblemError, InfeasibleProblemError, MalformedProblemError
from .problem import Problem, vertex_count


class Hypergraph(NamedTuple):
    """Every edge lies on a path to the root, which is the last vertex."""

    first: np.ndarray  # (vertices + 1,): vertex v is built by the edges first[v]:first[v + 1]
    stack: np.ndarray  # (vertices,) ascending: hypotheses of one stack compete for the beam
    left: np.ndarray  # (edges,) the first tail, or -1
    right: np.ndarray  # (edges,) the second tail, or -1
    scores: np.ndarray  # (edges,)
    origin: np.ndarray  # (edges,) the edge's number in the problem, or -1 if it only joins tails
    column: np.ndarray  # (edges + 1,): edge e adds values[column[e]:column[e + 1]] to those rows
    rows: np.ndarray
    values: np.ndarray


def prepare(problem: Problem) -> Hypergraph:
    """Binarise, sort and trim a problem's hypergraph."""
    heads, left, right, vertices = _binarise(problem)
    by_head, first = _sort_by(heads, vertices)
    depth, cycle = _depths(first, by_head, left, right)
    if cycle.size:
        known = vertex_count(problem)
        names = [repr(problem._names.get(v, v)) for v in cycle.tolist() if v < known]
        raise CyclicProblemError(f"a vertex is built from itself: {' <- '.join([*names, names[0]])}")
    matrix, joins = problem.constraints.matrix, len(heads) - len(problem.heads)
    unsorted = Hypergraph(
        first,
        depth,
        left,
        right,
        np.pad(problem.scores, (0, joins)),
        np.pad(np.arange(len(problem.heads), dtype=np.int32), (0, joins), constant_values=-1),
        np.pad(matrix.indptr.astype(np.int64), (0, joins), mode="edge"),
        matrix.indices.astype(np.int32),
        np.array(matrix.data),
    )
    graph = _extract(unsorted, by_head, _sort_by(depth, depth.max() + 1)[0], problem.root, np.ones(len(heads), bool))
    if not graph.scores.size:
        raise InfeasibleProblemError("no path reaches the root: every path must start at edges that have no tail")
    # In a graph, the vertices of one depth are alternatives. In a hypergraph a path may need several of them.
    return graph._replace(stack=np.arange(len(graph.stack), dtype=np.int32)) if graph.right.max() >= 0 else graph


def restrict(graph: Hypergraph, keep: np.ndarray) -> Hypergraph:
    """Return the paths that use only the edges which `keep` marks. If there is none, the result has no edges."""
    vertices = np.arange(len(graph.stack), dtype=np.int32)
    return _extract(graph, np.arange(len(keep), dtype=np.int32), vertices, len(vertices) - 1, keep)


def _binarise(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Join each edge's tails from the left through new vertices, whose edges come after the problem's own."""
    vertices = vertex_count(problem)
    left, right = np.full((2, len(problem.heads)), -1, np.int32)
    parts = [(problem.heads, left, right)]
    for tail in problem.tails.T:
        full = np.flatnonzero((tail >= 0) & (right >= 0))
        joined = np.arange(vertices, vertices + len(full), dtype=np.int32)
        parts.append((joined, left[full], right[full]))
        vertices += len(full)
        left[full] = joined
        np.copyto(right, tail, where=(tail >= 0) & (left >= 0))
        np.copyto(left, tail, where=left < 0)
    heads, left, right = map(np.concatenate, zip(*parts, strict=True))
    return heads, left, right, vertices


@compiled
def _sort_by(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Counting sort: the order, and where each key starts in it."""
    first = np.zeros(count + 2, np.int64)
    for key in keys:
        first[key + 2] += 1
    for key in range(count):
        first[key + 2] += first[key + 1]
    order = np.empty(len(keys), np.int32)
    for at in range(len(keys)):
        order[first[keys[at] + 1]] = at
        first[keys[at] + 1] += 1
    return order, first[:-1]


@compiled
def _depths(
    first: np.ndarray, by_head: np.ndarray, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's longest chain of tails, by depth-first search; and the vertices of a cycle, if there is one."""
    vertices = len(first) - 1
    depth, trail = np.zeros(vertices, np.int32), np.zeros(vertices, np.int32)
    place = np.zeros(vertices, np.int64)  # 0 unseen, -1 done, else the position on the trail, from 1
    slot = np.zeros(vertices, np.int64)  # the next of the vertex's tails to look at, two an edge
    for start in range(vertices):
        size = 0
        if place[start] == 0:
            trail[0], place[start], size = start, 1, 1
        while size:
            vertex = trail[size - 1]
            at = first[vertex] + slot[vertex] // 2
            if at == first[vertex + 1]:
                place[vertex], size = -1, size - 1
                continue
            tail = right[by_head[at]] if slot[vertex] % 2 else left[by_head[at]]
            if tail < 0 or place[tail] < 0:
                depth[vertex] = max(depth[vertex], depth[tail] + 1 if tail >= 0 else 0)
                slot[vertex] += 1
            elif place[tail] > 0:
                return depth, trail[place[tail] - 1 : size]
            else:
                trail[size], place[tail], size = tail, size + 1, size + 1
    return depth, trail[:0]


@compiled
def _useful(graph: Hypergraph, by_head: np.ndarray, order: np.ndarray, root: int, keep: np.ndarray) -> np.ndarray:
    """Mark the kept edges that lie on a path to the root."""
    built = np.zeros(len(order) + 1, np.bool_)  # the extra last entry answers for the tail -1
    needed, useful = np.zeros(len(order) + 1, np.bool_), np.zeros(len(keep), np.bool_)
    built[-1] = needed[root] = True
    for vertex in order:
        for at in range(graph.first[vertex], graph.first[vertex + 1]):
            edge = by_head[at]
            if keep[edge] and built[graph.left[edge]] and built[graph.right[edge]]:
                useful[edge] = built[vertex] = True
    for vertex in order[::-1]:
        for at in range(graph.first[vertex], graph.first[vertex + 1]):
            edge = by_head[at]
            useful[edge] = useful[edge] and needed[vertex]
            if useful[edge]:
                needed[graph.left[edge]] = needed[graph.right[edge]] = True
    return useful


@compiled
def _extract(graph: Hypergraph, by_head: np.ndarray, order: np.ndarray, root: int, keep: np.ndarray) -> Hypergraph:
    """Copy the useful edges, with their vertices numbered in `order`."""
    useful = _useful(graph, by_head, order, root, keep)
    size, entries = len(keep), len(graph.rows)
    first, column = np.zeros(len(order) + 1, np.int64), np.zeros(size + 1, np.int64)
    stack, number = np.empty(len(order), np.int32), np.empty(len(order) + 1, np.int32)
    left, right, origin = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    scores, rows, values = np.empty(size, np.float64), np.empty(entries, np.int32), np.empty(entries, np.int32)
    number[-1] = -1
    v = e = k = 0
    for vertex in order:
        for at in range(graph.first[vertex], graph.first[vertex + 1]):
            edge = by_head[at]
            if useful[edge]:
                left[e], right[e] = number[graph.left[edge]], number[graph.right[edge]]
                scores[e], origin[e] = graph.scores[edge], graph.origin[edge]
                for entry in range(graph.column[edge], graph.column[edge + 1]):
                    rows[k], values[k] = graph.rows[entry], graph.values[entry]
                    k += 1
                e += 1
                column[e] = k
        if e > first[v]:
            number[vertex], stack[v], first[v + 1] = v, graph.stack[vertex], e
            v += 1
    return Hypergraph(
        first[: v + 1], stack[:v], left[:e], right[:e], scores[:e], origin[:e], column[: e + 1], rows[:k], values[:k]
    )


# A hypergraph whose edges use one tail twice has paths that are exponentially longer than itself.
_LONGEST_PATH = 50_000_000


@compiled
def inside(graph: Hypergraph, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best score of a path to each vertex, then a 0 that answers for the tail -1; and each vertex's best edge."""
    vertices = len(graph.stack)
    best, choice = np.zeros(vertices + 1, np.float64), np.zeros(vertices, np.int32)
    for vertex in range(vertices):
        top, top_edge = -np.inf, graph.first[vertex]
        for edge in range(graph.first[vertex], graph.first[vertex + 1]):
            score = weights[edge] + best[graph.left[edge]] + best[graph.right[edge]]
            if score > top:
                top, top_edge = score, edge
        best[vertex], choice[vertex] = top, top_edge
    return best, choice


@compiled
def outside(graph: Hypergraph, weights: np.ndarray, best: np.ndarray, offset: float) -> tuple[np.ndarray, np.ndarray]:
    """The most that the rest of a path can add at each vertex; and the best score of a path through each edge."""
    vertices = len(graph.stack)
    rest, through = np.empty(vertices, np.float64), np.empty(len(weights), np.float64)
    rest[:] = -np.inf
    rest[-1] = offset
    for vertex in range(vertices - 1, -1, -1):
        above = rest[vertex]
        for edge in range(graph.first[vertex], graph.first[vertex + 1]):
            left, right, score = graph.left[edge], graph.right[edge], above + weights[edge]
            through[edge] = score + best[left] + best[right]
            if left >= 0:
                rest[left] = max(rest[left], score + best[right])
            if right >= 0:
                rest[right] = max(rest[right], score + best[left])
    return rest, through


def trace(edges: np.ndarray, left: np.ndarray, right: np.ndarray, top: int, missing: int) -> np.ndarray:
    """Follow back-pointers from `top`. In the result, an edge comes after the paths to its tails, in their order."""
    path = _trace(edges, left, right, top, missing, _LONGEST_PATH)
    if len(path) >= _LONGEST_PATH:
        raise MalformedProblemError(f"a path has over {_LONGEST_PATH:,} edges, too many to list")
    return path


@compiled
def _trace(edges: np.ndarray, left: np.ndarray, right: np.ndarray, top: int, missing: int, limit: int) -> np.ndarray:
    found, pending = [edges[top]], [left[top], right[top]]
    while len(pending) and len(found) < limit:
        node = pending.pop()
        if node != missing:
            found.append(edges[node])
            pending.append(left[node])
            pending.append(right[node])
    path = np.empty(len(found), np.int64)
    for at in range(len(path)):
        path[at] = found[-1 - at]
    return path
