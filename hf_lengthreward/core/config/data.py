"""What a config holds: a correction, its search, and how it was tuned; and what it keeps when it is tuned again.

All its tuned beams are for one model, prefix and language pair.
"""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from hf_lengthreward.errors import InputError, finite_number, whole_number

from ..declarations import TEXT, Instance, check_options, options_of, stored_part
from ..options import DEFAULT_BEAMS, MAX_BEAMS, OPTIONS, Correction, Search, Task, changed, part_for, stored_values
from ..scorers import BeamScorer, GNMTScorer, LengthNormalizationScorer, scorer_from_dict, scorer_to_dict

FORMAT_VERSION = 2  # version 1 has fewer keys; a missing key means its default
Config = TypeVar("Config", bound="ConfigData")
_SCORER = Instance(BeamScorer | None, "a BeamScorer or None")
# The options that are the same for all of a config's beams.
SHARED = tuple(name for name, each in options_of(Task).items() if each.stored and not each.per_beam)

if TYPE_CHECKING:
    StoredSearch = Search
    StoredTask = Task
    TaskOfBeam = Task
else:
    StoredSearch, StoredTask = stored_part(Search, "num_beams"), stored_part(Task)
    TaskOfBeam = stored_part(Task, *SHARED)


@dataclass(frozen=True)
class TuningRecord(StoredSearch, TaskOfBeam):
    """The outcome of tuning at one beam size, and how to get it again. Each beam has search options of its own."""

    num_beams: int
    scorer: BeamScorer | None  # None: the model's own setting was kept
    _: KW_ONLY
    method: str = ""
    model: str | None = None
    revision: str | None = None
    data_fingerprint: str = ""
    sentences: int = 0
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # system → metric → value
    signature: str = ""  # sacreBLEU's
    weights: str | None = None  # "dtype:checksum"
    tuned_scorer: BeamScorer | None = None  # what the tuner found for whole lines, whether or not it is `scorer`
    verdict: str = ""  # why these settings are recommended, or why they are not
    unsplit: "TuningRecord | None" = None  # if `split_sentences` is on: the best settings that were found without it

    def __post_init__(self) -> None:
        check_options(self)
        Search(**stored_values(self))
        whole_number("sentences", self.sentences, 0)
        _SCORER.check("scorer", self.scorer)
        _SCORER.check("tuned_scorer", self.tuned_scorer)
        if self.unsplit and (self.unsplit.split_sentences or self.unsplit.num_beams != self.num_beams):
            raise InputError("unsplit must be a tuning for the same beam, without split_sentences")
        for name in ("method", "data_fingerprint", "signature", "verdict"):
            TEXT.check(name, getattr(self, name))
        for name in ("model", "revision", "weights"):
            Instance(str | None, "str or None").check(name, getattr(self, name))
        if not isinstance(self.scores, Mapping) or not all(isinstance(row, Mapping) for row in self.scores.values()):
            raise InputError("scores must map each system to its metrics")
        for system, row in self.scores.items():
            for metric, value in row.items():
                finite_number(f"the {metric} of {system}", value)

    def without_splitting(self) -> "TuningRecord":
        """The tuning for whole lines, else plain generate(): a reward that suits sentences may not suit them."""
        if not self.split_sentences:
            return self
        defaults = {name: OPTIONS[name].default for name in search_options(self) if not OPTIONS[name].setting}
        return self.unsplit or replace(self, scorer=None, scores={}, verdict="", **defaults)


