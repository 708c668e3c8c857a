"""The length corrections: how a finished hypothesis is scored. Higher is better."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hf_lengthreward.errors import LARGEST, InputError, finite_number

if TYPE_CHECKING:
    from .candidates import Candidate

TOLERANCE = 0.2  # an output meets a target length if it is within this share of it
_LARGEST_POWER = 100
_MOST_LENGTHS = 8192  # that a bound tries one by one
_BY_NAME: dict[str, type["BeamScorer"]] = {}


class BeamScorer(ABC):
    """Scores hypotheses by log-probability and length. To add one, subclass it as a frozen dataclass:

        @dataclass(frozen=True)
        class SquareRootReward(BeamScorer):
            name = "square_root_reward"  # needed only to save it in a config
            monotone = True
            reward: float = 1.0

            def score(self, log_prob, length, source_length):
                return log_prob + self.reward * np.sqrt(length)

    `monotone` promises that, at a fixed length, the score never falls as the log-probability rises. The search
    then stops as soon as no live hypothesis can win, and can certify its result.
    """

    name: ClassVar[str] = ""
    monotone: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # A subclass inherits neither its parent's name nor a promise about a formula that it has replaced.
        cls.name = vars(cls).get("name", "")
        if "score" in vars(cls):
            cls.monotone = vars(cls).get("monotone", False)
        if cls.name:
            if cls.name in _BY_NAME and _BY_NAME[cls.name].__module__ == __name__:
                raise InputError(f"the scorer name {cls.name!r} belongs to {_BY_NAME[cls.name].__name__}")
            _BY_NAME[cls.name] = cls

    @abstractmethod
    def score(self, log_prob: np.ndarray, length: np.ndarray, source_length: np.ndarray) -> np.ndarray:
        """Score hypotheses. The arguments are float arrays of one shape.

        `length` counts the generated tokens: the end token counts, the decoder prompt does not.
        `source_length` counts the encoder's tokens, without padding.
        """

    def length_of(self, candidate: "Candidate") -> int:
        """The `length` that `score` gets for a finished hypothesis."""
        return len(candidate.tokens)


def apply_scorer(scorer: BeamScorer, log_prob: Any, length: Any, source_length: Any) -> np.ndarray:
    """Call `scorer` on anything that broadcasts. An impossible hypothesis stays impossible."""
    arrays = np.broadcast_arrays(*(np.asarray(x, dtype=np.float64) for x in (log_prob, length, source_length)))
    possible = arrays[0] > -np.inf
    scores = np.full(possible.shape, -np.inf)
    scores[possible] = scorer.score(*(array[possible] for array in arrays))
    if not (scores < np.inf).all():
        raise InputError(f"{scorer!r} gave a score that is NaN or infinite")
    return scores


def best_reachable(scorer: BeamScorer, log_prob: Any, shortest: int, longest: Any, source_length: Any) -> np.ndarray:
    """Bound the score of any ending of `shortest` to `longest` tokens whose log-probability is at most `log_prob`.

    Sound for a monotone scorer. Where `longest < shortest` there is no ending, and the bound is −∞.
    """
    log_prob, longest, source_length = (np.asarray(x)[..., None] for x in (log_prob, longest, source_length))
    unknown = np.zeros(1, dtype=bool)  # too far to try
    if type(scorer).score.__module__ == __name__:
        # Each built-in formula only rises or only falls with the length, on either side of the expected one.
        expected = getattr(scorer, "ratio", 0) * source_length
        turns = np.concatenate(np.broadcast_arrays(shortest, longest, np.floor(expected), np.ceil(expected)), axis=-1)
        lengths = np.maximum(np.minimum(turns, longest), shortest)
    else:
        lengths = np.arange(shortest, min(longest.max(initial=0), shortest + _MOST_LENGTHS) + 1)
        log_prob = np.where(unknown := (longest > shortest + _MOST_LENGTHS) & (log_prob > -np.inf), -np.inf, log_prob)
    scores = apply_scorer(scorer, np.where(lengths <= longest, log_prob, -np.inf), lengths, source_length)
    return np.where(unknown[..., 0], np.inf, scores.max(axis=-1, initial=-np.inf))


class _Formula(BeamScorer):
    """A built-in scorer, all of whose fields are finite numbers."""

    def __post_init__(self) -> None:
        for field, value in vars(self).items():
            least, largest = 0 if field == "ratio" else -np.inf, _LARGEST_POWER if field == "alpha" else LARGEST
            object.__setattr__(self, field, finite_number(field, value, least, largest))


@dataclass(frozen=True)
class LogProbScorer(_Formula):
    """No correction: `s`, the log-probability itself."""

    name = "none"
    monotone = True

    def score(self, log_prob: np.ndarray, length: np.ndarray, source_length: np.ndarray) -> np.ndarray:
        return log_prob


@dataclass(frozen=True)
class WordRewardScorer(_Formula):
    """`s + γ·m` for `m` tokens (He et al. 2016; Murray and Chiang 2018). A positive reward means longer."""

    name = "word_reward"
    monotone = True
    reward: float

    def score(self, log_prob: np.ndarray, length: np.ndarray, source_length: np.ndarray) -> np.ndarray:
        return log_prob + self.reward * length


@dataclass(frozen=True)
class LengthNormalizationScorer(_Formula):
    """`s / m^α` (Jean et al. 2015). Transformers' `length_penalty` is this α."""

    name = "average"
    monotone = True
    alpha: float = 1.0

    def score(self, log_prob: np.ndarray, length: np.ndarray, source_length: np.ndarray) -> np.ndarray:
        return log_prob / length**self.alpha


