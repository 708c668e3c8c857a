"""A corpus score as a step function of one parameter, and the choice of a safe point on it (Och 2003)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hf_lengthreward.core.candidates import SentenceCandidates
from hf_lengthreward.core.scorers import BeamScorer

from .metrics.statistics import corpus_value
from .replay import ALL, Lines, Replay

SPIKE = 0.01  # a peak narrower than this share of the range is taken for luck
TOLERANCE = 0.05  # scores this close to the best count as equal to it, in points of BLEU or chrF

Family = Callable[[float], BeamScorer]
Choice = tuple[float, int, int]  # from this value of the parameter on, this sentence picks this candidate


@dataclass(frozen=True)
class Extent:
    low: float
    high: float
    default: float  # preferred where the data does not care


class Sweep:
    """Each value of the parameter at which a sentence picks another candidate, and how the statistics change there."""

    def __init__(self, replay: Replay, metric: str, family: Family, span: Extent, choices: Iterable[Choice]) -> None:
        self.metric, self.family, self.span, self._count = metric, family, span, len(replay)
        ordered = sorted(choices, key=lambda choice: choice[1])
        values, sentences = np.array([c[0] for c in ordered]), np.array([c[1] for c in ordered])
        texts = [replay.candidates[sentence].candidates[index].text or "" for _, sentence, index in ordered]
        changes = replay.references.statistics(metric, texts, sentences.tolist())
        changes[1:] -= changes[:-1] * (sentences[1:] == sentences[:-1])[:, None]
        order = np.argsort(values, kind="stable")
        self._values, self._sentences, self._changes = values[order], sentences[order], changes[order]

    @classmethod
    def exact(cls, replay: Replay, metric: str, family: Family, span: Extent) -> "Sweep":
        """For a family whose score is linear in the parameter: every change, at its exact value."""
        choices = (
            (value, number, index)
            for number, sentence in enumerate(replay.candidates)
            for value, index in _upper_envelope(sentence, family, span)
        )
        return cls(replay, metric, family, span, choices)

    @classmethod
    def on_grid(cls, replay: Replay, metric: str, family: Family, span: Extent, steps: int = 200) -> "Sweep":
        """For any family: each step of a grid is judged at its middle."""
        edges, before, choices = np.linspace(span.low, span.high, steps + 1), np.full(len(replay), -1), []
        for edge, middle in zip(edges[:-1], (edges[:-1] + edges[1:]) / 2, strict=True):
            chosen = replay.candidates.choose(family(middle))
            choices += [(edge, number, chosen[number]) for number in np.flatnonzero(chosen != before).tolist()]
            before = chosen
        return cls(replay, metric, family, span, choices)

    def curve(self, lines: Lines = ALL) -> tuple[np.ndarray, np.ndarray]:
        """The n + 1 edges and the n scores of the step function, on some of the sentences."""
        kept = np.isin(self._sentences, np.arange(self._count)[lines])
        edges = np.append(self._values[kept], self.span.high)
        steps = np.diff(edges) > 0
        sums = np.cumsum(self._changes[kept], axis=0)[steps]
        return np.append(edges[:-1][steps], self.span.high), corpus_value(self.metric, sums)

    def best(self, lines: Lines = ALL) -> BeamScorer:
        return self.family(round(plateau(*self.curve(lines), self.span), 4))


def _upper_envelope(sentence: SentenceCandidates, family: Family, span: Extent) -> Iterator[tuple[float, int]]:
    """Each candidate's score is linear in the parameter. Yield the best one, then each steeper one that overtakes."""
    heights = sentence.scores(family(span.low))
    cut = np.array([candidate.cut for candidate in sentence.candidates])
    top, distance = int(np.lexsort((-heights, cut))[0]), 0.0
    rivals = np.flatnonzero((cut == cut[top]) & np.isfinite(heights))
    slopes = np.zeros(len(heights))
    slopes[rivals] = np.round(sentence.scores(family(span.low + 1))[rivals] - heights[rivals], 9)
    while span.low + distance < span.high:
        yield span.low + distance, top
        rivals = rivals[slopes[rivals] > slopes[top]]
        if not len(rivals):
            return
        crossings = (heights[top] - heights[rivals]) / (slopes[rivals] - slopes[top])
        top, distance = int(rivals[crossings.argmin()]), max(distance, crossings.min())


def plateau(edges: np.ndarray, scores: np.ndarray, span: Extent) -> float:
    """Find the best score that is not a spike, and return the middle of the widest stretch that reaches it."""
    width = SPIKE * (span.high - span.low)
    ends = np.searchsorted(edges, edges[:-1] + width)
    level = max(scores[start:end].min() for start, end in enumerate(ends) if end < len(edges))
    high_enough = np.concatenate([[False], scores >= level - TOLERANCE, [False]])
    stretches = edges[np.flatnonzero(np.diff(high_enough))].reshape(-1, 2)
    left, right = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
    if span.low < left and right < span.high:
        return float(left + right) / 2
    margin = min(2 * width, (right - left) / 2)  # a stretch that runs off the span has no middle
    return float(np.clip(span.default, left + margin, right - margin))
