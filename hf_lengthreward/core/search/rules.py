"""The beam styles: which hypotheses finish, which go on, and when a sentence stops.

`device.py` has `StandardRule` and `PlainRule` in tensors as well. A test holds the two forms together.
"""

from abc import ABC, abstractmethod
from collections import defaultdict

import numpy as np

from ..candidates import Candidate
from ..options import Search
from ..scorers import BeamScorer, LengthNormalizationScorer, apply_scorer, best_reachable
from .hypotheses import Batch, Continuations


class Rule(ABC):
    """Collects the candidates of one search. Its arrays are indexed by sentence."""

    scores_every_ending = False  # whether it wants `add_endings` before each `advance`
    spare_continuations = 0  # how many it wants to see beyond those that fill the beam

    def __init__(self, batch: Batch, num_beams: int) -> None:
        self.batch, self.num_beams = batch, num_beams
        self.open = np.ones(len(batch.caps), dtype=bool)
        # Keyed by tokens, since a step's best ending may also rank in its top k.
        self._found: dict[int, dict[tuple[int, ...], Candidate]] = defaultdict(dict)

    @abstractmethod
    def advance(self, step: Continuations) -> np.ndarray:
        """Record what finishes, close the sentences that stop, and return the mask of what goes on."""

    def add_endings(self, endings: Continuations) -> None:
        if self.scores_every_ending:
            self._finish(endings, 1)

    def add(self, sentence: int, candidate: Candidate) -> None:
        self._found[sentence].setdefault(candidate.tokens, candidate)

    def candidates(self, sentence: int) -> tuple[Candidate, ...]:
        return tuple(self._found[sentence].values())

    def is_stuck(self, sentence: int) -> bool:
        """Whether a sentence whose search has stopped is left with no output."""
        return not self._found[sentence]

    def _finish(self, step: Continuations, ranks: int, allowed: np.ndarray | bool = True) -> np.ndarray:
        """Record the endings among the first `ranks` continuations of the open sentences, and return their mask."""
        sentences = step.beam.sentences
        finished = step.ends & step.possible & allowed & self.open[sentences, None]
        finished[:, ranks:] = False
        for row, rank in zip(*finished.nonzero(), strict=True):
            self.add(int(sentences[row]), step.candidate(row, rank))
        return finished


class _Leaders:
    """The best few corrected scores among each sentence's finished hypotheses."""

    def __init__(self, batch: Batch, scorer: BeamScorer, count: int) -> None:
        self._batch, self._scorer = batch, scorer
        self._scores = np.full((len(batch.caps), count), -np.inf)  # worst first

    def add(self, step: Continuations, finished: np.ndarray) -> None:
        if finished.any():
            sentences = step.beam.sentences
            log_probs = np.where(finished, step.log_probs, -np.inf)
            new = apply_scorer(self._scorer, log_probs, step.length, self._batch.source_lengths[sentences, None])
            self._scores[sentences] = np.sort(np.hstack([self._scores[sentences], new]))[:, new.shape[1] :]

    def worst(self, sentences: np.ndarray) -> np.ndarray:
        """−∞ until there are enough of them."""
        return self._scores[sentences, 0]


class StandardRule(Rule):
    """The standard and exhaustive styles. Given a `scorer`, it also stops once the `n_best` cannot change."""

    def __init__(self, batch: Batch, search: Search, scorer: BeamScorer | None = None) -> None:
        super().__init__(batch, search.num_beams)
        self.scores_every_ending = search.beam_style == "exhaustive" and len(batch.end_tokens) > 0
        self.missing = np.full(len(batch.caps), max(1.0, round(search.num_beams * search.patience, 9)))
        self.least_steps = np.ceil(np.round(search.search_ratio * batch.source_lengths, 9))
        self.scorer = scorer if scorer is not None and scorer.monotone and batch.never_gains else None
        self.n_best = search.n_best
        self._leaders = self.scorer and _Leaders(batch, self.scorer, self.n_best)

    def advance(self, step: Continuations) -> np.ndarray:
        sentences, live = step.beam.sentences, step.best_live(self.num_beams)
        finished = self._finish(step, self.num_beams)
        self.missing[sentences] -= finished.sum(1)
        enough = self.missing[sentences] <= 0
        self.open[sentences] &= ~enough | (step.length < self.least_steps[sentences])

        if self.scorer and self._leaders:
            self._leaders.add(step, finished & ~step.cut)
            to_beat, caps = self._leaders.worst(sentences), self.batch.caps[sentences]
            if to_beat.max() > -np.inf:
                last_step = np.where(enough, np.minimum(self.least_steps[sentences], caps), caps).astype(np.int64)
                source_lengths = self.batch.source_lengths[sentences]
                bound = best_reachable(self.scorer, step.best_of(live), step.length + 1, last_step, source_lengths)
                self.open[sentences] &= (bound > to_beat) | (to_beat == -np.inf)
        return live


class PlainRule(Rule):
    """Transformers' own rule, for each value of its `early_stopping`."""

    def __init__(self, batch: Batch, search: Search) -> None:
        super().__init__(batch, search.num_beams)
        self.scorer, self.early_stopping = LengthNormalizationScorer(search.length_penalty), search.early_stopping
        self._leaders = _Leaders(batch, self.scorer, search.num_beams)

    def advance(self, step: Continuations) -> np.ndarray:
        sentences, live = step.beam.sentences, step.best_live(self.num_beams)
        self._leaders.add(step, self._finish(step, self.num_beams))
        to_beat = self._leaders.worst(sentences)
        if self.early_stopping is True:
            self.open[sentences] &= to_beat == -np.inf
        elif to_beat.max() > -np.inf:
            to_the_cap = self.early_stopping == "never" and self.scorer.alpha > 0
            length = self.batch.caps[sentences] if to_the_cap else step.length
            self.open[sentences] &= apply_scorer(self.scorer, step.best_of(live), length, 0) > to_beat
        return live


class CompetingRule(Rule):
    """Murray and Chiang's beam: finished hypotheses keep their places, and compete under the corrected score."""

    def __init__(self, batch: Batch, num_beams: int, scorer: BeamScorer) -> None:
        super().__init__(batch, num_beams)
        self._scorer = scorer
        self._seated = np.full((len(batch.caps), num_beams), -np.inf)  # the finished ones still in the beam

    def advance(self, step: Continuations) -> np.ndarray:
        sentences, k = step.beam.sentences, self.num_beams
        new = apply_scorer(self._scorer, step.log_probs, step.length, self.batch.source_lengths[sentences, None])
        scores = np.hstack([self._seated[sentences], new])
        in_beam = (np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1) < k) & (scores > -np.inf)
        finished = np.hstack([in_beam[:, :k], self._finish(step, new.shape[1], in_beam[:, k:])])
        self._seated[sentences] = np.sort(np.where(finished, scores, -np.inf))[:, -k:]
        return in_beam[:, k:] & ~step.ends

    def candidates(self, sentence: int) -> tuple[Candidate, ...]:
        """Those left in the beam; or, if the cap cut all of them, those that they pushed out too."""
        found, source_length = super().candidates(sentence), self.batch.source_lengths[sentence]
        scores = apply_scorer(self._scorer, [c.log_prob for c in found], [len(c.tokens) for c in found], source_length)
        seated = tuple(c for c, stayed in zip(found, np.isin(scores, self._seated[sentence]), strict=True) if stayed)
        return found if all(c.cut for c in seated) else seated
