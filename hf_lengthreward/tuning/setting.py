"""One way to decode the development set, and what it gains on lines that it was not tuned on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..candidates import Candidate
from ..config import LengthConfig
from ..config.in_force import with_plain_search
from ..metrics import Gain, paired_bootstrap
from ..scorers import BeamScorer
from .descriptions import describe_config
from .replay import ALL, Lines, Replay, texts_of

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
