"""The outcome of tuning, as data and as a table."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from tabulate import tabulate

from ..config import LengthConfig
from ..metrics import Gain
from ..scorers import BeamScorer, LogProbScorer, scorer_to_dict
from .validation import FOLDS

COLUMNS = {
    "bleu": ("BLEU", ".2f"),
    "chrf": ("chrF", ".2f"),
    "length_ratio": ("length ratio", ".3f"),
    "empty": ("empty", "g"),
    "cut": ("cut", "g"),
}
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


@dataclass(frozen=True)
class TuneResult:
    config: LengthConfig  # ready to use or save
    method: str
    # On the tuning sentences, for "none" (no correction), "plain" (Transformers' generate()) and "tuned". With a copy
    # guard, a style or a patience, also for "search": the model's own scorer on that search.
    scores: Mapping[str, Mapping[str, float]]
    own_scorer: BeamScorer  # the model's length_penalty
    sentences: int
    skipped: int  # pairs with a blank side
    converged: bool
    passes: int  # of the perceptron
    decodes: int  # of the development set, in this call
    reachable: tuple[float, float] | None = None  # the length ratios on offer, if the one aimed at is not among them
    gain: Gain | None = None  # held out, over plain generate(); None with no references or with one sentence
    compared: Mapping[str, Gain] = field(default_factory=dict)  # for "auto": each method's held-out gain
    notes: tuple[str, ...] = ()
    signature: str = ""

    @property
    def word_reward(self) -> float | None:
        """γ, if the tuned scorer has one."""
        return self.config.word_reward

    @property
    def length_ratio(self) -> float:
        return self.scores["tuned"]["length_ratio"]

    def table(self) -> str:
        """The scores, the held-out gain and any notes, for a terminal."""
        labels = {
            "none": "no correction",
            "plain": f"plain generate(), {describe(self.own_scorer)}",
            "search": f"the search alone, {describe(self.own_scorer)}",
            "tuned": f"tuned: {describe(self.config.scorer)}",
        }
        columns = [name for name in COLUMNS if name in self.scores["tuned"]]
        header = [f"beam {self.config.num_beams}, {self.sentences:,} sentences", *(COLUMNS[c][0] for c in columns)]
        rows = [[labels[name], *(row[c] for c in columns)] for name, row in self.scores.items()]
        table = tabulate(rows, header, "plain", floatfmt=["", *(COLUMNS[c][1] for c in columns)], numalign="right")
        return "\n".join([table, "", *self._held_out(), *self.notes]).rstrip()

    def _held_out(self) -> list[str]:
        heading = f"Held out ({min(FOLDS, self.sentences)}-fold cross-validation), against plain generate():"
        if self.compared:
            return [heading, *(f"  {name:<16}{gain}: {gain.verdict}" for name, gain in self.compared.items())]
        return [f"{heading} {self.gain}: {self.gain.verdict}."] if self.gain else []

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {"word_reward": self.word_reward, "length_ratio": self.length_ratio, **vars(self)} | {
            "num_beams": self.config.num_beams,
            "search_ratio": self.config.search_ratio,
            "scorer": scorer_to_dict(self.config.scorer),
            "config": self.config.to_dict(),
            "own_scorer": scorer_to_dict(self.own_scorer),
            "reachable": self.reachable and list(self.reachable),
            "gain": self.gain and gain_to_dict(self.gain),
            "compared": {name: gain_to_dict(gain) for name, gain in self.compared.items()},
            "notes": list(self.notes),
        }


def gain_to_dict(gain: Gain) -> dict[str, Any]:
    return asdict(gain) | {"reliable": gain.reliable, "verdict": gain.verdict}
