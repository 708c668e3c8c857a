"""Scorers, configs and commands, in the words that messages use."""

import shlex
from collections.abc import Mapping
from typing import Any

from ..config import LengthConfig, changed_options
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
