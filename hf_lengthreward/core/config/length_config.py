"""`LengthConfig`: a correction, its search and how they were tuned, for one task or several."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from typing import Any

from hf_lengthreward.errors import InputError, whole_number

from ..declarations import check_options, options_of
from ..options import DEFAULT_BEAMS, MAX_BEAMS, OPTIONS, Correction, Search, Task, part_for, stored_values
from ..rewards import Find, LearnedRewards
from ..scorers import BeamScorer, GNMTScorer, LengthNormalizationScorer, scorer_to_dict
from .data import (
    REWARDS,
    SCORER,
    SHARED,
    SIDES,
    StoredSearch,
    StoredTask,
    TaskCue,
    TuningRecord,
    is_same_task,
    nearest_tuning,
    other_tuning,
    search_options,
    stored_fields,
    task_name,
    warn_once,
)
from .loading import load_config
from .saving import push_config, save_config

FORMAT_VERSION = 3  # earlier versions have fewer keys; a missing key means its default


@dataclass(frozen=True)
class LengthConfig(StoredSearch, StoredTask):
    """A correction and its search. With the defaults it describes Transformers' own beam search.

    Its fields are for one task. The tunings for other prefixes or languages are whole configs, in `others`.
    """

    scorer: BeamScorer | None = None  # None: the model's own length_penalty
    num_beams: int | None = None  # type: ignore[assignment]  # None: the model's if over 1, else 4
    _: KW_ONLY
    rewards: LearnedRewards | None = None  # for each word; they apply with any search
    tunings: tuple[TuningRecord, ...] = ()  # at most one for each beam size
    cue: TaskCue | None = None  # tuning records it
    others: tuple["LengthConfig", ...] = ()

    def __post_init__(self) -> None:
        SCORER.check("scorer", self.scorer)
        REWARDS.check("rewards", self.rewards)
        check_options(self)
        if self.num_beams is not None:
            object.__setattr__(self, "num_beams", self.search().num_beams)
        object.__setattr__(self, "tunings", tuple(self.tunings))
        if not all(isinstance(tuning, TuningRecord) for tuning in self.tunings):
            raise InputError("tunings come from tune() or from a stored config: use LengthConfig.from_dict for a dict")
        if len({tuning.num_beams for tuning in self.tunings}) < len(self.tunings):
            raise InputError("a config holds at most one tuning for each beam size")
        object.__setattr__(self, "others", tuple(self.others))
        if not all(isinstance(other, LengthConfig) and other.tunings and not other.others for other in self.others):
            raise InputError("each of a config's others must be a tuned config with no others of its own")
        if self.corrects and self.num_beams == 1 and (self.scorer or self.search().own_rules != ["fast"]):
            raise InputError("a length correction does nothing with num_beams=1: use 2 or more beams")

    @property
    def corrects(self) -> bool:
        """Whether this differs from Transformers' own beam search."""
        return bool(self.search().own_rules) or self.scorer is not None

    @property
    def plain_search(self) -> dict[str, Any]:
        """The fields that would make this Transformers' own ranking and search."""
        return {"scorer": None} | {name: OPTIONS[name].default for name in self.search().own_rules}

    @property
    def word_reward(self) -> float | None:
        """γ, if the scorer has one."""
        return getattr(self.scorer, "reward", None)

    @property  # type: ignore[misc]
    def learned_rewards(self) -> bool:
        return self.rewards is not None

    @property
    def all_rewards(self) -> list[LearnedRewards]:
        """Those of every task and beam."""
        tunings = [tuning for task in (self, *self.others) for tuning in task.tunings]
        owners = [self, *self.others, *tunings, *(tuning.unsplit for tuning in tunings)]
        return list(dict.fromkeys(owner.rewards for owner in owners if owner and owner.rewards))

    @property
    def tasks(self) -> tuple["LengthConfig", ...]:
        """A config for each task that was tuned, this one's first."""
        own = replace(self, others=()) if self.others else self
        return (own, *self.others) if self.tunings else self.others

    def bare(self) -> "LengthConfig":
        """The settings alone, with no record of any tuning."""
        return replace(self, tunings=(), cue=None, others=())

    def without_tunings(self) -> "LengthConfig":
        """The task and the beam, without whatever a tuning chose. What the user set by hand stays."""
        own = nearest_tuning(self.tunings, self.search().num_beams)
        undone = own.undone if own else {}
        return replace(self.bare(), **{n: value for n, value in undone.items() if getattr(self, n) == getattr(own, n)})

    def for_task(
        self, given: Mapping[str, Any], known_as: Mapping[str, Any] | None = None, *, quiet: bool = False
    ) -> "LengthConfig":
        """This config for a call with the `given` prefix, prompt or languages: with their tunings, or with none.

        `known_as` has the call's languages as the model spells them, or None for those that do not reach the model.
        """
        inherited: dict[str, Any] = stored_values(self, Task) | dict.fromkeys(SIDES if "prefix" in given else ())
        wanted, tasks = Task(**inherited | dict(given) | dict(known_as or {})), self.tasks
        own = next((task for task in tasks if is_same_task(task, wanted)), None)
        if own is None and not quiet and any(task.corrects or task.rewards for task in tasks):
            tuned_for = "; ".join(map(task_name, tasks))
            warn_once(f"this config has no tuning for {task_name(wanted)}, so none is applied. It has: {tuned_for}")
        others = tuple(task for task in tasks if task is not own)
        return replace(own or self.without_tunings(), others=others, **given)

    def search(self, model_beams: int | None = None, **more: Any) -> Search:
        """The stored options and `more` fields, for a model whose generation config asks for `model_beams`."""
        fallback = model_beams if model_beams and model_beams > 1 else DEFAULT_BEAMS
        num_beams = fallback if self.num_beams is None else self.num_beams
        return Search(**{**stored_values(self), "num_beams": num_beams, "rewards": self.rewards, **more})

    def with_options(self, **options: Any) -> "LengthConfig":
        """Lay a caller's stored options and corrections over this config; None means "not given".

        A `length_penalty` replaces the config's scorer. If the config has no scorer, the caller must apply it.
        """
        task = {name: options[name] for name in SHARED if options.get(name) is not None}
        if any(value != getattr(self, name) for name, value in task.items()):
            return self.for_task(task).with_options(**options)
        if options.get("split_sentences") is False and any(tuning.split_sentences for tuning in self.tunings):
            return self.without_splitting().with_options(**options)
        correction = Correction(**part_for(Correction, options))
        scorer, length_penalty, num_beams = correction.scorer(), correction.length_penalty, options.get("num_beams")
        changes = {name: value for name, value in part_for(self, options).items() if value is not None}
        if changes.get("beam_style") == "competing":
            changes = {"patience": 1.0, "search_ratio": 0.0} | changes
        if num_beams is not None:
            changes["num_beams"] = whole_number("num_beams", num_beams, 1, MAX_BEAMS)
            if num_beams == 1 and self.rewards and replace(self, fast=False).corrects:
                warn_once("with one beam, the config's learned rewards are applied, but its length correction is not")
                changes = self.plain_search | {"fast": self.fast} | changes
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
        if options.get("learned_rewards") is not None and not options["learned_rewards"]:
            changes["rewards"] = None
        return replace(self, **changes)

    def without_splitting(self) -> "LengthConfig":
        """This config for lines that are decoded whole. Each tuning that splits is replaced by its `unsplit` one."""
        config = replace(self, split_sentences=False, tunings=tuple(t.without_splitting() for t in self.tunings))
        own = nearest_tuning(self.tunings, self.search().num_beams)
        if own is None or not own.split_sentences:
            return config
        whole = own.without_splitting()
        names = [name for name in ("scorer", *search_options(own)) if getattr(self, name) == getattr(own, name)]
        return replace(config, **{name: getattr(whole, name) for name in names})  # keep the user's own changes

    def check_model(self, name_or_path: str | None) -> None:
        """Warn once if this config was tuned on a model of another name. A tuning with a sketch needs no name."""
        tuned_on = sorted({tuning.model for tuning in self.tunings if tuning.model and not tuning.sketch})
        if name_or_path and tuned_on and _last_part(name_or_path) not in map(_last_part, tuned_on):
            warn_once(f"this config was tuned on {', '.join(tuned_on)}, not on {name_or_path}")

    def to_dict(self) -> dict[str, Any]:
        """The stored form, ready for JSON."""
        return {
            "format_version": FORMAT_VERSION,
            "scorer": scorer_to_dict(self.scorer),
            "num_beams": self.num_beams,
            **{name: getattr(self, name) for name in options_of(self)},
            "rewards": self.rewards and self.rewards.stored(),
            "tunings": [tuning.to_dict() for tuning in self.tunings],
            "cue": None if self.cue is None else self.cue.to_dict(),
            "others": [other.to_dict() for other in self.others],
        }

    @classmethod
    def from_dict(cls, stored: Any, find: Find | None = None) -> "LengthConfig":
        """Undo `to_dict`, refusing whatever is damaged or comes from a newer version. `find` gives its files."""
        if not isinstance(stored, Mapping) or "format_version" not in stored:
            raise InputError("not a hf_lengthreward config: it has no format_version")
        values = dict(stored)
        version = whole_number("format_version", values.pop("format_version"), 1)
        if version > FORMAT_VERSION:
            raise InputError(
                f"this config has format version {version}, and this hf_lengthreward reads up to {FORMAT_VERSION}: "
                "upgrade hf_lengthreward"
            )
        for name, read in (("tunings", TuningRecord.from_dict), ("others", cls.from_dict)):
            if not isinstance(values.setdefault(name, []), list | tuple):
                raise InputError(f"{name} must be a list")
            values[name] = tuple(read(each, find) for each in values[name])
        if values.get("cue") is not None:
            values["cue"] = TaskCue.from_dict(values["cue"])
        config = cls(**stored_fields(cls, values, find))
        return config if version >= 3 else _with_splitting_left_open(config)

    def save_pretrained(self, save_directory: str | PathLike[str], **kwargs: Any) -> None:
        """Write this config to a folder: one of its own, or a model's."""
        save_config(self, save_directory, **kwargs)

    @classmethod
    def from_pretrained(cls, name_or_path: str | PathLike[str], **kwargs: Any) -> "LengthConfig":
        """Read a config from a folder, a file or a Hub repo. This runs no code from there."""
        return load_config(cls, name_or_path, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        """Upload this config to a Hub repo, and return the commit."""
        return push_config(self, repo_id, **kwargs)


def _with_splitting_left_open(config: LengthConfig) -> LengthConfig:
    """Versions 1 and 2 wrote `split_sentences: false` also where nobody had chosen it, so only `true` counts."""
    tunings = tuple(replace(each, split_sentences=each.split_sentences or None) for each in config.tunings)
    return replace(config, split_sentences=config.split_sentences or None, tunings=tunings)


def _last_part(name_or_path: str) -> str:
    return name_or_path.replace("\\", "/").rstrip("/").rpartition("/")[2]
