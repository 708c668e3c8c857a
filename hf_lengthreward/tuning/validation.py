"""Whether a tuned scorer helps on sentences that it was not tuned on."""

from collections.abc import Sequence

import numpy as np

from ..candidates import Candidate
from ..metrics import Gain, paired_bootstrap
from .methods import Tuner
from .replay import Replay, texts_of

FOLDS = 5


def held_out_outputs(replay: Replay, tuner: Tuner) -> list[Candidate]:
    """Each sentence's output under a scorer tuned on the other folds. Needs two sentences or more.

    Folds are runs of lines, because neighbours often come from one document.
    """
    folds = np.arange(len(replay)) * min(FOLDS, len(replay)) // len(replay)
    outputs = [replay.outputs(tuner(folds != fold).scorer) for fold in range(folds[-1] + 1)]
    return [outputs[fold][line] for line, fold in enumerate(folds)]


def gain_over_plain(replay: Replay, outputs: Sequence[Candidate], metric: str, confidence: float = 0.95) -> Gain:
    statistics = replay.references.statistics(metric, texts_of(outputs))
    return paired_bootstrap(metric, statistics, replay.statistics(metric, None), confidence=confidence)
