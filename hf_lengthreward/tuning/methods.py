"""The tuners by name. Each takes some of a decode's sentences and gives a scorer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hf_lengthreward.core.declarations import SWITCH
from hf_lengthreward.core.scorers import (
    BoundedRewardScorer,
    BrevityPenaltyScorer,
    GNMTScorer,
    LengthNormalizationScorer,
    WordRewardScorer,
)
from hf_lengthreward.errors import InputError, finite_number

from .perceptron import REWARDS, START, Perceptron
from .replay import Replay, texts_of
from .setting import Setting, Tuner, cross_validated
from .sweep import Extent, Sweep

ALPHAS = Extent(-0.5, 3.5, 1.0)


def _ratios(replay: Replay) -> Extent:
    """The range in which to look for a ratio of output to source tokens: up to twice the longest candidates'."""
    longest = sum(max(len(c.tokens) for c in sentence.candidates) for sentence in replay.candidates)
    ratio = longest / max(sum(sentence.source_length for sentence in replay.candidates), 1)
    return Extent(0.0, 2 * ratio, ratio)


def _bounded_sweeps(replay: Replay) -> list[Sweep]:
    """The bounded reward has two parameters: for each of a few ratios, an exact search for γ."""
    ratios = np.round(_ratios(replay).default * np.linspace(1.2, 0.5, 8), 2)
    return [Sweep.exact(replay, "bleu", partial(BoundedRewardScorer, ratio=ratio), REWARDS) for ratio in ratios]


_SWEEPS: dict[str, Callable[[Replay], list[Sweep]]] = {
    "bleu": lambda replay: [Sweep.exact(replay, "bleu", WordRewardScorer, REWARDS)],
    "chrf": lambda replay: [Sweep.exact(replay, "chrf", WordRewardScorer, REWARDS)],
    "average": lambda replay: [Sweep.on_grid(replay, "bleu", LengthNormalizationScorer, ALPHAS)],
    "gnmt": lambda replay: [Sweep.on_grid(replay, "bleu", GNMTScorer, ALPHAS)],
    "bounded_reward": _bounded_sweeps,
    "brevity_penalty": lambda replay: [Sweep.on_grid(replay, "bleu", BrevityPenaltyScorer, _ratios(replay))],
}
METHODS = ("perceptron", *_SWEEPS, "auto")
COMPARED_BY_AUTO = tuple(name for name in METHODS if name not in ("chrf", "auto"))
SEARCH_ALONE = "search alone"  # the model's own scorer, on a search that is not Transformers' own


@dataclass(frozen=True)
class Method:
    """A tuner's name and options."""

    name: str = "perceptron"
    length_ratio: float | None = None  # to the references; where there are none, to the sources
    initial_reward: float | None = None
    keep_reward: bool = False  # recommend the tuned scorer even if it gives no reliable gain

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.name!r}")
        SWITCH.check("keep_reward", self.keep_reward)
        for option in ("length_ratio", "initial_reward"):
            if getattr(self, option) is not None:
                object.__setattr__(self, option, finite_number(option, getattr(self, option)))
                if self.name != "perceptron":
                    raise InputError(f"{option} is an option of the perceptron, not of the method {self.name!r}")
        if self.length_ratio is not None and self.length_ratio <= 0:
            raise InputError(f"length_ratio must be above 0, not {self.length_ratio:g}")

    @property
    def metric(self) -> str:
        return "chrf" if self.name == "chrf" else "bleu"

    @property
    def start(self) -> float:
        return START if self.initial_reward is None else self.initial_reward

    def is_judged(self, replay: Replay) -> bool:
        """Whether held-out scores decide the recommendation. A `length_ratio` is applied whatever it scores."""
        return self.length_ratio is None and len(replay) > 1

    def deciding_metric(self, replay: Replay) -> str:
        """The method's metric, or chrF if the outputs are too short for BLEU to be above 0."""
        return "chrf" if replay.references.too_short_for_bleu(texts_of(replay.outputs(None))) else self.metric

    def check(self, has_references: bool, beam_style: str) -> None:
        if not has_references and self.length_ratio is None:
            raise InputError("there are no references to tune on: give references, or a length_ratio to the sources")
        if beam_style == "competing" and self.name != "perceptron":
            raise InputError(f"beam_style='competing' can be tuned only by the perceptron, not by {self.name!r}")

    def tune(self, replay: Replay) -> Setting:
        """The scorer that this method finds on all lines, with its cross-validated gain."""
        self.check(bool(replay.pairs.references), replay.config.beam_style)
        return _auto(replay) if self.name == "auto" else cross_validated(self.tuner(replay), self.metric)

    def tuner(self, replay: Replay) -> Tuner:
        if self.name == "perceptron":
            return Perceptron(replay, self.length_ratio or 1.0, self.start)
        sweeps = _SWEEPS[self.name](replay)
        return lambda lines: Setting(
            replay, max((sweep.best(lines) for sweep in sweeps), key=lambda s: replay.value(self.metric, s, lines))
        )


def _auto(replay: Replay) -> Setting:
    """The best of the tuners that reliably beat plain generate(). If none does, plain generate() itself."""
    plain = cross_validated(lambda lines: Setting(replay, None, note="No reliable gain from any method."), "bleu")
    if len(replay) < 2:
        return plain
    tuners = {name: Method(name).tuner(replay) for name in COMPARED_BY_AUTO}
    if replay.has_own_search:
        tuners[SEARCH_ALONE] = lambda lines: Setting.untuned(replay)
    confidence = 1 - 0.05 / len(tuners)  # Bonferroni's correction: the best of several tries is partly luck
    found = {name: cross_validated(tuner, "bleu", confidence) for name, tuner in tuners.items()}
    gains = {name: setting.gain for name, setting in found.items() if setting.gain}
    reliable = [name for name in gains if gains[name].reliable]
    if not reliable:
        return replace(plain, compared=gains)
    winner = max(reliable, key=lambda name: gains[name].value)
    if SEARCH_ALONE in reliable and not found[winner].gain_over(found[SEARCH_ALONE], "bleu", confidence).reliable:
        winner = SEARCH_ALONE  # the gain comes from the search, such as the copy guard, and not from the scorer
    return replace(found[winner], compared=gains, note=f"The best method is {winner!r}. {found[winner].note}".strip())
