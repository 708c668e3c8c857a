"""What a search found, and the replay of any scorer over it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hf_lengthreward.errors import InputError

from .options import Search
from .scorers import BeamScorer, apply_scorer


@dataclass(frozen=True, slots=True)
class Candidate:
    """One finished hypothesis."""

    tokens: tuple[int, ...]  # the generated tokens: with the end token, without the decoder prompt
    log_prob: float  # after the logits processors, with no correction
    cut: bool = False  # ended by the length cap, with or without a forced end token
    text: str | None = None  # filled in by whoever has the tokenizer


@dataclass(frozen=True)
class Certificate:
    """Bounds on the best score of any output that is not cut. If `certified`, they meet within the tolerance."""

    lower_bound: float
    upper_bound: float
    certified: bool
    num_beams: int  # the widest beam that was run
    proved_up_to: int = 0  # no output of at most this many tokens, end token included, scores above `lower_bound`


@dataclass(frozen=True)
class SentenceCandidates:
    """One sentence's finished hypotheses, at least one, in the order in which they finished."""

    candidates: tuple[Candidate, ...]
    source_length: int
    # What Transformers' own beam search returns, under the model's length_penalty and early_stopping and the same
    # length cap. It need not be among `candidates`. None where the search did not follow it.
    plain: Candidate | None = None
    certificate: Certificate | None = None
    error: str = ""  # why there are no candidates after all, where the caller asked to go on past a failure

    def scores(self, scorer: BeamScorer) -> np.ndarray:
        """Each candidate's corrected score."""
        log_probs, lengths = [c.log_prob for c in self.candidates], list(map(scorer.length_of, self.candidates))
        return apply_scorer(scorer, log_probs, lengths, self.source_length)

    def ranking(self, scorer: BeamScorer, *, cut_last: bool = True) -> np.ndarray:
        """Candidate indices, best first. A loop collects a reward all the way to the cap, so cut ones come last."""
        return np.lexsort((-self.scores(scorer), np.array([cut_last and c.cut for c in self.candidates])))


@dataclass(frozen=True)
class Candidates:
    """The candidates of many sentences, with the search that found them."""

    sentences: tuple[SentenceCandidates, ...]
    search: Search
    searched_with: BeamScorer | None = None  # the scorer that the search looked at; no other can be replayed
    plain_rule: bool = False  # the search was Transformers' own: cut candidates rank like any other

    def __len__(self) -> int:
        return len(self.sentences)

    def __iter__(self) -> Iterator[SentenceCandidates]:
        return iter(self.sentences)

    def __getitem__(self, index: int) -> SentenceCandidates:
        return self.sentences[index]

    def subset(self, indices: Sequence[int] | np.ndarray) -> "Candidates":
        return replace(self, sentences=tuple(self.sentences[i] for i in indices))

    def choose(self, scorer: BeamScorer) -> np.ndarray:
        """For each sentence, the index of the candidate that a search with `scorer` returns."""
        self._check_replay(scorer)
        if not self.sentences:
            return np.zeros(0, dtype=np.int64)
        owner, starts, log_probs, lengths, source_lengths, eligible = self._flat
        if type(scorer).length_of is not BeamScorer.length_of:
            lengths = np.array([scorer.length_of(each) for sentence in self for each in sentence.candidates])
        scores = np.where(eligible, apply_scorer(scorer, log_probs, lengths, source_lengths), -np.inf)
        winners = np.flatnonzero(eligible & (scores == np.maximum.reduceat(scores, starts)[owner]))
        return winners[np.searchsorted(winners, starts)] - starts

    def best(self, scorer: BeamScorer) -> list[Candidate]:
        """For each sentence, the candidate that a search with `scorer` returns."""
        return [sentence.candidates[i] for sentence, i in zip(self.sentences, self.choose(scorer), strict=True)]

    def n_best(self, scorer: BeamScorer, n: int) -> list[list[tuple[Candidate, float]]]:
        """For each sentence, up to `n` candidates with their corrected scores, best first."""
        self._check_replay(scorer)
        lists = []
        for sentence in self.sentences:
            scores, order = sentence.scores(scorer), sentence.ranking(scorer, cut_last=not self.plain_rule)
            lists.append([(sentence.candidates[i], float(scores[i])) for i in order[:n]])
        return lists

    def _check_replay(self, scorer: BeamScorer) -> None:
        if self.searched_with is not None and scorer != self.searched_with:
            raise InputError(
                f"these candidates come from a search that looked at {self.searched_with!r}, "
                f"so {scorer!r} cannot be replayed over them: decode again"
            )

    @cached_property
    def _flat(self) -> tuple[np.ndarray, ...]:
        """All candidates in flat arrays, so that a replay is a few vector operations."""
        counts = np.array([len(sentence.candidates) for sentence in self.sentences])
        owner, starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        flat = [candidate for sentence in self.sentences for candidate in sentence.candidates]
        cut = np.array([c.cut and not self.plain_rule for c in flat])
        return (
            owner,
            starts,
            np.array([c.log_prob for c in flat]),
            np.array([len(c.tokens) for c in flat], dtype=np.float64),
            np.array([sentence.source_length for sentence in self.sentences], dtype=np.float64)[owner],
            ~cut | np.logical_and.reduceat(cut, starts)[owner],
        )
