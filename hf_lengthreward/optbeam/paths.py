"""Best paths and outside bounds with no constraints. Each takes one pass over the edges."""

import numpy as np

from ._extra import compiled
from .errors import MalformedProblemError
from .hypergraph import Hypergraph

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
