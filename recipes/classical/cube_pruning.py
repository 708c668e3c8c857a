"""Cube pruning (Chiang 2007): bottom-up over the forest, with the language model's true contexts.

A cube is the branches of a node that have the same children. Its axes are those branches and each child's items, all
best first. A node pops a limited number of combinations from its cubes, and each pop offers its neighbours.
"""

import heapq
from typing import NamedTuple

import numba
import numpy as np

from recipes.classical.automaton import Automaton
from recipes.classical.forest import Forest

_MIX = 1_000_003  # for hashes; a collision could lose an item, but never give one a wrong score


class _Cubes(NamedTuple):
    """A *rule* is a branch's place once they are sorted by cube, and within a cube by their estimates."""

    cubes: np.ndarray  # (nodes + 1,) where each node's cubes start
    rules: np.ndarray  # (cubes + 1,) where each cube's rules start
    children: np.ndarray  # (cubes, most children) nodes, padded with -1
    symbols: np.ndarray  # (rules, longest) the automaton's columns, or -1 - n for the cube's n-th child
    scores: np.ndarray  # (rules,)
    opens: np.ndarray  # (nodes,) whether the node always starts the sentence


class _Model(NamedTuple):
    scores: np.ndarray
    moves: np.ndarray
    start: int
    end: int
    context: int  # words


class _Item(NamedTuple):
    score: float
    guess: float  # the part of the score that its first words got without their context
    first: np.ndarray  # those words
    state: int
    cube: int
    rule: int
    ranks: np.ndarray  # of its children among their nodes' items


def cube_prune(forest: Forest, automaton: Automaton, order: int, pop_limit: int) -> list[int]:
    """The branches of the best derivation found, numbered through the forest, each just after its children."""
    cubes, branches = _lay_out(forest, automaton)
    model = _Model(automaton.scores, automaton.moves, automaton.start, automaton.end, order - 1)
    return [int(branches[rule]) for rule in reversed(_search(cubes, model, pop_limit))]


def _lay_out(forest: Forest, automaton: Automaton) -> tuple[_Cubes, np.ndarray]:
    """The forest as arrays, and each rule's branch."""
    branches = [branch for node in forest for branch in node]
    nodes = np.repeat(np.arange(len(forest)), [len(node) for node in forest])
    codes: dict[str | int, int] = dict(automaton.columns.items())
    codes.update((node, -1 - node) for node in range(len(forest)))
    lengths = np.array([len(branch.target) for branch in branches])
    symbols = np.full((len(branches), max(1, lengths.max())), automaton.padding)
    symbols[np.arange(symbols.shape[1]) < lengths[:, None]] = [codes[s] for branch in branches for s in branch.target]
    scores = np.array([branch.score for branch in branches])

    estimates, states = scores.copy(), np.zeros(len(branches), int)
    for column in symbols.T:
        words = np.where(column < 0, automaton.padding, column)
        estimates += automaton.scores[states, words]
        states = np.where(column < 0, 0, automaton.moves[states, words])
    gaps = np.where(symbols < 0, -1 - symbols, -1)
    children = -np.sort(-gaps, axis=1)[:, : max(1, (gaps >= 0).sum(axis=1).max())]
    symbols = np.where(gaps < 0, symbols, -1 - (gaps[:, :, None] == children[:, None]).argmax(axis=2))

    order = np.lexsort((-estimates, *children.T, nodes))
    keys = np.column_stack((nodes, children))[order]
    rules = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1)))
    cubes = np.searchsorted(keys[rules, 0], np.arange(len(forest) + 1))
    opens = _opening_nodes(nodes, gaps)
    layout = _Cubes(cubes, np.append(rules, len(order)), children[order[rules]], symbols[order], scores[order], opens)
    return layout, order


