"""The methods that tune a scorer on a replay: the perceptron, sweeps for the best BLEU, chrF or ROUGE, and "auto".

Each method gives a `Tuner`, a function from some of the lines to a `Setting`. Cross-validation calls it once for each
fold.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hf_lengthreward.core.candidates import SentenceCandidates
from hf_lengthreward.core.declarations import SWITCH
from hf_lengthreward.core.scorers import (
    BeamScorer,
    BoundedRewardScorer,
    BrevityPenaltyScorer,
    GNMTScorer,
    LengthNormalizationScorer,
    WordRewardScorer,
)
from hf_lengthreward.errors import InputError, finite_number

from .metrics.statistics import corpus_value
from .replay import ALL, Lines, Replay, Setting, texts_of

START, RATE, CLIP, SMALLEST_UPDATE, MAX_PASSES = 0.2, 0.2, 0.5, 0.03, 25  # the perceptron's, as in the paper
CLOSE_ENOUGH = SMALLEST_UPDATE / RATE  # the shortfall, in words a sentence, under which the perceptron stops
FOLDS = 5
_ENDLESS = 1e6  # a reward that picks each sentence's longest candidate
SPIKE = 0.01  # a peak narrower than this share of the range is taken for luck
TOLERANCE = 0.05  # scores this close to the best count as equal to it, in the metric's points

Tuner = Callable[[Lines], Setting]
Family = Callable[[float], BeamScorer]  # a kind of scorer, by its parameter
Choice = tuple[float, int, int]  # from this value of the parameter on, this sentence picks this candidate


@dataclass(frozen=True)
class Extent:
    """The range in which to look for a parameter."""

    low: float
    high: float
    default: float  # preferred where the data does not care


REWARDS, ALPHAS = Extent(-1.0, 4.0, START), Extent(-0.5, 3.5, 1.0)


def perceptron(shortfall: Callable[[float], float], reward: float = START) -> dict[float, float]:
    """Murray and Chiang (2018): γ ← γ + η · clip(mean(|reference| − |output|), ±0.5), until an update is under 0.03.

    `shortfall(γ)` is that mean. Returns each γ that was tried with its shortfall, in order.
    """
    tried: dict[float, float] = {}
    while len(tried) < MAX_PASSES and reward not in tried:  # a γ that comes back would only repeat a cycle
        tried[reward] = shortfall(reward)
        update = RATE * min(max(tried[reward], -CLIP), CLIP)
        if abs(update) < SMALLEST_UPDATE:
            break
        reward = round(reward + update, 4)
    return tried


def _reached(tried: dict[float, float]) -> bool:
    """Whether a pass came close enough to the length, or two lie on either side of it."""
    return min(tried.values()) < CLOSE_ENOUGH and max(tried.values()) > -CLOSE_ENOUGH


@dataclass
class Perceptron:
    """The tuner that runs `perceptron` on a replay, and still chooses a reward if that does not settle."""

    replay: Replay
    length_ratio: float = 1.0
    initial_reward: float = START

    def __call__(self, lines: Lines = ALL) -> Setting:
        """Tune on some of the sentences.

        If the whole set cannot reach the references' length, it is tuned for BLEU. Its folds must then be tuned for
        BLEU too, or the held-out gain would say nothing about the reward that is saved.
        """
        if self.replay.decode_again and lines is not ALL:
            # In the competing style each γ costs a decode, so a fold reuses those that the whole set tried.
            tried = {reward: self._shortfall(reward, lines) for reward in self._whole_set}
        else:
            tried = self._whole_set if lines is ALL else self._passes(lines)
        if self._aims_at_bleu or not _reached(tried):
            return self._fall_back(tried, lines)
        nearest = min(tried, key=lambda reward: abs(tried[reward]))
        if abs(tried[nearest]) < CLOSE_ENOUGH:
            return Setting(self.replay, WordRewardScorer(nearest), passes=len(tried))
        note = "No reward gives exactly the length that is wanted, so the tuned reward is the one that comes nearest."
        return Setting(self.replay, WordRewardScorer(nearest), False, len(tried), note=note)

    @cached_property
    def _whole_set(self) -> dict[float, float]:
        return self._passes(ALL)

    @property
    def _aims_at_bleu(self) -> bool:
        """Whether no reward reached the references' length, and the user asked for no other length."""
        return bool(self.replay.pairs.references) and self.length_ratio == 1 and not _reached(self._whole_set)

    def _shortfall(self, reward: float, lines: Lines) -> float:
        output, reference = self.replay.statistics("length_ratio", WordRewardScorer(reward))[lines].T
        return float(np.mean(self.length_ratio * reference - output)) * self.replay.unit_size

    def _passes(self, lines: Lines) -> dict[float, float]:
        """Run the perceptron. On long texts one update can jump over the target length, so bisect afterwards."""
        tried = perceptron(lambda reward: self._shortfall(reward, lines), self.initial_reward)
        for _ in range(5):
            short, long = ([reward for reward in tried if sign * tried[reward] > 0] for sign in (1, -1))
            if not short or not long or min(map(abs, tried.values())) < CLOSE_ENOUGH:
                break
            middle = round((max(short) + min(long)) / 2, 4)
            tried[middle] = self._shortfall(middle, lines)
        return tried

    def _fall_back(self, tried: dict[float, float], lines: Lines) -> Setting:
        """Choose a γ when the outputs were too short in every pass, or too long in every pass."""
        replay, scorers = self.replay, [WordRewardScorer(reward) for reward in tried]
        scorer: BeamScorer
        if not self._aims_at_bleu:
            least = min(map(abs, tried.values())) + CLOSE_ENOUGH
            scorer = next(s for s in scorers if abs(tried[s.reward]) <= least)
            kept = "The tuned reward comes about as close as any that was tried."
        else:
            kept = f"The tuned reward is the one with the best {replay.metric.upper()} instead."
            if replay.decode_again:
                scorer = max(scorers, key=lambda s: replay.value(replay.metric, s, lines))
            else:
                scorer = self._sweep.best(lines)
        if not replay.decode_again:
            scorers += [WordRewardScorer(-_ENDLESS), WordRewardScorer(_ENDLESS)]
        ratios = [replay.value("length_ratio", s, lines) for s in scorers]
        if min(ratios) <= self.length_ratio <= max(ratios):
            note = f"{MAX_PASSES} passes did not bring the length ratio to {self.length_ratio:g}. {kept}"
            return Setting(replay, scorer, False, len(tried), note=note)
        note = (
            f"No reward gives a length ratio of {self.length_ratio:g}. Even extreme rewards give only ratios from "
            f"{min(ratios):.3f} to {max(ratios):.3f}. {kept} A wider beam would offer more lengths."
        )
        return Setting(replay, scorer, False, len(tried), (min(ratios), max(ratios)), note)

    @cached_property
    def _sweep(self) -> "Sweep":
        return Sweep.exact(self.replay, self.replay.metric, WordRewardScorer, REWARDS)


