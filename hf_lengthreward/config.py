"""`LengthConfig`: one validated description of a correction, its search, and how it was tuned."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from os import PathLike
from typing import Any

from .errors import InputError, finite_number, whole_number
from .scorers import (
    BeamScorer,
    GNMTScorer,
    LengthNormalizationScorer,
    LogProbScorer,
    WordRewardScorer,
    scorer_from_dict,
    scorer_to_dict,
)
from .settings import DEFAULT_BEAMS, MAX_BEAMS, SearchSettings

FORMAT_VERSION = 1
CONFIG_NAME = "length_config.json"
GENERATION_CONFIG_KEY = "hf_lengthreward"  # a config beside its model is this one key of generation_config.json
SCORER_OPTIONS = ("word_reward", "length_normalization", "beam_scorer")
SEARCH_OPTIONS = ("beam_style", "patience", "search_ratio", "copy_guard")
UNTUNED_SEARCH_OPTIONS = tuple(name for name in SEARCH_OPTIONS if name != "search_ratio")  # only a user sets these


@dataclass(frozen=True)
class TuningRecord:
    """The outcome of tuning at one beam size, and how to get it again."""

    num_beams: int
    scorer: BeamScorer | None  # None: the model's own setting was kept
    search_ratio: float = 0.0
    method: str = ""
    model: str | None = None
    revision: str | None = None
    data_fingerprint: str = ""
    sentences: int = 0
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # system → metric → value
    signature: str = ""  # sacreBLEU's
    beam_style: str = "standard"
    patience: float = 1.0
    copy_guard: bool = False  # a wide beam may need it where a narrow one does not
    weights: str | None = None  # "dtype:checksum"

    def __post_init__(self) -> None:
        SearchSettings(self.num_beams, **search_options(self))
        whole_number("sentences", self.sentences, 0)
        _check_types(self, str, "method", "data_fingerprint", "signature")
        _check_types(self, str | None, "model", "revision", "weights")
        _check_types(self, BeamScorer | None, "scorer")
        if not isinstance(self.scores, Mapping) or not all(isinstance(row, Mapping) for row in self.scores.values()):
            raise InputError("scores must map each system to its metrics")
        for system, row in self.scores.items():
            for metric, value in row.items():
                finite_number(f"the {metric} of {system}", value)


@dataclass(frozen=True)
class LengthConfig:
    """A correction and its search. With the defaults it describes Transformers' own beam search."""

    scorer: BeamScorer | None = None  # None: the model's own length_penalty
    num_beams: int | None = None  # None: the model's if over 1, else 4
    _: KW_ONLY
    beam_style: str = "standard"
    patience: float = 1.0
    search_ratio: float = 0.0
    copy_guard: bool = False
    prefix: str = ""
    source_lang: str | None = None
    target_lang: str | None = None
    tunings: tuple[TuningRecord, ...] = ()  # at most one for each beam size

    def __post_init__(self) -> None:
        _check_types(self, BeamScorer | None, "scorer")
        _check_types(self, str, "prefix")
        _check_types(self, str | None, "source_lang", "target_lang")
        settings = self.settings()
        for name in (*SEARCH_OPTIONS, *(() if self.num_beams is None else ("num_beams",))):
            object.__setattr__(self, name, getattr(settings, name))
        object.__setattr__(self, "tunings", tuple(self.tunings))
        if not all(isinstance(tuning, TuningRecord) for tuning in self.tunings):
            raise InputError("tunings come from tune() or from a stored config: use LengthConfig.from_dict for a dict")
        if len({tuning.num_beams for tuning in self.tunings}) < len(self.tunings):
            raise InputError("a config holds at most one tuning for each beam size")
        if self.corrects and self.num_beams == 1:
            raise InputError("a length correction does nothing with num_beams=1: use 2 or more beams")

    @property
    def corrects(self) -> bool:
        """Whether this differs from Transformers' own beam search."""
        return self.scorer is not None or self.settings() != SearchSettings(self.settings().num_beams)

    @property
    def word_reward(self) -> float | None:
        """γ, if the scorer has one."""
        return getattr(self.scorer, "reward", None)

    def settings(self, model_beams: int | None = None) -> SearchSettings:
        """The search settings, for a model whose generation config asks for `model_beams`."""
        fallback = model_beams if model_beams and model_beams > 1 else DEFAULT_BEAMS
        num_beams = fallback if self.num_beams is None else self.num_beams
        return SearchSettings(num_beams, self.beam_style, self.patience, self.search_ratio, self.copy_guard)

    def with_options(
        self,
        *,
        num_beams: int | None = None,
        word_reward: float | None = None,
        length_normalization: str | None = None,
        length_penalty: float | None = None,
        beam_scorer: BeamScorer | None = None,
        **others: Any,
    ) -> "LengthConfig":
        """Lay a caller's options over this config; None means "not given". `others` are fields of the config.

        `length_penalty` alone names no correction: it replaces one if there is one, and is else left to the caller.
        """
        changes = {name: value for name, value in others.items() if value is not None}
        scorer = _named_scorer(word_reward, length_normalization, length_penalty, beam_scorer)
        if changes.get("beam_style") == "competing":
            changes = {"patience": 1.0, "search_ratio": 0.0} | changes
        if num_beams is not None:
            changes["num_beams"] = whole_number("num_beams", num_beams, 1, MAX_BEAMS)
            if nearest := other_tuning(self, num_beams):
                changes = {"scorer": nearest.scorer, **search_options(nearest)} | changes
                if scorer is None and nearest.num_beams != num_beams:
                    _warn_once(
                        f"this config was not tuned for beam {num_beams}: using what was tuned for {nearest.num_beams}"
                    )
        in_force = changes.get("scorer", self.scorer)
        if scorer is None and length_penalty is not None and in_force is not None:
            scorer = (GNMTScorer if isinstance(in_force, GNMTScorer) else LengthNormalizationScorer)(length_penalty)
        if scorer is not None:
            changes["scorer"] = scorer
        for side in ("source_lang", "target_lang"):
            tuned_for = getattr(self, side)
            if self.tunings and tuned_for is not None and changes.get(side, tuned_for) != tuned_for:
                _warn_once(f"this config was tuned with {side}={tuned_for!r}, not {changes[side]!r}")
        if self.tunings and changes.get("prefix", self.prefix) != self.prefix:
            _warn_once(f"this config was tuned with the prefix {self.prefix!r}, not {changes['prefix']!r}")
        return replace(self, **changes)

    def check_model(self, name_or_path: str | None) -> None:
        """Warn once if this config was tuned on another model. A folder stands for a Hub model of the same name."""
        tuned_on = sorted({tuning.model for tuning in self.tunings if tuning.model})
        if name_or_path and tuned_on and _last_part(name_or_path) not in map(_last_part, tuned_on):
            _warn_once(f"this config was tuned on {', '.join(tuned_on)}, not on {name_or_path}")

    def to_dict(self) -> dict[str, Any]:
        """The stored form, ready for JSON."""
        tunings = [
            vars(tuning)
            | {"scorer": scorer_to_dict(tuning.scorer), "scores": {k: dict(v) for k, v in tuning.scores.items()}}
            for tuning in self.tunings
        ]
        stored = vars(self) | {"scorer": scorer_to_dict(self.scorer), "tunings": tunings}
        return {"format_version": FORMAT_VERSION, **stored}

    @classmethod
    def from_dict(cls, stored: Any) -> "LengthConfig":
        """Undo `to_dict`, refusing whatever is damaged or comes from a newer version."""
        if not isinstance(stored, Mapping) or "format_version" not in stored:
            raise InputError("not a hf_lengthreward config: it has no format_version")
        values = dict(stored)
        version = whole_number("format_version", values.pop("format_version"), 1)
        if version > FORMAT_VERSION:
            raise InputError(
                f"this config has format version {version}, and this hf_lengthreward reads up to {FORMAT_VERSION}: "
                "upgrade hf_lengthreward"
            )
        tunings = values.pop("tunings", [])
        if not isinstance(tunings, list | tuple):
            raise InputError("tunings must be a list")
        return cls(**_stored_fields(cls, values), tunings=tuple(map(_tuning_from_dict, tunings)))

    def save_pretrained(self, save_directory: str | PathLike[str], **kwargs: Any) -> None:
        """Write this config to a folder: one of its own, or a model's."""
        from . import hub

        hub.save_config(self, save_directory, **kwargs)

    @classmethod
    def from_pretrained(cls, name_or_path: str | PathLike[str], **kwargs: Any) -> "LengthConfig":
        """Read a config from a folder, a file or a Hub repo. This runs no code from there."""
        from . import hub

        return hub.load_config(name_or_path, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        """Upload this config to a Hub repo, and return the commit."""
        from . import hub

        return hub.push_config(self, repo_id, **kwargs)


def other_tuning(config: LengthConfig, num_beams: int | None) -> TuningRecord | None:
    """The tuning nearest to `num_beams`, unless the config's own settings are for that beam."""
    if not config.tunings or num_beams is None or num_beams in (1, config.num_beams):
        return None
    beams = whole_number("num_beams", num_beams, 1, MAX_BEAMS)
    return min(config.tunings, key=lambda tuning: abs(math.log(tuning.num_beams / beams)))


def search_options(owner: LengthConfig | TuningRecord) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in SEARCH_OPTIONS}