@dataclass(frozen=True)
class GNMTScorer(_Formula):
    """`s / ((5 + m) / 6)^α` (Wu et al. 2016)."""

    name = "gnmt"
    monotone = True
    alpha: float = 1.0

    def score(self, log_prob: np.ndarray, length: np.ndarray, source_length: np.ndarray) -> np.ndarray:
        return log_prob / ((5 + length) / 6) ** self.alpha


@dataclass(frozen=True)
class BoundedRewardScorer(_Formula):
    """`s + γ·min(m, r·n)` for `n` source tokens (Huang et al. 2017): no reward past the expected length."""

    name = "bounded_reward"
    monotone = True
    reward: float
    ratio: float = 1.0

    def score(self, log_prob: np.ndarray, length: np.ndarray, source_length: np.ndarray) -> np.ndarray:
        return log_prob + self.reward * np.minimum(length, self.ratio * source_length)


@dataclass(frozen=True)
class BrevityPenaltyScorer(_Formula):
    """`s / m + min(1 − r·n / m, 0)` (Yang et al. 2018): normalisation, plus the log of BLEU's brevity penalty."""

    name = "brevity_penalty"
    monotone = True
    ratio: float = 1.0

    def score(self, log_prob: np.ndarray, length: np.ndarray, source_length: np.ndarray) -> np.ndarray:
        return log_prob / length + np.minimum(1 - self.ratio * source_length / length, 0)


@dataclass(frozen=True)
class TargetLengthScorer(_Formula):
    """`s / m − 2.5·(m / N − 1)²` for a target of N tokens. Outputs that meet it come first, and then shorter ones.

    The shorter ones rank by `s / m + 0.5·ln(m / N)`. They miss the target anyway, and the longest tend to be padded.

    It also changes the search, so that outputs are whole sentences: see `search/sentences.py`.
    """

    name = "target_length"
    length: float

    def __post_init__(self) -> None:
        finite_number("a target length", self.length, 1, LARGEST)

    @property
    def shortest(self) -> float:
        return round((1 - TOLERANCE) * self.length, 9)

    @property
    def longest(self) -> float:
        return round((1 + TOLERANCE) * self.length, 9)

    def is_met(self, candidate: "Candidate") -> bool:
        return self.shortest <= self.length_of(candidate) <= self.longest

    def score(self, log_prob: np.ndarray, length: np.ndarray, source_length: np.ndarray) -> np.ndarray:
        share = length / self.length
        others = -2.5 * (share - 1) ** 2 - 200 * (length > self.longest)
        return log_prob / length + np.where(length < self.shortest, 0.5 * np.log(share) - 100, others)


def scorer_to_dict(scorer: BeamScorer | None) -> dict[str, Any] | None:
    """The stored form: the scorer's name beside its fields."""
    if scorer is None:
        return None
    if not scorer.name or not dataclasses.is_dataclass(scorer):
        raise InputError(f"to be saved, {type(scorer).__name__} must be a dataclass with a `name` of its own")
    return {"name": scorer.name, **dataclasses.asdict(scorer)}


def scorer_from_dict(stored: Any) -> BeamScorer | None:
    """Undo `scorer_to_dict`. A user's scorer is found by name once its class is defined; nothing is imported."""
    if stored is None:
        return None
    if not isinstance(stored, Mapping) or not isinstance(stored.get("name"), str):
        raise InputError(f"a scorer must be an object with a name, not {stored!r}")
    fields = dict(stored)
    name = fields.pop("name")
    if name not in _BY_NAME:
        raise InputError(f"unknown scorer {name!r}: import the class that defines it, or use one of {list(_BY_NAME)}")
    try:
        return _BY_NAME[name](**fields)
    except TypeError as error:
        raise InputError(f"wrong fields for the scorer {name!r}: {error}") from None
