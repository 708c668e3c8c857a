"""The tuners by name. Each takes some of a decode's sentences and gives a scorer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..declarations import SWITCH
from ..errors import InputError, finite_number
from ..scorers import (
    BoundedRewardScorer,
    BrevityPenaltyScorer,
    GNMTScorer,
    LengthNormalizationScorer,
    WordRewardScorer,
)
from .perceptron import REWARDS, START, Fit, Perceptron
from .replay import Lines, Replay
from .sweep import Extent, Sweep

Tuner = Callable[[Lines], Fit]
ALPHAS = Extent(-0.5, 3.5, 1.0)


def _ratios(replay: Replay) -> Extent:
    """Tokens out per token in: up to what the longest candidates have, with room above for a penalty to bite."""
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


@dataclass(frozen=True)
class Method:
    """A tuner's name and options."""

    name: str = "perceptron"
    length_ratio: float | None = None  # to the references; where there are none, to the sources
    initial_reward: float | None = None
    keep_reward: bool = False  # recommend what is tuned, whatever it is worth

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
        """Whether held-out lines decide what is recommended. They do not judge a length that was asked for."""
        return self.length_ratio is None and len(replay) > 1

    def check(self, has_references: bool, beam_style: str) -> None:
        if not has_references and self.length_ratio is None:
            raise InputError("with no references, only the perceptron can tune, and it needs a length_ratio to aim at")
        if beam_style == "competing" and self.name != "perceptron":
            raise InputError(f"the method {self.name!r} replays one decode, which beam_style='competing' cannot give")

    def tuner(self, replay: Replay) -> Tuner:
        if self.name == "perceptron":
            return Perceptron(replay, self.length_ratio or 1.0, self.start)
        sweeps = _SWEEPS[self.name](replay)
        return lambda lines: Fit(
            max((sweep.best(lines) for sweep in sweeps), key=lambda scorer: replay.value(self.metric, scorer, lines))
        )
