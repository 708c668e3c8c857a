"""The parts of a config: the record of one tuning, and the tokens that show which task a call is for.

A *task* is a prefix or prompt with a pair of languages. Each task has its own tunings, one for each beam size.
"""

import math
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Protocol

from hf_lengthreward.errors import InputError, finite_number, whole_number

from ..declarations import TEXT, Instance, Real, Several, Whole, check_options, options_of, stored_part
from ..options import MAX_BEAMS, OPTIONS, Search, Task, changed, stored_values
from ..rewards import Find, LearnedRewards
from ..scorers import BeamScorer, scorer_from_dict, scorer_to_dict
from .sketch import differs

if TYPE_CHECKING:
    from .length_config import LengthConfig

SCORER = Instance(BeamScorer | None, "a BeamScorer or None")
REWARDS = Instance(LearnedRewards | None, "what tune() has learned, or None")
# The options that are the same for all of a task's beams.
SHARED = tuple(name for name, each in options_of(Task).items() if each.stored and not each.per_beam)
SIDES = ("source_lang", "target_lang")
LANGUAGE_TAG = re.compile(r"\A\s*(?:>>[^<>\s]+<<|<2[^<>\s]+>)")  # opus-mt's and MADLAD-400's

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
    rewards: LearnedRewards | None = None
    method: str = ""
    model: str | None = None
    revision: str | None = None
    data_fingerprint: str = ""
    sentences: int = 0
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # system → metric → value
    signature: str = ""  # sacreBLEU's
    weights: str | None = None  # "dtype:checksum"
    sketch: tuple[float, ...] | None = None  # of the weights; unlike the checksum, it survives merging and rounding
    tuned_scorer: BeamScorer | None = None  # what the tuner found for whole lines, whether or not it is `scorer`
    verdict: str = ""  # why these settings are recommended, or why they are not
    unsplit: "TuningRecord | None" = None  # if `split_sentences` is on: the best settings that were found without it

    def __post_init__(self) -> None:
        check_options(self)
        Search(**stored_values(self))
        whole_number("sentences", self.sentences, 0)
        SCORER.check("scorer", self.scorer)
        SCORER.check("tuned_scorer", self.tuned_scorer)
        REWARDS.check("rewards", self.rewards)
        if self.sketch is not None:
            object.__setattr__(self, "sketch", Several(Real()).check("sketch", self.sketch))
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
        """The tuning for whole lines, else the plain search: a γ that suits sentences may not suit them."""
        if not self.split_sentences:
            return self
        plain: dict[str, Any] = self.undone | {"rewards": self.rewards, "split_sentences": False}
        return self.unsplit or replace(self, scores={}, verdict="", **plain)

    @property
    def undone(self) -> dict[str, Any]:
        """The default of each field that this tuning may have chosen."""
        chosen = (name for name in options_of(self) if not OPTIONS[name].setting)
        return {"scorer": None, "rewards": None} | {name: OPTIONS[name].default for name in chosen}

    def to_dict(self) -> dict[str, Any]:
        return {"num_beams": self.num_beams, "scorer": None, **vars(self)} | {
            "scorer": scorer_to_dict(self.scorer),
            "rewards": self.rewards and self.rewards.stored(),
            "scores": {system: dict(row) for system, row in self.scores.items()},
            "sketch": self.sketch and list(self.sketch),
            "tuned_scorer": scorer_to_dict(self.tuned_scorer),
            "unsplit": self.unsplit and self.unsplit.to_dict(),
        }

    @classmethod
    def from_dict(cls, stored: Any, find: Find | None = None) -> "TuningRecord":
        if not isinstance(stored, Mapping) or "num_beams" not in stored:
            raise InputError("each tuning must be an object with num_beams")
        values = stored_fields(cls, stored, find)
        values["tuned_scorer"] = scorer_from_dict(stored.get("tuned_scorer"))
        if values.get("unsplit") is not None:
            values["unsplit"] = cls.from_dict(values["unsplit"], find)
        return cls(**values)


