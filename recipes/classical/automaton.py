"""A language model as a small deterministic automaton over the words that one sentence's translations can use."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from recipes.classical.language_model import LanguageModel


class Fan(NamedTuple):
    """Scores any of some phrases after any of some states, with far fewer arcs than states × phrases.

    A state reaches a *junction* by a phrase's first word, and an exit leads from there through the other words.
    Junction 0 is the back-off, which the states share for the words that the model does not list after them.
    """

    junctions: int
    arc_sources: np.ndarray  # the index of a state, or len(states) for junction 0
    arc_junctions: np.ndarray
    arc_scores: np.ndarray
    exit_junctions: np.ndarray
    exit_phrases: np.ndarray
    exit_scores: np.ndarray
    exit_states: np.ndarray


class Automaton:
    """`scores[state, word]` and `moves[state, word]`, where a state is a context that can still make a difference.

    State 0 is the empty context. The back-off weight of a context that cannot is paid by the word that forms it.
    The last column pads phrases: it scores 0 and stays in its state.
    """

    def __init__(self, model: LanguageModel, words: Iterable[str], weight: float) -> None:
        unigrams = {word: model.unigram(word) for word in words}
        known = np.array(sorted({*unigrams.values(), model.end}))
        column = np.full(len(model.length), -1)
        column[known] = np.arange(len(known))
        self.columns = {word: int(column[unigram]) for word, unigram in unigrams.items()}
        self.end, self.padding = int(column[model.end]), len(known)

        levels = _usable_ngrams(model, column)
        contexts = np.unique(model.context[np.concatenate(levels)])
        state, owed = _resolve(model, contexts)
        self.start, self.start_score = int(state[model.start]), weight * float(owed[model.start])

        shape = (len(contexts), len(known) + 1)
        self.scores, self.moves, self._listed = np.zeros(shape), np.zeros(shape, np.int32), np.zeros(shape, bool)
        self._backoff = np.zeros(len(contexts))  # all the way to state 0
        for length, ngrams in enumerate(levels):
            if length:
                rows = np.flatnonzero(model.length[contexts] == length)
                suffix = model.suffix[contexts[rows]]
                cost, shorter = weight * (model.backoff[contexts[rows]] + owed[suffix]), state[suffix]
                self.scores[rows], self.moves[rows] = self.scores[shorter] + cost[:, None], self.moves[shorter]
                self._listed[rows], self._backoff[rows] = self._listed[shorter], self._backoff[shorter] + cost
            cells, goes_on = (state[model.context[ngrams]], column[model.word[ngrams]]), model.word[ngrams] != model.end
            self.scores[cells] = weight * (model.log_probability[ngrams] + owed[ngrams] * goes_on)
            self.moves[cells], self._listed[cells] = state[ngrams] * goes_on, length > 0
        self._advantage = self._least_advantage(self.moves[0, column[model.word[contexts]]])
        self.scores[:, -1], self.moves[:, -1] = 0.0, np.arange(len(contexts))

    def encode(self, phrases: Sequence[Sequence[str]]) -> np.ndarray:
        """(phrases, longest) columns, padded."""
        width = max(1, *map(len, phrases))
        return np.array([[*map(self.columns.get, words), *[self.padding] * (width - len(words))] for words in phrases])

    def run(self, states: np.ndarray, phrases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score of each encoded phrase after its state, and the state that follows."""
        scores = np.zeros(len(states))
        for words in phrases.T:
            scores, states = scores + self.scores[states, words], self.moves[states, words]
        return scores, states

    def fan(self, states: np.ndarray, phrases: np.ndarray, possible: np.ndarray) -> Fan:
        """Link `states` to the encoded `phrases`. An empty phrase does not back off, since it keeps the state.

        `possible`, (phrases, states), marks where each phrase may end. It must hold every state that truly follows;
        a needless back-off can end in others, and those exits are left out.
        """
        words, first = np.unique(phrases[:, 0], return_inverse=True)
        cells = np.ix_(np.append(states, 0), words)
        scores, moves, direct, real = self.scores[cells], self.moves[cells], self._listed[cells], words != self.padding
        # The back-off also offers the listed words. A state may use it only if that route can never come out ahead.
        tempting = direct & (scores + self._advantage[moves] < self._backoff[cells[0]] + scores[-1])
        backs_off = ~tempting[:-1].any(axis=1)
        direct[:-1] |= ~backs_off[:, None] | ~real
        direct[-1] = real
        sources, columns = np.nonzero(direct)
        keys, junctions = np.unique(columns * len(self.moves) + moves[direct], return_inverse=True)

        edges = np.searchsorted(keys // len(self.moves), np.arange(len(words) + 1))  # each word's junctions
        counts = np.diff(edges)[first]
        exit_phrases = np.repeat(np.arange(len(phrases)), counts)
        exits = np.arange(len(exit_phrases)) + np.repeat(edges[first + 1] - np.cumsum(counts), counts)
        exit_scores, exit_states = self.run(keys[exits] % len(self.moves), phrases[exit_phrases, 1:])
        kept = possible[exit_phrases, exit_states]
        return Fan(
            len(keys) + 1,
            np.concatenate((np.flatnonzero(backs_off), sources)),
            np.concatenate((np.zeros(backs_off.sum(), int), junctions + 1)),
            np.concatenate((self._backoff[states[backs_off]], scores[direct])),
            *(values[kept] for values in (exits + 1, exit_phrases, exit_scores, exit_states)),
        )

    def _least_advantage(self, forgetful: np.ndarray) -> np.ndarray:
        """A lower bound on how much more any ending scores from each state than from its `forgetful` counterpart."""
        forgetful[0] = 0
        scores, moves = self.scores[:, :-1], self.moves[:, :-1]
        rejoins = (moves == moves[forgetful]).all(axis=1)
        return np.where(rejoins, (scores - scores[forgetful]).min(axis=1), -np.inf)


def _usable_ngrams(model: LanguageModel, column: np.ndarray) -> list[np.ndarray]:
    """For each length from 1, the n-grams that consist of the chosen words, perhaps after <s>."""
    usable = np.zeros(len(column), bool)
    usable[[0, model.start]] = True
    candidates, levels = np.flatnonzero(column[model.word] >= 0), []
    for length in range(1, model.order + 1):
        ngrams = candidates[model.length[candidates] == length]
        levels.append(ngrams[usable[model.context[ngrams]]])
        usable[levels[-1]] = True
    return levels


def _resolve(model: LanguageModel, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every n-gram, the state of its longest suffix among `contexts`, and the back-off weights down to it."""
    state, owed = np.full(len(model.length), -1), np.zeros(len(model.length))
    state[contexts] = np.arange(len(contexts))
    for length in range(1, model.order + 1):
        start, stop = np.searchsorted(model.length, [length, length + 1])
        rest = start + np.flatnonzero(state[start:stop] < 0)
        state[rest], owed[rest] = state[model.suffix[rest]], model.backoff[rest] + owed[model.suffix[rest]]
    return state, owed