class Sweep:
    """A corpus score as a step function of one parameter of a scorer (Och 2003).

    It holds each value at which a sentence picks another candidate, and how the metric's statistics change there.
    """

    def __init__(self, replay: Replay, metric: str, family: Family, span: Extent, choices: Iterable[Choice]) -> None:
        self.metric, self.family, self.span, self._count = metric, family, span, len(replay)
        ordered = sorted(choices, key=lambda choice: choice[1])
        values, sentences = np.array([c[0] for c in ordered]), np.array([c[1] for c in ordered])
        texts = [replay.candidates[sentence].candidates[index].text or "" for _, sentence, index in ordered]
        changes = replay.references.statistics(metric, texts, sentences.tolist())
        # Each row becomes the difference from the same sentence's previous choice, so that rows can be summed.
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
    margin = min(2 * width, (right - left) / 2)  # the stretch may go on outside the span: its middle is unknown
    return float(np.clip(span.default, left + margin, right - margin))


def _ratios(replay: Replay) -> Extent:
    """The range in which to look for a ratio of output to source tokens: up to twice the longest candidates'."""
    longest = sum(max(len(c.tokens) for c in sentence.candidates) for sentence in replay.candidates)
    ratio = longest / max(sum(sentence.source_length for sentence in replay.candidates), 1)
    return Extent(0.0, 2 * ratio, ratio)


def _bounded_sweeps(replay: Replay) -> list[Sweep]:
    """The bounded reward has two parameters: for each of a few ratios, an exact search for γ."""
    ratios = np.round(_ratios(replay).default * np.linspace(1.2, 0.5, 8), 2)
    return [Sweep.exact(replay, replay.metric, partial(BoundedRewardScorer, ratio=each), REWARDS) for each in ratios]


_SWEEPS: dict[str, Callable[[Replay], list[Sweep]]] = {
    "bleu": lambda replay: [Sweep.exact(replay, "bleu", WordRewardScorer, REWARDS)],
    "chrf": lambda replay: [Sweep.exact(replay, "chrf", WordRewardScorer, REWARDS)],
    "rouge": lambda replay: [Sweep.exact(replay, "rouge", WordRewardScorer, REWARDS)],
    "average": lambda replay: [Sweep.on_grid(replay, replay.metric, LengthNormalizationScorer, ALPHAS)],
    "gnmt": lambda replay: [Sweep.on_grid(replay, replay.metric, GNMTScorer, ALPHAS)],
    "bounded_reward": _bounded_sweeps,
    "brevity_penalty": lambda replay: [Sweep.on_grid(replay, replay.metric, BrevityPenaltyScorer, _ratios(replay))],
}
METHODS = ("perceptron", *_SWEEPS, "auto")
_OF_METRICS = ("bleu", "chrf", "rouge")  # the methods that name their metric
COMPARED_BY_AUTO = tuple(name for name in METHODS if name not in ("chrf", "rouge", "auto"))
SEARCH_ALONE = "search alone"  # the model's own scorer, on a search that is not Transformers' own


