"""The outcome of tuning, as data and as a table."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tabulate import tabulate

from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.options import flag
from hf_lengthreward.core.scorers import BeamScorer, scorer_to_dict

from .learning.summary import sentences_about
from .methods import FOLDS
from .metrics.significance import Gain
from .replay import describe, describe_config

_COLUMNS = {
    "rouge": ("ROUGE", ".2f"),
    "rouge_1": ("ROUGE-1", ".2f"),
    "rouge_2": ("ROUGE-2", ".2f"),
    "rouge_l": ("ROUGE-L", ".2f"),
    "bleu": ("BLEU", ".2f"),
    "chrf": ("chrF", ".2f"),
    "length_ratio": ("length ratio", ".3f"),
    "empty": ("empty", "g"),
    "cut": ("cut", "g"),
}


@dataclass(frozen=True)
class Weighed:
    """An entry of `TuneResult.weighed`: what one option gains on held-out lines, over the best setting without it."""

    gain: Gain
    kept: bool
    seconds: tuple[float, float] | None = None  # to decode without it and with it


@dataclass(frozen=True)
class TuneResult:
    """What `tune` found. A gain is measured on held-out lines, against plain generate()."""

    config: LengthConfig  # what the tuner found, even if it is not recommended
    method: str
    # Scores on the tuning lines, in the rows "none" (no correction), "plain" (Transformers' generate()) and "tuned".
    # The row "search" is added if the search is not Transformers' own, and "recommended" if that is not "tuned".
    scores: Mapping[str, Mapping[str, float]]
    own_scorer: BeamScorer  # the model's length_penalty
    sentences: int
    skipped: int  # pairs with a blank side
    converged: bool
    passes: int  # of the perceptron
    decodes: int  # of the development set, in this call
    reachable: tuple[float, float] | None  # the length ratios that rewards give, if none gives the one wanted
    gain: Gain | None  # of `config`; None with no references or with one sentence
    compared: Mapping[str, Gain]  # for "auto": each method's gain
    notes: tuple[str, ...]
    signature: str  # sacreBLEU's
    recommended: LengthConfig  # the config to use
    verdict: str  # what that is, and why
    recommended_gain: Gain | None
    weighed: Mapping[str, Weighed]  # the options that were tried beside the scorer
    extra_lines: int  # lines decoded to try those options, beyond `decodes`
    example: Mapping[str, Any] | None  # a line that the recommendation changes
    lines_needed: int | None  # if the set was too small to show a gain: about how many lines would do
    learned: Mapping[str, Any] | None  # if learned rewards were tried: what they change on the held-out lines

    @property
    def word_reward(self) -> float | None:
        """γ, if the tuned scorer has one."""
        return self.config.word_reward

    @property
    def length_ratio(self) -> float:
        return self.scores["tuned"]["length_ratio"]

    def table(self, next_step: str | None = None) -> str:
        """The verdict and what to do next, then the scores, the held-out gains and an example, for a terminal."""
        labels = {
            "none": "no correction",
            "plain": f"plain generate(), {describe(self.own_scorer)}",
            "search": f"your search options, {describe(self.own_scorer)}",
            "tuned": f"tuned: {describe(self.config.scorer)}",
            "recommended": "recommended",
        }
        columns = [name for name in _COLUMNS if name in self.scores["tuned"]]
        header = [f"beam {self.config.num_beams}, {self.sentences:,} lines", *(_COLUMNS[c][0] for c in columns)]
        rows = [[labels[name], *(row[c] for c in columns)] for name, row in self.scores.items()]
        table = tabulate(rows, header, "plain", floatfmt=["", *(_COLUMNS[c][1] for c in columns)], numalign="right")
        next_step = next_step or 'result.recommended.save_pretrained("tuned")'
        parts = [[self.verdict, f"Next: {next_step}"], [table], self._gains(), self.notes]
        parts += [sentences_about(self.learned)] if self.learned else []
        return "\n\n".join("\n".join(lines) for lines in [*parts, *self._examples()] if lines)

    def _gains(self) -> list[str]:
        if self.gain is None:
            return []
        gains = self.compared or {describe_config(self.config, self.own_scorer): self.gain}
        lines = [f"Gains on held-out lines ({min(FOLDS, self.sentences)}-fold cross-validation):"]
        lines += [f"  {name}, against plain generate(): {gain}, {gain.verdict}." for name, gain in gains.items()]
        for option, each in self.weighed.items():
            lines.append(f"  {option}, against the best setting without it: {each.gain}, {each.gain.verdict}.")
            if each.seconds:
                lines[-1] += " Decoding took {1:.1f} s with it and {0:.1f} s without.".format(*each.seconds)
        return lines

    def _examples(self) -> list[list[str]]:
        if self.learned and self.learned["kept"]:
            examples = self.learned["examples"]
            return [
                [f"A line that gets {'better' if x['chrf_change'] > 0 else 'worse'}:", *_texts(x)] for x in examples
            ]
        if self.example is None:
            return []
        heading = "Lines that change: {changed_lines:,}. By chrF, {better:,} get better and {worse:,} get worse."
        return [[f"{heading.format(**self.example)} A typical change:", *_texts(self.example)]]

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {"word_reward": self.word_reward, "length_ratio": self.length_ratio, **vars(self)} | {
            "num_beams": self.config.num_beams,
            "search_ratio": self.config.search_ratio,
            "scorer": scorer_to_dict(self.config.scorer),
            "config": self.config.to_dict(),
            "own_scorer": scorer_to_dict(self.own_scorer),
            "reachable": self.reachable and list(self.reachable),
            "gain": self.gain and self.gain.to_dict(),
            "compared": {name: gain.to_dict() for name, gain in self.compared.items()},
            "notes": list(self.notes),
            "recommended": self.recommended.to_dict(),
            "recommended_gain": self.recommended_gain and self.recommended_gain.to_dict(),
            "weighed": {name: vars(each) | {"gain": each.gain.to_dict()} for name, each in self.weighed.items()},
        }


def _texts(example: Mapping[str, Any]) -> list[str]:
    return [f"  {name:<8}{example[name]}" for name in ("source", "before", "after")]


def translate_command(options: Mapping[str, Any]) -> str:
    """The `translate` command, with a flag for each of `options` that is set."""
    words = ["hf-lengthreward", "translate"]
    for name, value in options.items():
        words += [flag(name), *([] if value is True else [str(value)])] if value else []
    return shlex.join(words)