def changed_options(owner: LengthConfig | TuningRecord, *names: str) -> str:
    """Those of the fields that are not at their defaults, as Python keywords."""
    return ", ".join(f"{n}={getattr(owner, n)!r}" for n in names if getattr(owner, n) != getattr(LengthConfig, n))


def _named_scorer(reward: float | None, normalization: str | None, alpha: float | None, scorer: Any) -> Any:
    """The scorer that the options name, or None. No correction is stacked on another."""
    if normalization not in (None, "average", "gnmt", "none"):
        raise InputError(f"length_normalization must be 'average', 'gnmt' or 'none', not {normalization!r}")
    if alpha is not None:
        alpha = finite_number("length_penalty", alpha)
    named: dict[str, Any] = {}
    if reward is not None:
        named["word_reward"] = WordRewardScorer(finite_number("word_reward", reward))
    if scorer is not None:
        if not isinstance(scorer, BeamScorer):
            raise InputError(f"beam_scorer must be an instance of BeamScorer, not {scorer!r}")
        named["beam_scorer"] = scorer
    if normalization in ("average", "gnmt"):
        kind = GNMTScorer if normalization == "gnmt" else LengthNormalizationScorer
        named[f"length_normalization={normalization!r}"] = kind() if alpha is None else kind(alpha)
    else:
        if normalization == "none" and not named:
            named["length_normalization='none'"] = LogProbScorer()
        if alpha and named:
            named[f"length_penalty={alpha:g}"] = None
    if len(named) > 1:
        raise InputError(f"{' and '.join(named)} contradict each other: give one length correction")
    return next(iter(named.values()), None)


def _tuning_from_dict(stored: Any) -> TuningRecord:
    if not isinstance(stored, Mapping) or "num_beams" not in stored:
        raise InputError("each tuning must be an object with num_beams")
    return TuningRecord(**_stored_fields(TuningRecord, stored))


def _stored_fields(kind: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := sorted(set(stored) - {known.name for known in fields(kind)}):
        raise InputError(f"unknown keys in the config: {', '.join(unknown)}")
    return {**stored, "scorer": scorer_from_dict(stored.get("scorer"))}


def _check_types(owner: object, kind: Any, *names: str) -> None:
    for name in names:
        if not isinstance(getattr(owner, name), kind):
            raise InputError(f"{name} must be {getattr(kind, '__name__', kind)}, not {getattr(owner, name)!r}")


def _last_part(name_or_path: str) -> str:
    return name_or_path.replace("\\", "/").rstrip("/").rpartition("/")[2]


_warned: set[str] = set()


def _warn_once(message: str) -> None:
    # Python's own "once" is forgotten whenever a library touches the warning filters.
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, stacklevel=3)
