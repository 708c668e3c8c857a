"""Scorers and settings as a reader sees them."""

import shlex
from collections.abc import Mapping
from typing import Any

from ..options import flag
from ..scorers import BeamScorer, LogProbScorer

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


def translate_command(options: Mapping[str, Any]) -> str:
    """With those of `options` that are set."""
    words = ["hf-lengthreward", "translate"]
    for name, value in options.items():
        words += [flag(name), *([] if value is True else [str(value)])] if value else []
    return shlex.join(words)