def _opening_nodes(nodes: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Mark the nodes with nothing to their left in any derivation, such as the glue's, whose context is <s>."""
    opens = np.ones(nodes[-1] + 2, bool)  # the last stands for -1, a word
    opens[gaps[:, 1:]] = False
    while opens[later := gaps[~opens[nodes], 0]].any():
        opens[later] = False
    return opens[:-1]


@numba.njit(cache=True)
def _search(cubes: _Cubes, model: _Model, pop_limit: int) -> list[int]:
    """The best derivation's rules, each before its children, and those from right to left."""
    nothing = np.zeros(cubes.children.shape[1], np.int64)
    items, begin = [_Item(0.0, 0.0, nothing, 0, 0, 0, nothing)], np.ones(len(cubes.cubes), np.int64)
    for node in range(len(cubes.opens)):
        _fill(cubes, model, items, begin, node, pop_limit)
        begin[node + 1] = len(items)
    rules, pending = [], [begin[-2]]
    while len(pending):
        item = items[pending.pop()]
        rules.append(item.rule)
        for symbol in cubes.symbols[item.rule]:
            if symbol < 0:
                pending.append(begin[cubes.children[item.cube, -1 - symbol]] + item.ranks[-1 - symbol])
    return rules


@numba.njit(cache=True)
def _fill(cubes: _Cubes, model: _Model, items: list[_Item], begin: np.ndarray, node: int, pop_limit: int) -> None:
    """Append the node's items, best first. Of those that look the same from outside, only the best is kept."""
    offered, heap, seen, best = [items[0]], [(np.inf, 0)], {(-1, 0): True}, {(-1, 0): 0}
    corners = [(cube, cubes.rules[cube], items[0].ranks) for cube in range(cubes.cubes[node], cubes.cubes[node + 1])]
    for _ in range(pop_limit):
        while len(corners):
            cube, rule, ranks = corners.pop()
            if (rule, _hash(ranks)) not in seen:
                seen[rule, _hash(ranks)] = True
                offered.append(_combine(cubes, model, items, begin, node, cube, rule, ranks))
                heapq.heappush(heap, (-offered[-1].score, len(offered) - 1))
        at = heapq.heappop(heap)[1]
        if at == 0:
            break
        item = offered[at]
        key = (item.state, _hash(item.first))
        if key not in best or item.score > offered[best[key]].score:
            best[key] = at
        if item.rule + 1 < cubes.rules[item.cube + 1]:
            corners.append((item.cube, item.rule + 1, item.ranks))
        for slot, child in enumerate(cubes.children[item.cube]):
            if child >= 0 and begin[child] + item.ranks[slot] + 1 < begin[child + 1]:
                ranks = item.ranks.copy()
                ranks[slot] += 1
                corners.append((item.cube, item.rule, ranks))
    heap.clear()
    for at in best.values():
        if at:
            heapq.heappush(heap, (-offered[at].score, at))
    while len(heap):
        items.append(offered[heapq.heappop(heap)[1]])


@numba.njit(cache=True)
def _combine(
    cubes: _Cubes,
    model: _Model,
    items: list[_Item],
    begin: np.ndarray,
    node: int,
    cube: int,
    rule: int,
    ranks: np.ndarray,
) -> _Item:
    """Read the rule from left to right, and score each child's first words again, now in their context."""
    first, size = np.empty(0 if cubes.opens[node] else model.context, np.int64), 0
    score, guess, state = cubes.scores[rule], 0.0, model.start if cubes.opens[node] else 0
    for at, symbol in enumerate(cubes.symbols[rule]):
        if symbol == model.moves.shape[1] - 1:
            break
        words, after = cubes.symbols[rule, at : at + 1], -1
        if symbol < 0:
            below = cubes.children[cube, -1 - symbol]
            child = items[begin[below] + ranks[-1 - symbol]]
            words, score = child.first, score + child.score - child.guess
            after = child.state if cubes.opens[below] or len(words) == model.context else -1
        for word in words:
            score += model.scores[state, word]
            if size < len(first):
                first[size], size, guess = word, size + 1, guess + model.scores[state, word]
            state = model.moves[state, word]
        state = state if after < 0 else after
    if node == len(cubes.opens) - 1:
        score += model.scores[state, model.end]
    return _Item(score, guess, first[:size], state, cube, rule, ranks)


@numba.njit(cache=True)
def _hash(numbers: np.ndarray) -> int:
    code = 0
    for number in numbers:
        code = code * _MIX + number + 1
    return code
