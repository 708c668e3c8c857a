"""Phrase-based translation as a constrained path.

A vertex knows how many source words are translated, where the last phrase ended, and the language model's state. It
does not know which words: one constraint for each source word says that it is translated exactly once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hf_lengthreward.errors import finite_number, whole_number
from hf_lengthreward.optbeam import Constraints, Problem
from recipes.classical.automaton import Automaton
from recipes.classical.files import ModelFileError, read_fields, read_number
from recipes.classical.language_model import LanguageModel
from recipes.classical.stack_decoding import Options, stack_decode
from recipes.classical.task import EdgeTable, Task

Words = tuple[str, ...]
PhraseTable = Mapping[Words, Sequence[tuple[Words, float]]]  # each source phrase's translations, best first


def read_phrase_table(path: Path) -> PhraseTable:
    table: dict[Words, list[tuple[Words, float]]] = {}
    for line, (source, target, scores) in read_fields(path, "source ||| target ||| log10 probability"):
        if not source:
            raise ModelFileError(path, line, "the source phrase is empty")
        if len(scores) != 1:
            raise ModelFileError(path, line, f"expected one log10 probability, not {len(scores)} values")
        table.setdefault(source, []).append((target, read_number(path, line, scores[0])))
    return {source: sorted(targets, key=lambda entry: -entry[1]) for source, targets in table.items()}


class Option(NamedTuple):
    """A translation of source[start:stop]. Its score includes the word reward."""

    start: int
    stop: int
    words: Words
    score: float


@dataclass(frozen=True, eq=False)
class PhraseModel:
    """score = Σ phrases + language model + word_reward · words − distortion_penalty · Σ |start − previous stop|.

    No jump is longer than `distortion_limit`. Each source phrase keeps its best `table_limit` translations; 0 is all.
    """

    table: PhraseTable
    language_model: LanguageModel
    distortion_limit: int = 4
    distortion_penalty: float = 0.25
    word_reward: float = 0.5
    table_limit: int = 20

    def __post_init__(self) -> None:
        whole_number("distortion_limit", self.distortion_limit, 0)
        whole_number("table_limit", self.table_limit, 0)
        finite_number("distortion_penalty", self.distortion_penalty)
        finite_number("word_reward", self.word_reward)

    def options(self, source: Words) -> list[Option]:
        """Every translation of every span. A word that has none of its own stands for itself."""
        options = []
        for start, word in enumerate(source):
            for stop in range(start + 1, len(source) + 1):
                entries = self.table.get(source[start:stop], [((word,), 0.0)] if stop == start + 1 else [])
                for words, score in entries[: self.table_limit or None]:
                    options.append(Option(start, stop, words, score + self.word_reward * len(words)))
        return options

    def task(self, source: Words) -> Task:
        options = self.options(source)
        automaton = Automaton(self.language_model, (word for option in options for word in option.words), 1.0)
        phrases = automaton.encode([option.words for option in options])
        starts, stops, _, scores = zip(*options, strict=True)
        arrays = Options(np.array(starts), np.array(stops), phrases, np.array(scores))
        edges, root = self._edges(arrays, automaton, len(source))

        positions = np.arange(len(source))[:, None]
        covers = (arrays.starts <= positions) & (positions < arrays.stops)  # (source words, options)
        matrix = sparse.csc_array(np.pad(covers, ((0, 0), (0, 1))).astype(np.int32))[:, edges["option"]]
        constraints = Constraints(matrix, np.ones(len(source)))
        problem = Problem(edges["head"], edges["tail"], edges["score"], root, constraints, offset=automaton.start_score)

        # The usual future cost: the best share of a phrase's context-free score that each word can get.
        alone = arrays.scores + automaton.run(np.zeros(len(options), int), phrases)[0]
        shares = np.where(covers, alone / (arrays.stops - arrays.starts), -np.inf).max(axis=1)
        read, beam = partial(self._read, options, edges["option"]), partial(self._beam, options, arrays, automaton)
        return Task(problem, shares, read, beam)

    def _beam(self, options: list[Option], arrays: Options, automaton: Automaton, width: int) -> tuple[Words, float]:
        chosen = stack_decode(arrays, automaton, self.distortion_limit, self.distortion_penalty, width)
        return self._read(options, np.array(chosen), range(len(chosen)))

    def _read(self, options: list[Option], labels: np.ndarray, path: Sequence[int]) -> tuple[Words, float]:
        chosen = [options[label] for label in labels[list(path)] if label >= 0]
        words = tuple(word for option in chosen for word in option.words)
        stops = [0, *(option.stop for option in chosen)]
        distance = sum(abs(option.start - stop) for option, stop in zip(chosen, stops, strict=False))
        score = sum(option.score for option in chosen) - self.distortion_penalty * distance
        return words, score + self.language_model.score(words)

    def _edges(self, options: Options, automaton: Automaton, length: int) -> tuple[dict[str, np.ndarray], int]:
        """Lay out the edges that add one phrase, then repeat them for each count of translated words."""
        positions = np.arange(length + 1)
        jumps = positions[:-1] - positions[:, None]  # (stop, start)
        allowed = (abs(jumps) <= self.distortion_limit) & (jumps != -1)  # a phrase's own last word is taken
        reached = _states_by_stop(options, automaton, allowed)
        layer = EdgeTable(tail=-1, score=0.0, option=-1, covered=0)
        ends = np.full(reached.shape, -1)
        ends[reached] = layer.new_vertices(reached.sum())
        for start in range(length):
            stops, states = np.nonzero(reached & allowed[:, start, None])
            distinct, index = np.unique(states, return_inverse=True)
            here = np.flatnonzero(options.starts == start)
            fan = automaton.fan(distinct, options.phrases[here], reached[options.stops[here]])
            inner = layer.new_vertices(len(distinct) + fan.junctions)
            junctions, chosen = inner[len(distinct) :], here[fan.exit_phrases]
            layer.add(inner[index], tail=ends[stops, states], score=-self.distortion_penalty * abs(start - stops))
            layer.add(junctions[fan.arc_junctions], tail=inner[fan.arc_sources], score=fan.arc_scores)
            layer.add(
                ends[options.stops[chosen], fan.exit_states],
                tail=junctions[fan.exit_junctions],
                score=options.scores[chosen] + fan.exit_scores,
                option=chosen,
                covered=options.stops[chosen] - start,
            )

        step, size, table = layer.columns(), layer.vertices, EdgeTable(tail=-1, score=0.0, option=-1)
        covered = step.pop("covered")
        step["head"] += size * covered
        table.add(ends[0, automaton.start])
        for count in range(length):
            fits = covered <= length - count
            part = step if fits.all() else {name: values[fits] for name, values in step.items()}
            table.add(**part | {"head": part["head"] + count * size, "tail": part["tail"] + count * size})
        root = (length + 1) * size
        table.add(root, tail=length * size + ends[reached], score=automaton.scores[reached.nonzero()[1], automaton.end])
        return table.columns(), root


def _states_by_stop(options: Options, automaton: Automaton, allowed: np.ndarray) -> np.ndarray:
    """(stops, states) the language model's states after the phrases that stop at each position."""
    reached = np.zeros((len(allowed), len(automaton.moves)), bool)
    reached[0, automaton.start] = True
    seen = np.zeros_like(reached[:-1])  # (starts, states)
    while True:
        before = seen.sum()
        for start in range(len(seen)):
            states = np.flatnonzero(reached[allowed[:, start]].any(axis=0) & ~seen[start])
            seen[start, states] = True
            here = options.starts == start
            after = states[:, None]
            for words in options.phrases[here].T:
                after = automaton.moves[after, words]
            reached[options.stops[here], after] = True
        if seen.sum() == before:
            return reached
