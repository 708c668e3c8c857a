"""What a config keeps when it is tuned again. All its beams are for one model, prefix and language pair."""

from dataclasses import replace

from .config import LengthConfig, TuningRecord, search_options

_SHARED_BY_ALL_BEAMS = ("prefix", "source_lang", "target_lang")


def untuned(config: LengthConfig) -> LengthConfig:
    """Where a new tuning starts. A `search_ratio` stays if it is the user's own and not an earlier tuning's."""
    return replace(config, scorer=None, search_ratio=0.0 if config.tunings else config.search_ratio, tunings=())


def tunings_that_hold(
    old: LengthConfig, new: LengthConfig, model: str | None, revision: str | None
) -> tuple[TuningRecord, ...]:
    """Those of `old` that are right for this model under `new`'s settings. A revision that is not known may be any."""
    if any(getattr(old, name) != getattr(new, name) for name in _SHARED_BY_ALL_BEAMS):
        return ()
    return tuple(t for t in old.tunings if t.model == model and len({t.revision, revision} - {None}) <= 1)


def with_tuning(config: LengthConfig, tuning: TuningRecord) -> LengthConfig:
    """Make `tuning` the default, and keep those of other beam sizes."""
    config = replace(config, scorer=tuning.scorer, num_beams=tuning.num_beams, **search_options(tuning))
    return _with_tunings(config, *config.tunings, tuning)


def with_other_beams(config: LengthConfig, old: LengthConfig) -> LengthConfig:
    """Add to a tuned config what `old` has for other beam sizes, where that still holds."""
    return _with_tunings(config, *holding_beside(config, old), *config.tunings)


def holding_beside(config: LengthConfig, old: LengthConfig) -> tuple[TuningRecord, ...]:
    """The tunings of `old` that are for the model and the task that `config` was tuned for."""
    if not config.tunings:
        return ()
    return tunings_that_hold(old, config, config.tunings[0].model, config.tunings[0].revision)


def _with_tunings(config: LengthConfig, *tunings: TuningRecord) -> LengthConfig:
    """The last one for each beam size counts."""
    by_beam = {tuning.num_beams: tuning for tuning in tunings}
    return replace(config, tunings=tuple(by_beam[beams] for beams in sorted(by_beam)))