@dataclass(frozen=True)
class TaskCue:
    """The tokens that a task's prefix, prompt and languages become. `generate()` sees nothing else of the task."""

    start: tuple[int, ...] = ()  # of each source
    end: tuple[int, ...] = ()
    target: tuple[int, ...] = ()  # the target language's token, which begins each output

    def __post_init__(self) -> None:
        for name, tokens in vars(self).items():
            checked = () if tokens in ((), []) else Several(Whole(0)).check(f"the cue's {name}", tokens)
            object.__setattr__(self, name, checked)

    def __len__(self) -> int:
        return len(self.start) + len(self.end) + len(self.target)

    def fits(self, source: tuple[int, ...], opening: Sequence[int]) -> bool:
        """`opening` has the tokens that the call puts before the output."""
        ends = source[: len(self.start)], source[len(source) - len(self.end) :]
        return ends == (self.start, self.end) and all(token in opening for token in self.target)

    def to_dict(self) -> dict[str, list[int]]:
        return {name: list(tokens) for name, tokens in vars(self).items()}

    @classmethod
    def from_dict(cls, stored: Any) -> "TaskCue":
        if not isinstance(stored, Mapping) or not stored.keys() <= vars(cls()).keys():
            raise InputError("a cue must be an object with start, end and target")
        return cls(**stored)


def stored_fields(kind: Any, stored: Mapping[str, Any], find: Find | None) -> dict[str, Any]:
    if unknown := sorted(set(stored) - {known.name for known in fields(kind)}):
        raise InputError(f"unknown keys in the config: {', '.join(unknown)}")
    rewards = LearnedRewards.from_stored(stored.get("rewards"), find)
    return {**stored, "scorer": scorer_from_dict(stored.get("scorer")), "rewards": rewards}


def search_options(owner: "LengthConfig | TuningRecord") -> dict[str, Any]:
    """What each tuned beam has of its own, beside its scorer: some options, and the learned rewards."""
    return {name: getattr(owner, name) for name in (*options_of(TuningRecord), "rewards") if name != "num_beams"}


def changed_options(owner: "LengthConfig | TuningRecord", *left_out: str) -> str:
    """The `search_options` that differ from their defaults, as Python keywords."""
    shown = search_options(owner).keys() - left_out
    return ", ".join(f"{name}={value!r}" for name, value in changed(owner).items() if name in shown)


def other_tuning(config: "LengthConfig", num_beams: int | None) -> TuningRecord | None:
    """The tuning nearest to `num_beams`, unless the config's own settings are for that beam."""
    if not config.tunings or num_beams is None or num_beams in (1, config.num_beams):
        return None
    return nearest_tuning(config.tunings, whole_number("num_beams", num_beams, 1, MAX_BEAMS))


def nearest_tuning(tunings: tuple[TuningRecord, ...], num_beams: int) -> TuningRecord | None:
    return min(tunings, key=lambda tuning: abs(math.log(tuning.num_beams / num_beams)), default=None)


def is_same_task(a: Any, b: Any) -> bool:
    """Of two configs or `Task`s. A language that either leaves open does not tell them apart."""
    known = [side for side in SIDES if getattr(a, side) and getattr(b, side)]
    # A language's tag may be written in the prefix, or follow from the target language.
    prefixes = {(LANGUAGE_TAG.sub("", t.prefix) if "target_lang" in known else t.prefix).strip() for t in (a, b)}
    return len(prefixes) == 1 and all(getattr(a, n) == getattr(b, n) for n in ("prompt_template", "chat", *known))


def task_name(task: Any) -> str:
    """For messages."""
    parts = [f"{name}={value!r}" for name in ("prefix", "prompt_template", *SIDES) if (value := getattr(task, name))]
    return ", ".join(parts) or "no prefix"


