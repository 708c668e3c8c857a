"""Syntax-based translation as a constrained path in a hypergraph.

Each forest node has two *ports*: the points just before and just after its words. A rule's runs of words, even the
empty ones, are *segments* that lead from one port to another. A segment takes any language-model state that it likes
from its first port, scores its words after it, and gives the resulting state to its second port. One constraint for
each port and state says that it is given as often as it is taken, which makes the contexts agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from hf_lengthreward.errors import whole_number
from hf_lengthreward.optbeam import Constraints, Problem
from recipes.classical.automaton import Automaton
from recipes.classical.cube_pruning import cube_prune
from recipes.classical.forest import Branch, Forest, parse
from recipes.classical.grammar import Grammar, escape, unescape
from recipes.classical.language_model import LanguageModel
from recipes.classical.task import EdgeTable, Task


@dataclass(frozen=True, eq=False)
class SyntaxModel:
    """score = Σ rules + lm_0 · language model. A translation rule covers at most `max_span` source words."""

    grammar: Grammar
    language_model: LanguageModel
    max_span: int = 12

    def __post_init__(self) -> None:
        whole_number("max_span", self.max_span, 1)

    def forest(self, source: Sequence[str]) -> Forest:
        return parse(self.grammar, escape(source), self.max_span)

    def fluency(self, words: Sequence[str]) -> float:
        return self.grammar.weights["lm_0"] * self.language_model.score(escape(words))

    def task(self, source: Sequence[str]) -> Task:
        forest = self.forest(source)
        branches = [branch for node in forest for branch in node]
        words = (symbol for branch in branches for symbol in branch.target if isinstance(symbol, str))
        automaton = Automaton(self.language_model, words, self.grammar.weights["lm_0"])
        table = EdgeTable(left=-1, right=-1, score=0.0, branch=-1, row=0, sign=0)
        segments = _add_rules(table, forest, automaton)
        possible = _possible_states(segments, automaton, ports=2 * len(forest))
        rows = np.cumsum(possible).reshape(possible.shape) - 1
        root = _add_segments(table, segments, automaton, possible, rows)

        edges = table.columns()
        signed = edges["sign"] != 0
        columns = (edges["sign"][signed], edges["row"][signed], np.append(0, np.cumsum(signed)))
        matrix = sparse.csc_array(columns, shape=(possible.sum(), len(signed)))
        constraints = Constraints(matrix, np.zeros(matrix.shape[0], int), groups=possible.nonzero()[0])
        tails = np.stack((edges["left"], edges["right"]), axis=1)
        problem = Problem(edges["head"], tails, edges["score"], root, constraints, offset=automaton.start_score)
        read = partial(self._read, source, branches, edges["branch"])
        beam = partial(self._beam, source, forest, automaton)
        return Task(problem, np.zeros(matrix.shape[0]), read, beam)

    def _beam(
        self, source: Sequence[str], forest: Forest, automaton: Automaton, pop_limit: int
    ) -> tuple[tuple[str, ...], float]:
        used = cube_prune(forest, automaton, self.language_model.order, pop_limit)
        return self._read(source, [branch for node in forest for branch in node], np.array(used), range(len(used)))

    def _read(
        self, source: Sequence[str], branches: list[Branch], labels: np.ndarray, path: Sequence[int]
    ) -> tuple[tuple[str, ...], float]:
        used = [branches[label] for label in labels[list(path)] if label >= 0]
        built: list[tuple[str, ...]] = []  # a path lists children in the translation's order, just before their parent
        for branch in used:
            words: tuple[str, ...] = ()
            for symbol in reversed(branch.target):
                words = (built.pop() if isinstance(symbol, int) else (symbol,)) + words
            built.append(words)
        return unescape(built[0], source), sum(branch.score for branch in used) + self.fluency(built[0])


class _Segments(NamedTuple):
    """Sorted by first port. Forest node n is vertex n, and has the ports 2n and 2n + 1."""

    first: np.ndarray  # (ports + 1,) where each port's segments start
    vertices: np.ndarray
    phrases: np.ndarray
    destinations: np.ndarray


def _add_rules(table: EdgeTable, forest: Forest, automaton: Automaton) -> _Segments:
    """Each rule joins a segment, a child, a segment and so on. Rules that start alike share those joins."""
    vertices: dict[tuple, int] = {}  # by (port, words, port) for a segment, and by (left, right) for a join
    edges = []

    def vertex(*key: object) -> int:
        return vertices.setdefault(key, len(forest) + len(vertices))

    for node, branches in enumerate(forest):
        for target, score in branches:
            port, start, left = 2 * node, 0, -1
            for at, child in enumerate(target):
                if isinstance(child, int):
                    segment = vertex(port, target[start:at], 2 * child)
                    left = vertex(segment if left < 0 else vertex(left, segment), child)
                    port, start = 2 * child + 1, at + 1
            edges.append((node, left, vertex(port, target[start:], 2 * node + 1), score))
    table.new_vertices(len(forest) + len(vertices))
    heads, lefts, rights, scores = zip(*edges, strict=True)
    table.add(heads, left=lefts, right=rights, score=scores, branch=np.arange(len(edges)))
    joins = np.array([(head, *key) for key, head in vertices.items() if len(key) == 2]).reshape(-1, 3)
    table.add(joins[:, 0], left=joins[:, 1], right=joins[:, 2])

    keys = sorted((key for key in vertices if len(key) == 3), key=lambda key: key[0])
    ports, phrases, destinations = zip(*keys, strict=True)
    first = np.searchsorted(ports, np.arange(2 * len(forest) + 1))
    return _Segments(
        first, np.array([vertices[key] for key in keys]), automaton.encode(phrases), np.array(destinations)
    )


def _possible_states(segments: _Segments, automaton: Automaton, ports: int) -> np.ndarray:
    """(ports, states) the states that some chain of segments can give to each port."""
    possible = np.zeros((ports, len(automaton.moves)), bool)
    _spread(segments.first, segments.phrases, segments.destinations, automaton.moves, possible, automaton.start)
    return possible


@numba.njit(cache=True)
def _spread(
    first: np.ndarray, phrases: np.ndarray, destinations: np.ndarray, moves: np.ndarray, seen: np.ndarray, start: int
) -> None:
    pending, padding = [(len(seen) - 2, start)], moves.shape[1] - 1
    seen[-2, start] = True
    while len(pending):
        port, before = pending.pop()
        for segment in range(first[port], first[port + 1]):
            state, at = before, 0
            while at < phrases.shape[1] and phrases[segment, at] != padding:
                state, at = moves[state, phrases[segment, at]], at + 1
            if not seen[destinations[segment], state]:
                seen[destinations[segment], state] = True
                pending.append((destinations[segment], state))


def _add_segments(
    table: EdgeTable, segments: _Segments, automaton: Automaton, possible: np.ndarray, rows: np.ndarray
) -> int:
    """Add every way to read each segment, then the sentence's start and end. Return the root."""
    for port in range(len(possible) - 1):
        states, here = np.flatnonzero(possible[port]), slice(*segments.first[port : port + 2])
        fan = automaton.fan(states, segments.phrases[here], possible[segments.destinations[here]])
        inner = table.new_vertices(len(states) + fan.junctions)
        junctions = inner[len(states) :]
        table.add(inner[: len(states)], row=rows[port, states], sign=-1)
        table.add(junctions[fan.arc_junctions], left=inner[fan.arc_sources], score=fan.arc_scores)
        table.add(
            segments.vertices[here][fan.exit_phrases],
            left=junctions[fan.exit_junctions],
            score=fan.exit_scores,
            row=rows[segments.destinations[here][fan.exit_phrases], fan.exit_states],
            sign=1,
        )
    (started, root), last = table.new_vertices(2), np.flatnonzero(possible[-1])
    table.add(started, left=len(possible) // 2 - 1, row=rows[-2, automaton.start], sign=1)
    table.add(root, left=started, score=automaton.scores[last, automaton.end], row=rows[-1, last], sign=-1)
    return int(root)
