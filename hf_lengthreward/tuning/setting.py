"""One way to decode the development set, and what it gains on lines that it was not tuned on."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hf_lengthreward.core.candidates import Candidate
from hf_lengthreward.core.config.data import changed_options
from hf_lengthreward.core.config.in_force import with_plain_search
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.options import flag
from hf_lengthreward.core.scorers import BeamScorer, LogProbScorer

from .metrics.significance import Gain, paired_bootstrap
from .replay import ALL, Lines, Replay, texts_of

# Scorers, configs and commands, in the words that messages use.

_NAMES = {
    "word_reward": "word reward {reward:.3f}",
    "average": "length_penalty {alpha:.4g}",
    "gnmt": "GNMT alpha {alpha:.4g}",
    "bounded_reward": "reward {reward:.3f} up to ratio {ratio:.3g}",
    "brevity_penalty": "brevity penalty at ratio {ratio:.3g}",
}


def describe(scorer: BeamScorer | None) -> str:
    if scorer is None:
        return "the model's own setting"
    if scorer == LogProbScorer():
        return "no correction"
    return _NAMES[scorer.name].format(**vars(scorer)) if scorer.name in _NAMES else repr(scorer)


def describe_config(config: LengthConfig, own_scorer: BeamScorer) -> str:
    """What it changes about the model's own beam search, as in "copy_guard and word reward 0.400"."""
    options = changed_options(config, "search_ratio").replace("=True", "")
    if options and config.scorer in (None, own_scorer):
        return options
    return " and ".join(filter(None, [options, describe(config.scorer)]))


def translate_command(options: Mapping[str, Any]) -> str:
    """The `translate` command, with a flag for each of `options` that is set."""
    words = ["hf-lengthreward", "translate"]
    for name, value in options.items():
        words += [flag(name), *([] if value is True else [str(value)])] if value else []
    return shlex.join(words)


FOLDS = 5


@dataclass(frozen=True, eq=False)
class Setting:
    """A scorer, on the search that made `replay`. The other fields are filled in if a tuner chose the scorer."""

    replay: Replay
    scorer: BeamScorer | None  # None: plain generate()
    converged: bool = True
    passes: int = 0  # of the perceptron
    reachable: tuple[float, float] | None = None  # the length ratios that rewards give, if none gives the one wanted
    note: str = ""
    held_out: Sequence[Candidate] = ()  # each line's output when the tuner sees only the other folds
    gain: Gain | None = None  # of `held_out` over plain generate()
    compared: Mapping[str, Gain] = field(default_factory=dict)  # for the method "auto": each tuner's gain

    @classmethod
    def untuned(cls, replay: Replay) -> "Setting":
        """The search of `replay`, with the model's own length_penalty."""
        return cls(replay, replay.origin.own_scorer if replay.has_own_search else None)

    @property
    def config(self) -> LengthConfig:
        config = self.replay.config
        return replace(config, scorer=self.scorer) if self.scorer else with_plain_search(config)

    @property
    def name(self) -> str:
        return describe_config(self.config, self.replay.origin.own_scorer)

    @property
    def outputs(self) -> Sequence[Candidate]:
        """One for each line. None of them comes from a scorer that was tuned on its own line."""
        return self.held_out or self.replay.outputs(self.scorer)

    def gain_over(self, other: "Setting", metric: str, confidence: float = 0.95) -> Gain:
        both = (other.replay.references.statistics(metric, texts_of(each.outputs)) for each in (self, other))
        return paired_bootstrap(metric, *both, confidence=confidence)


Tuner = Callable[[Lines], Setting]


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