_warned: set[str] = set()


def warn_once(message: str) -> None:
    # Python's own filter "once" is reset whenever a library changes the warning filters.
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, stacklevel=3)


# What a config keeps when it is tuned again.


class TunedModel(Protocol):
    @property
    def model(self) -> str | None: ...
    @property
    def revision(self) -> str | None: ...
    @property
    def weights(self) -> str | None: ...
    @property
    def sketch(self) -> tuple[float, ...] | None: ...


def untuned(config: "LengthConfig", num_beams: int | None = None) -> "LengthConfig":
    """The config that a new tuning at this beam starts from: `config` without its scorer, rewards and tunings.

    `search_ratio` and `split_sentences` are reset if an earlier tuning may have chosen them.
    """
    config = config.without_splitting() if any(tuning.unsplit for tuning in config.tunings) else config
    search = search_options(other_tuning(config, num_beams) or config)
    if config.tunings:
        search |= {"search_ratio": 0.0, "split_sentences": search["split_sentences"] or None}
    search |= {"scorer": None, "rewards": None}
    return replace(config.bare(), **search)


def _same_model(a: TunedModel, b: TunedModel) -> bool:
    """The weights decide, if they can be compared. Otherwise the names do, and any revisions that are known."""
    if a.weights and b.weights and a.weights.partition(":")[0] == b.weights.partition(":")[0]:
        same_sketch = a.sketch and b.sketch and not differs(a.sketch, b.sketch)  # as an adapter has, once it is merged
        return a.weights == b.weights or bool(same_sketch)
    same_name = os.path.normpath(a.model or "") == os.path.normpath(b.model or "")
    return same_name and len({a.revision, b.revision} - {None}) <= 1


def _rewards_hold(task: "LengthConfig", model: TunedModel) -> bool:
    """A length correction survives a slight change of the weights. Rewards do not, and would spoil the whole config."""

    def is_exact(tuning: TuningRecord) -> bool:
        dtypes = {(each.weights or "").partition(":")[0] for each in (tuning, model)}
        is_cast = len(dtypes) > 1 and tuning.sketch and model.sketch and not differs(tuning.sketch, model.sketch)
        return tuning.weights == model.weights or bool(is_cast)

    rewards = task.all_rewards
    return not rewards or (all(each.data for each in rewards) and all(map(is_exact, task.tunings)))


def with_tuning(config: "LengthConfig", tuning: TuningRecord) -> "LengthConfig":
    """Make `tuning` the default, and keep those of other beam sizes."""
    config = replace(config, scorer=tuning.scorer, num_beams=tuning.num_beams, **search_options(tuning))
    return _with_tunings(config, *config.tunings, tuning)


def with_earlier(config: "LengthConfig", old: "LengthConfig", model: TunedModel | None = None) -> "LengthConfig":
    """Add the tunings of `old` for other beam sizes and other tasks, where they hold for `model`.

    That is by default the model that `config` was tuned on. `old` wins over a candidate file's older tunings.
    """
    model, others = model or config.tunings[0], list(config.others)
    newest = [tuning for tuning in config.tunings if tuning.num_beams == config.num_beams]
    for task in old.tasks:
        holding = tuple(tuning for tuning in task.tunings if _same_model(tuning, model))
        if not holding or not _rewards_hold(task, model):
            continue
        if is_same_task(task, config):
            config = _with_tunings(config, *config.tunings, *holding, *newest)
        else:
            others = [*(other for other in others if not is_same_task(other, task)), replace(task, tunings=holding)]
    return replace(config, others=tuple(others))


def _with_tunings(config: "LengthConfig", *tunings: TuningRecord) -> "LengthConfig":
    """The last one for each beam size counts."""
    by_beam = {tuning.num_beams: tuning for tuning in tunings}
    return replace(config, tunings=tuple(by_beam[beams] for beams in sorted(by_beam)))
