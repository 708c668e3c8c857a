"""The usual phrase-based beam search (Koehn 2004): one stack for each number of translated source words.

A hypothesis must be able to jump back to its first untranslated word. That keeps every hypothesis alive, since it can
then be finished word by word from the left. It also rules out some valid derivations, so nothing is proved.
"""

from typing import NamedTuple

import numpy as np

from recipes.classical.automaton import Automaton


class Options(NamedTuple):
    """The translations of source[start:stop], encoded by the automaton and sorted by span."""

    starts: np.ndarray
    stops: np.ndarray
    phrases: np.ndarray
    scores: np.ndarray


_HYPOTHESIS = np.dtype(
    [("score", "f8"), ("promise", "f8")] + [(name, "i4") for name in ("parent", "option", "start", "stop", "state")]
)


def stack_decode(options: Options, automaton: Automaton, limit: int, penalty: float, width: int) -> list[int]:
    """The options of the best derivation found, in the translation's order."""
    length = int(options.stops.max())
    search = _Search(options, automaton, limit, penalty)
    kept, covered = np.array([(0.0, 0.0, -1, -1, 0, 0, automaton.start)], _HYPOTHESIS), np.zeros((1, length), bool)
    stacks: list[list[np.ndarray]] = [[] for _ in range(length + 1)]
    first = 0
    for count in range(1, length + 1):
        for size, hypotheses in search.expand(kept[first:], covered[first:]).items():
            hypotheses["parent"] += first
            stacks[count - 1 + size].append(hypotheses)
        waiting, first = np.concatenate(stacks[count]), len(kept)
        stacks[count].clear()
        if count == length:
            waiting["promise"] = waiting["score"] + automaton.scores[waiting["state"], automaton.end]
        best, words = _prune(waiting, covered, width)
        kept, covered = np.concatenate((kept, best)), np.concatenate((covered, words))
    chosen, at = [], first
    while at:
        chosen.append(int(kept["option"][at]))
        at = kept["parent"][at]
    return chosen[::-1]


class _Search:
    def __init__(self, options: Options, automaton: Automaton, limit: int, penalty: float) -> None:
        self._options, self._automaton, self._limit, self._penalty = options, automaton, limit, penalty
        spans = np.stack((options.starts, options.stops))
        (self._starts, self._stops), self._first, self._counts = np.unique(
            spans, axis=1, return_index=True, return_counts=True
        )
        self._future = _future_scores(options, automaton)

    def expand(self, stack: np.ndarray, covered: np.ndarray) -> dict[int, np.ndarray]:
        """Every way to add a phrase, by the number of source words that it translates."""
        parents, spans, jumps, future = self._moves(stack, covered)
        sizes, found = (self._stops - self._starts)[spans], {}
        for size in np.unique(sizes).tolist():
            here = np.flatnonzero(sizes == size)
            counts = self._counts[spans[here]]
            moves = np.repeat(here, counts)
            chosen = np.arange(len(moves)) + np.repeat(self._first[spans[here]] + counts - np.cumsum(counts), counts)
            found[size] = new = np.empty(len(moves), _HYPOTHESIS)
            new["parent"], new["option"] = parents[moves], chosen
            new["start"], new["stop"] = self._options.starts[chosen], self._options.stops[chosen]
            fluency, new["state"] = self._automaton.run(stack["state"][parents][moves], self._options.phrases[chosen])
            before = stack["score"][parents] - self._penalty * jumps
            new["score"] = before[moves] + self._options.scores[chosen] + fluency
            new["promise"] = new["score"] + future[moves]
        return found

    def _moves(self, stack: np.ndarray, covered: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each hypothesis and span that may follow it, with the jump, and an estimate for the words then left."""
        length, future = covered.shape[1], self._future
        positions, gap = np.arange(length), covered.argmin(axis=1)
        # (hypotheses, words) the run of untranslated words around each word; it is empty at a translated one.
        begin = np.maximum.accumulate(np.where(covered, positions + 1, 0), axis=1)
        end = np.minimum.accumulate(np.where(covered, positions, length)[:, ::-1], axis=1)[:, ::-1]
        left = np.where(begin == positions, future[positions, end], 0.0).sum(axis=1)

        jumps = abs(self._starts - stack["stop"][:, None])
        back = np.where(self._starts == gap[:, None], 0, self._stops - gap[:, None])
        parents, spans = np.nonzero((self._stops <= end[:, self._starts]) & (np.maximum(jumps, back) <= self._limit))
        start, stop = self._starts[spans], self._stops[spans]
        low, high = begin[parents, start], end[parents, start]
        rest = left[parents] - future[low, high] + future[low, start] + future[stop, high]
        return parents, spans, jumps[parents, spans], rest - self._penalty * back[parents, spans]


def _future_scores(options: Options, automaton: Automaton) -> np.ndarray:
    """(starts, stops) the best score of each span, with its phrases in order and each read without context."""
    length = options.stops.max()
    future = np.where(np.eye(length + 1, dtype=bool), 0.0, -np.inf)
    alone = options.scores + automaton.run(np.zeros(len(options.scores), int), options.phrases)[0]
    np.maximum.at(future, (options.starts, options.stops), alone)
    for middle in range(length):
        future = np.maximum(future, future[:, middle, None] + future[middle])
    return future


def _prune(waiting: np.ndarray, covered: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The best `width` hypotheses that differ in their words, last stop or state, best first; and their words."""
    positions, costs, count = np.arange(covered.shape[1]), -waiting["promise"], 4 * width
    while True:
        top = np.argpartition(costs, count)[:count] if count < len(costs) else np.arange(len(costs))
        best = waiting[top[np.argsort(costs[top])]]
        words = covered[best["parent"]] | ((best["start"][:, None] <= positions) & (positions < best["stop"][:, None]))
        ends = np.column_stack((best["stop"], best["state"])).view(np.uint8)
        keys = np.hstack((np.packbits(words, axis=1), ends))
        distinct = np.sort(np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True)[1])[:width]
        if len(distinct) == width or count >= len(costs):
            return best[distinct], words[distinct]
        count *= 4
