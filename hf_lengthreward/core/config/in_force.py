"""Which config is in force for a model, and the search that a caller's options make of it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from hf_lengthreward.errors import InputError

from ..internals import COMMIT_HASH
from ..options import OPTIONS, Search, part_for
from ..scorers import WordRewardScorer
from ..wrappers import inner_model
from .data import warn_once
from .length_config import LengthConfig
from .loading import ADAPTER_FIELD, GENERATION_CONFIG_KEY, HubError, in_place
from .sketch import checksums_of, differs, sketch_of

ENABLED = "_hf_lengthreward"  # the attribute of an enabled model that holds its `Enabled`


@dataclass(frozen=True)
class Enabled:
    config: LengthConfig | None = None
    int8: bool = False
    replaced: Any = None  # the instance's own `generate` attribute, if it had one, for `disable` to restore


def enabled_state(model: Any) -> Enabled:
    return vars(inner_model(model)).get(ENABLED, Enabled())


def stored_config(generation_config: Any) -> LengthConfig | None:
    """The config that was saved beside the model, if there is one."""
    stored = getattr(generation_config, GENERATION_CONFIG_KEY, None)
    return None if stored is None else LengthConfig.from_dict(stored)


def carried_config(model: Any) -> LengthConfig | None:
    """The config that was saved with the model's active adapter, or else with the model."""
    host = inner_model(model)
    if adapters := getattr(host, "peft_config", None):
        active = next((layer.active_adapters for layer in host.modules() if hasattr(layer, "base_layer")), adapters)
        for name in active:
            if stored := (getattr(adapters.get(name), ADAPTER_FIELD, None) or {}).get(GENERATION_CONFIG_KEY):
                return LengthConfig.from_dict(stored)  # an adapter does not know its folder
    if (config := stored_config(host.generation_config)) and any(each.data is None for each in config.all_rewards):
        config = _with_rewards_beside(host, config)
        setattr(host.generation_config, GENERATION_CONFIG_KEY, config.to_dict())  # its copies then have them too
    return config


def _with_rewards_beside(model: Any, config: LengthConfig) -> LengthConfig:
    """Transformers has read only the config's JSON."""
    if all(each.data is not None for each in config.all_rewards):
        return config
    find = in_place(model.config.name_or_path, revision=getattr(model.config, COMMIT_HASH, None))
    with suppress(HubError):  # they count as missing, which is an error once they are needed
        return LengthConfig.from_dict(config.to_dict(), find)
    return config


def enabled_config(model: Any) -> LengthConfig | None:
    """The config that `enable` was given, else the one that the model carries, if that is still for its weights."""
    if (config := enabled_state(model).config) is not None:
        return config
    if (config := carried_config(model)) is None or not _is_for_other_weights(config, model):
        return config
    warn_once(
        "this model's weights have changed since its config was tuned, so the tuning is not applied. Tune it again"
        + ". To apply the old tuning anyway, pass the model's folder as the config" * (not config.all_rewards)
    )
    return config.without_tunings()


def config_for(model: Any, config: LengthConfig | str | PathLike[str] | None) -> LengthConfig:
    """What every `config` argument means: a config, a folder or a Hub id; by default the model's own, if it has one."""
    if config is None and enabled_state(model).config is None:
        return enabled_config(model) or LengthConfig()
    config = unchecked_config(model, config)
    config = _with_rewards_beside(inner_model(model), config)
    if _is_for_other_weights(config, model):
        if config.all_rewards:
            raise InputError(
                "this config's learned rewards are for other weights than this model has, and would spoil its "
                "outputs: load the model that it was tuned on, or tune this one"
            )
        warn_once("this config was tuned on other weights than this model has, so it may not suit them: tune it again")
    return config


def unchecked_config(model: Any, config: LengthConfig | str | PathLike[str] | None) -> LengthConfig:
    """`config_for`, whatever weights it was tuned on: for one who is about to tune again."""
    if isinstance(config, str | PathLike):
        return LengthConfig.from_pretrained(config)
    if not isinstance(config, LengthConfig | None):
        raise InputError(f"config must be a LengthConfig, a folder or a Hub id, not {config!r}")
    return config or enabled_state(model).config or carried_config(model) or LengthConfig()


def _is_for_other_weights(config: LengthConfig, model: Any) -> bool:
    """A config's tunings are all for one model."""
    tuned_on = next((tuning.sketch for task in config.tasks for tuning in task.tunings if tuning.sketch), None)
    now = tuned_on and sketch_of(inner_model(model))
    if tuned_on and now and differs(tuned_on, now):
        return True
    loaded = (rewards for rewards in config.all_rewards if rewards.data is not None)
    return not all(rewards.are_for(checksums_of(inner_model(model))) for rewards in loaded)


def lay_over(config: LengthConfig, given: Mapping[str, Any], model_beams: int | None) -> tuple[LengthConfig, Search]:
    """The config and the search that the `given` options make of `config`. generate() and Translator both use this."""
    config = config.with_options(**given)
    unstored = {name: value for name, value in part_for(Search, given).items() if not OPTIONS[name].stored}
    search = config.search(model_beams, scorer=config.scorer, int8_given="int8" in given, **unstored)
    if search.certify and (stop_rules := sorted(name for name in given if OPTIONS[name].stop_rule)):
        raise InputError(f"certify=True decides for itself when to stop: leave out {' and '.join(stop_rules)}")
    return config, search


def with_plain_search(config: LengthConfig) -> LengthConfig:
    """Transformers' own ranking and search, for the same task and beam."""
    return replace(config, **config.plain_search)


def warn_of_no_beam_search() -> None:
    """Warn that the model's saved correction is ignored by a call that samples or has one beam."""
    warn_once(
        "the model's tuned correction is for beam search: it is not applied with sampling or with one beam. "
        "Any learned rewards still are"
    )


def check_reward(config: LengthConfig, generation_config: Any) -> None:
    """Warn of a reward that is likely to shorten the outputs, unless tuning has measured what it does.

    `s / m^α` favours long outputs about as much as a reward of α times the mean cost of a token. In a summary, a token
    costs about 0.5 in log-probability.
    """
    scorer, alpha = config.scorer, generation_config.length_penalty or 0
    if not isinstance(scorer, WordRewardScorer) or any(scorer == tuning.scorer for tuning in config.tunings):
        return
    if alpha > 1 and 0 < (reward := scorer.reward) <= alpha / 2:
        warn_once(
            f"word_reward={reward:g} will probably make the outputs shorter. It replaces this model's "
            f"length_penalty={alpha:g}, which favours long outputs more. To get the length that you want, tune with "
            "a length_ratio"
        )
