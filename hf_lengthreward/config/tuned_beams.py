"""What a config keeps when it is tuned again. All its beams are for one model, prefix and language pair."""

import os
from dataclasses import replace
from typing import Protocol

from .data import SHARED, Config, ConfigData, TuningRecord, other_tuning, search_options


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