@dataclass(frozen=True)
class ConfigData(StoredSearch, StoredTask):
    """The fields of `LengthConfig`, without the methods that save and load it."""

    scorer: BeamScorer | None = None  # None: the model's own length_penalty
    num_beams: int | None = None  # type: ignore[assignment]  # None: the model's if over 1, else 4
    _: KW_ONLY
    tunings: tuple[TuningRecord, ...] = ()  # at most one for each beam size

    def __post_init__(self) -> None:
        _SCORER.check("scorer", self.scorer)
        check_options(self)
        if self.num_beams is not None:
            object.__setattr__(self, "num_beams", self.search().num_beams)
        object.__setattr__(self, "tunings", tuple(self.tunings))
        if not all(isinstance(tuning, TuningRecord) for tuning in self.tunings):
            raise InputError("tunings come from tune() or from a stored config: use LengthConfig.from_dict for a dict")
        if len({tuning.num_beams for tuning in self.tunings}) < len(self.tunings):
            raise InputError("a config holds at most one tuning for each beam size")
        if self.corrects and self.num_beams == 1 and (self.scorer or self.search().own_rules != ["fast"]):
            raise InputError("a length correction does nothing with num_beams=1: use 2 or more beams")

    @property
    def corrects(self) -> bool:
        """Whether this differs from Transformers' own beam search."""
        return bool(self.search().own_rules) or self.scorer is not None

    @property
    def word_reward(self) -> float | None:
        """γ, if the scorer has one."""
        return getattr(self.scorer, "reward", None)

    def search(self, model_beams: int | None = None, **more: Any) -> Search:
        """The stored options and `more` fields, for a model whose generation config asks for `model_beams`."""
        fallback = model_beams if model_beams and model_beams > 1 else DEFAULT_BEAMS
        num_beams = fallback if self.num_beams is None else self.num_beams
        return Search(**{**stored_values(self), "num_beams": num_beams, **more})

    def with_options(self: Config, **options: Any) -> Config:
        """Lay a caller's stored options and corrections over this config; None means "not given".

        A `length_penalty` replaces the config's scorer. If the config has no scorer, the caller must apply it.
        """
        if options.get("split_sentences") is False and any(tuning.split_sentences for tuning in self.tunings):
            return self.without_splitting().with_options(**options)
        correction = Correction(**part_for(Correction, options))
        scorer, length_penalty, num_beams = correction.scorer(), correction.length_penalty, options.get("num_beams")
        changes = {name: value for name, value in part_for(self, options).items() if value is not None}
        if changes.get("beam_style") == "competing":
            changes = {"patience": 1.0, "search_ratio": 0.0} | changes
        if num_beams is not None:
            changes["num_beams"] = whole_number("num_beams", num_beams, 1, MAX_BEAMS)
            if nearest := other_tuning(self, num_beams):
                changes = {"scorer": nearest.scorer, **search_options(nearest)} | changes
                if scorer is None and nearest.num_beams != num_beams:
                    warn_once(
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
                warn_once(f"this config was tuned with {side}={tuned_for!r}, not {changes[side]!r}")
        if self.tunings and changes.get("prefix", self.prefix) != self.prefix:
            warn_once(f"this config was tuned with the prefix {self.prefix!r}, not {changes['prefix']!r}")
        if self.tunings and changes.get("prompt_template", self.prompt_template) != self.prompt_template:
            warn_once("this config was tuned with another prompt_template")
        return replace(self, **changes)

    def without_splitting(self: Config) -> Config:
        """This config for lines that are decoded whole. Each tuning that splits is replaced by its `unsplit` one."""
        config = replace(self, split_sentences=False, tunings=tuple(t.without_splitting() for t in self.tunings))
        own = _nearest(self.tunings, self.search().num_beams)
        if own is None or not own.split_sentences:
            return config
        whole = own.without_splitting()
        names = [name for name in ("scorer", *search_options(own)) if getattr(self, name) == getattr(own, name)]
        return replace(config, **{name: getattr(whole, name) for name in names})  # keep the user's own changes

    def check_model(self, name_or_path: str | None) -> None:
        """Warn once if this config was tuned on another model. Only the last part of a name is compared."""
        tuned_on = sorted({tuning.model for tuning in self.tunings if tuning.model})
        if name_or_path and tuned_on and _last_part(name_or_path) not in map(_last_part, tuned_on):
            warn_once(f"this config was tuned on {', '.join(tuned_on)}, not on {name_or_path}")

    def to_dict(self) -> dict[str, Any]:
        """The stored form, ready for JSON."""
        tunings = list(map(_tuning_to_dict, self.tunings))
        first = {"format_version": FORMAT_VERSION, "scorer": scorer_to_dict(self.scorer), "num_beams": self.num_beams}
        return first | {name: getattr(self, name) for name in options_of(self)} | {"tunings": tunings}

    @classmethod
    def from_dict(cls: type[Config], stored: Any) -> Config:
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


def other_tuning(config: ConfigData, num_beams: int | None) -> TuningRecord | None:
    """The tuning nearest to `num_beams`, unless the config's own settings are for that beam."""
    if not config.tunings or num_beams is None or num_beams in (1, config.num_beams):
        return None
    return _nearest(config.tunings, whole_number("num_beams", num_beams, 1, MAX_BEAMS))


def _nearest(tunings: tuple[TuningRecord, ...], num_beams: int) -> TuningRecord | None:
    return min(tunings, key=lambda tuning: abs(math.log(tuning.num_beams / num_beams)), default=None)


def search_options(owner: ConfigData | TuningRecord) -> dict[str, Any]:
    """The options that each tuned beam has of its own."""
    return {name: getattr(owner, name) for name in options_of(TuningRecord) if name != "num_beams"}


def changed_options(owner: ConfigData | TuningRecord, *left_out: str) -> str:
    """The `search_options` that differ from their defaults, as Python keywords."""
    shown = search_options(owner).keys() - left_out
    return ", ".join(f"{name}={value!r}" for name, value in changed(owner).items() if name in shown)


def _tuning_to_dict(tuning: TuningRecord) -> dict[str, Any]:
    return {"num_beams": tuning.num_beams, "scorer": None, **vars(tuning)} | {
        "scorer": scorer_to_dict(tuning.scorer),
        "scores": {system: dict(row) for system, row in tuning.scores.items()},
        "tuned_scorer": scorer_to_dict(tuning.tuned_scorer),
        "unsplit": tuning.unsplit and _tuning_to_dict(tuning.unsplit),
    }


def _tuning_from_dict(stored: Any) -> TuningRecord:
    if not isinstance(stored, Mapping) or "num_beams" not in stored:
        raise InputError("each tuning must be an object with num_beams")
    values = _stored_fields(TuningRecord, stored)
    values["tuned_scorer"] = scorer_from_dict(stored.get("tuned_scorer"))
    if values.get("unsplit") is not None:
        values["unsplit"] = _tuning_from_dict(values["unsplit"])
    return TuningRecord(**values)


def _stored_fields(kind: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := sorted(set(stored) - {known.name for known in fields(kind)}):
        raise InputError(f"unknown keys in the config: {', '.join(unknown)}")
    return {**stored, "scorer": scorer_from_dict(stored.get("scorer"))}


def _last_part(name_or_path: str) -> str:
    return name_or_path.replace("\\", "/").rstrip("/").rpartition("/")[2]


_warned: set[str] = set()


def warn_once(message: str) -> None:
    # Python's own filter "once" is reset whenever a library changes the warning filters.
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, stacklevel=3)


class TunedModel(Protocol):
    @property
    def model(self) -> str | None: ...
    @property
    def revision(self) -> str | None: ...
    @property
    def weights(self) -> str | None: ...


def untuned(config: Config, num_beams: int | None = None) -> Config:
    """The config that a new tuning at this beam starts from: `config` without its scorer and its tunings.

    `search_ratio` and `split_sentences` are reset if an earlier tuning chose them, and stay if the user did.
    """
    config = config.without_splitting() if any(tuning.unsplit for tuning in config.tunings) else config
    search = search_options(other_tuning(config, num_beams) or config)
    if config.tunings:
        search["search_ratio"] = 0.0
    return replace(config, scorer=None, tunings=(), **search)


def tunings_that_hold(old: ConfigData, new: ConfigData, model: TunedModel) -> tuple[TuningRecord, ...]:
    """The tunings of `old` that are still valid for `model`, with the prefix and the languages of `new`."""
    if any(getattr(old, name) != getattr(new, name) for name in SHARED):
        return ()
    return tuple(tuning for tuning in old.tunings if _same_model(tuning, model))


def _same_model(a: TunedModel, b: TunedModel) -> bool:
    """The weights decide, if both were read in one dtype. Otherwise the names do, and any revisions that are known."""
    if a.weights and b.weights and a.weights.partition(":")[0] == b.weights.partition(":")[0]:
        return a.weights == b.weights
    same_name = os.path.normpath(a.model or "") == os.path.normpath(b.model or "")
    return same_name and len({a.revision, b.revision} - {None}) <= 1


def with_tuning(config: Config, tuning: TuningRecord) -> Config:
    """Make `tuning` the default, and keep those of other beam sizes."""
    config = replace(config, scorer=tuning.scorer, num_beams=tuning.num_beams, **search_options(tuning))
    return _with_tunings(config, *config.tunings, tuning)


def with_other_beams(config: Config, old: ConfigData) -> Config:
    """Add to a tuned config what `old` has for other beam sizes, where that still holds."""
    others = (tuning for tuning in holding_beside(config, old) if tuning.num_beams != config.num_beams)
    return _with_tunings(config, *config.tunings, *others)  # `old` wins over a candidate file's older tunings


def holding_beside(config: ConfigData, old: ConfigData) -> tuple[TuningRecord, ...]:
    """The tunings of `old` that are for the model and the task that `config` was tuned for."""
    if not config.tunings:
        return ()
    return tunings_that_hold(old, config, config.tunings[0])


def _with_tunings(config: Config, *tunings: TuningRecord) -> Config:
    """The last one for each beam size counts."""
    by_beam = {tuning.num_beams: tuning for tuning in tunings}
    return replace(config, tunings=tuple(by_beam[beams] for beams in sorted(by_beam)))