@dataclass(frozen=True)
class Method:
    """A tuner's name and options."""

    name: str | None = None  # None: "rouge" for a summariser where that can be used, and else "perceptron"
    length_ratio: float | None = None  # to the references; where there are none, to the sources
    initial_reward: float | None = None
    keep_reward: bool = False  # recommend the tuned scorer even if it gives no reliable gain

    def __post_init__(self) -> None:
        if self.name not in (None, *METHODS):
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.name!r}")
        SWITCH.check("keep_reward", self.keep_reward)
        for option in ("length_ratio", "initial_reward"):
            if getattr(self, option) is not None:
                object.__setattr__(self, option, finite_number(option, getattr(self, option)))
                if self.name not in (None, "perceptron"):
                    raise InputError(f"{option} is an option of the perceptron, not of the method {self.name!r}")
        if self.length_ratio is not None and self.length_ratio <= 0:
            raise InputError(f"length_ratio must be above 0, not {self.length_ratio:g}")

    def name_for(self, replay: Replay) -> str:
        wants_perceptron = self.length_ratio or self.initial_reward is not None or replay.decode_again
        return self.name or ("rouge" if replay.metric == "rouge" and not wants_perceptron else "perceptron")

    def metric(self, replay: Replay) -> str:
        return self.name if self.name in _OF_METRICS else replay.metric

    @property
    def start(self) -> float:
        return START if self.initial_reward is None else self.initial_reward

    def is_judged(self, replay: Replay) -> bool:
        """Whether held-out scores decide the recommendation. A `length_ratio` is applied whatever it scores."""
        return self.length_ratio is None and len(replay) > 1

    def deciding_metric(self, replay: Replay) -> str:
        """The method's metric, or chrF if the outputs are too short for BLEU to be above 0."""
        metric = self.metric(replay)
        is_blind = metric == "bleu" and replay.references.too_short_for_bleu(texts_of(replay.outputs(None)))
        return "chrf" if is_blind else metric

    def check(self, has_references: bool, beam_style: str) -> None:
        """Refuse data or a search that this method cannot tune on."""
        if not has_references and self.length_ratio is None:
            raise InputError("there are no references to tune on: give references, or a length_ratio to the sources")
        if beam_style == "competing" and self.name not in (None, "perceptron"):
            raise InputError(f"beam_style='competing' can be tuned only by the perceptron, not by {self.name!r}")

    def tune(self, replay: Replay) -> Setting:
        """The scorer that this method finds on all lines, with its cross-validated gain."""
        self.check(bool(replay.pairs.references), replay.config.beam_style)
        return _auto(replay) if self.name == "auto" else cross_validated(self.tuner(replay), self.metric(replay))

    def tuner(self, replay: Replay) -> Tuner:
        if (name := self.name_for(replay)) == "perceptron":
            return Perceptron(replay, self.length_ratio or 1.0, self.start)
        sweeps, metric = _SWEEPS[name](replay), self.metric(replay)
        return lambda lines: Setting(
            replay, max((sweep.best(lines) for sweep in sweeps), key=lambda s: replay.value(metric, s, lines))
        )


def cross_validated(tuner: Tuner, metric: str, confidence: float = 0.95) -> Setting:
    """Tune on all lines. Then tune again without each fold, to measure the gain on that fold.

    A fold is a run of neighbouring lines, because neighbours often come from one document.
    """
    tuned = tuner(ALL)
    replay, count = tuned.replay, len(tuned.replay)
    if not replay.pairs.references or count < 2:
        return tuned
    folds = np.arange(count) * min(FOLDS, count) // count
    outputs = [tuner(folds != fold).outputs for fold in range(folds[-1] + 1)]
    tuned = replace(tuned, held_out=[outputs[fold][line] for line, fold in enumerate(folds)])
    return replace(tuned, gain=tuned.gain_over(Setting(replay, None), metric, confidence))


def _auto(replay: Replay) -> Setting:
    """The best of the tuners that reliably beat plain generate(). If none does, plain generate() itself."""
    metric = replay.metric
    plain = cross_validated(lambda lines: Setting(replay, None, note="No reliable gain from any method."), metric)
    if len(replay) < 2:
        return plain
    names = (metric if name == "bleu" else name for name in COMPARED_BY_AUTO)
    tuners = {name: Method(name).tuner(replay) for name in names}
    if replay.has_own_search:
        tuners[SEARCH_ALONE] = lambda lines: Setting.untuned(replay)
    confidence = 1 - 0.05 / len(tuners)  # Bonferroni's correction: the best of several tries is partly luck
    found = {name: cross_validated(tuner, metric, confidence) for name, tuner in tuners.items()}
    gains = {name: setting.gain for name, setting in found.items() if setting.gain}
    reliable = [name for name in gains if gains[name].reliable]
    if not reliable:
        return replace(plain, compared=gains)
    winner = max(reliable, key=lambda name: gains[name].value)
    if SEARCH_ALONE in reliable and not found[winner].gain_over(found[SEARCH_ALONE], metric, confidence).reliable:
        winner = SEARCH_ALONE  # the gain comes from the search, such as the copy guard, and not from the scorer
    return replace(found[winner], compared=gains, note=f"The best method is {winner!r}. {found[winner].note}".strip())
