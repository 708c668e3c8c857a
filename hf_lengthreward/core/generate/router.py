"""What a call of `generate()` asks for, and who runs it: our engine, or Transformers.

`route` decides from the call's settings, and runs nothing. `confirm` looks again once Transformers has prepared the
tensors. Both return a `Route`, and raise `InputError` for a call that neither side can run as it was meant.
"""

import copy
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from transformers.modeling_outputs import BaseModelOutput

from hf_lengthreward.errors import InputError

from ..config.data import warn_once
from ..config.in_force import (
    check_reward,
    config_for,
    enabled_state,
    lay_over,
    stored_config,
    warn_of_no_beam_search,
    with_plain_search,
)
from ..config.length_config import LengthConfig
from ..declarations import Several, Whole, options_of
from ..engine.settings import (
    NO_LIMIT,
    TRANSFORMERS_DEFAULT,
    WITH_ONE_BEAM,
    model_limit,
    position_limit,
    refuse_unsupported,
    sharding,
    unsupported_options,
)
from ..internals import has_own_loop
from ..models.families import Slowdown
from ..options import Correction, Search, taken_by
from ..scorers import TargetLengthScorer
from ..search.sentences import search_for_length
from .inputs import LoopInputs

KEYWORDS = tuple(taken_by("generate"))  # our options among the keywords of `generate()`
_FILLED_IN = {"num_beam_groups": 1, "diversity_penalty": 0}  # by Transformers, which still knows these two by name
_DEFAULTS = {"length_penalty": 1.0, "early_stopping": False}  # Transformers'
_FOR_ONE_BEAM = {"int8", "compile", "fast", "learned_rewards"}  # these need no beam search


@dataclass(frozen=True)
class Route:
    """Who runs a call, and why."""

    search: Search | None  # what the engine runs; None leaves the call to Transformers
    reason: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # generation settings to lay over the call's
    own_caps: bool = False  # each sentence's length cap follows its source's length
    insists: bool = False  # the call itself names a correction, so going on without it is an error
    cure: str = ""  # how a call that is left to Transformers could run on the engine

    @property
    def slowdown(self) -> Slowdown:
        return Slowdown(f"generate() runs in Transformers, and no faster, because {self.reason}", self.cure)


def _warn_if_slow(chosen: Route, basis: object) -> None:
    if chosen.search is None:
        warn_once(str(chosen.slowdown))


# Hears each decision, with the `GenerateCall` or the `LoopInputs` that it rests on. `explain` sets its own.
listener: ContextVar[Callable[[Route, Any], None]] = ContextVar("listener", default=_warn_if_slow)


@dataclass(frozen=True)
class GenerateCall:
    """The keywords of a call on an enabled model, before Transformers has filled in its defaults."""

    model: Any
    kwargs: dict[str, Any]  # Transformers' own
    options: dict[str, Any]  # ours, from the keywords and the generation configs
    names_options: bool  # whether any of those is the call's own, and not the model's
    config: LengthConfig
    int8: bool = False  # from `enable`

    @classmethod
    def of(cls, model: Any, kwargs: Mapping[str, Any], config: LengthConfig | None = None) -> "GenerateCall":
        """A `config` stands in for the model's."""
        kwargs, passed, state = dict(kwargs), kwargs.get("generation_config"), enabled_state(model)
        if (encoded := kwargs.get("encoder_outputs")) is not None:  # Transformers repeats its rows in place
            kwargs["encoder_outputs"] = BaseModelOutput(*encoded) if isinstance(encoded, tuple) else copy.copy(encoded)
        named = _names_options(kwargs, model.generation_config, passed)
        options = _take_options(kwargs, model.generation_config, passed)
        return cls(
            model,
            kwargs,
            options,
            named,
            config_for(model, config or state.config or stored_config(passed)),
            state.int8,
        )

    def given(self, name: str) -> Any:
        """What the caller set: as a keyword, or in a `generation_config` where that differs from the model's."""
        if self.kwargs.get(name) is not None:
            return self.kwargs[name]
        passed, own = self.kwargs.get("generation_config"), self.model.generation_config
        value = getattr(passed, name, None)
        # Callers often edit a copy of the model's config, so a setting that equals the model's was not chosen.
        # The number of beams in an edited copy is the exception.
        meant = name == "num_beams" and value is not None and passed.to_dict() != own.to_dict()  # type: ignore[union-attr]
        return value if meant or value != getattr(own, name, None) else None

    def setting(self, name: str) -> Any:
        """What will be in force, short of Transformers' own defaults."""
        if name in self.kwargs:
            return self.kwargs[name]
        value = self.given(name)
        return getattr(self.model.generation_config, name, None) if value is None else value

    def with_settings(self, values: Mapping[str, Any]) -> "GenerateCall":
        if (passed := self.kwargs.get("generation_config")) is None or not values:
            return replace(self, kwargs={**self.kwargs, **values})
        passed = copy.deepcopy(passed)  # Transformers warns of keywords beside a generation config
        vars(passed).update(values)
        kept = {name: value for name, value in self.kwargs.items() if name not in values}
        return replace(self, kwargs=kept | {"generation_config": passed})

    @property
    def gives_length(self) -> bool:
        return self.given("max_length") is not None or self.given("max_new_tokens") is not None

    def read_options(self, config: LengthConfig) -> tuple[LengthConfig, Search]:
        """The config and the search that the call's options make of `config`."""
        given = ({"int8": True} if self.int8 else {}) | self.options
        given |= {name: value for name in ("num_beams", "length_penalty") if (value := self.given(name)) is not None}
        model_beams, targets = self.model.generation_config.num_beams, ()
        if np.ndim(lengths := given.get("target_length", 0)):
            given["target_length"] = max(targets := Several(Whole()).check("target_length", np.array(lengths).tolist()))
        laid, search = lay_over(config, given, model_beams)
        if laid.split_sentences:
            warn_once(
                "this config says to split lines into sentences. generate() cannot do that, so it uses the best "
                "setting for whole lines. To split them, use Translator or `hf-lengthreward translate`"
            )
            laid, search = lay_over(config.without_splitting(), given, model_beams)
        if isinstance(search.scorer, TargetLengthScorer):
            search = replace(search_for_length(search, self.model.generation_config), targets=targets)
        if not search.is_drop_in and self.given("early_stopping") not in (None, True):
            raise InputError(
                f"a length correction cannot be combined with early_stopping={self.given('early_stopping')!r}: "
                "use patience or search_ratio to search longer"
            )
        return laid, search

    def unsupported(self) -> list[str]:
        implied = sharding(self.model) if self.kwargs.get("synced_gpus") is None else []
        if hasattr(self.model, "peft_config") and _mixes_adapters(self.model):
            implied.append("adapter_names")
        return unsupported_options(self.setting) + implied


@dataclass(frozen=True)
class PreparedCall(GenerateCall):
    """A call with `custom_generate=beam_search`, whose logits processors Transformers has built already.

    Its settings are merged with the defaults, so a setting counts as the caller's if it differs from them.
    """

    prompt_length: int = 1

    @classmethod
    def of_loop(cls, model: Any, merged: Any, prompt_length: int, model_kwargs: dict[str, Any]) -> "PreparedCall":
        """Removes our options from `model_kwargs`."""
        named = _names_options(model_kwargs, model.generation_config, merged)
        options, config = _take_options(model_kwargs, merged), stored_config(merged) or LengthConfig()
        return cls(model, {"generation_config": merged}, options, named, config, prompt_length=prompt_length)

    def given(self, name: str) -> Any:
        value, own = self.setting(name), getattr(self.model.generation_config, name, None)
        return None if name in _DEFAULTS and value == (_DEFAULTS[name] if own is None else own) else value

    def setting(self, name: str) -> Any:
        return getattr(self.kwargs["generation_config"], name, None)

    @property
    def gives_length(self) -> bool:
        default = self.model.generation_config.max_length or TRANSFORMERS_DEFAULT + self.prompt_length
        return self.setting("max_new_tokens") is not None or self.setting("max_length") != default

    def unsupported(self) -> list[str]:
        return unsupported_options(self.setting) + ["do_sample"] * bool(self.setting("do_sample"))

    def read_options(self, config: LengthConfig) -> tuple[LengthConfig, Search]:
        """Also refuses what only an enabled model can do."""
        alpha = self.setting("length_penalty")
        normalizes = self.options.get("length_normalization") in ("average", "gnmt")
        if normalizes and self.given("length_penalty") is None and alpha != 1:
            raise InputError(
                f"custom_generate=beam_search cannot tell whether length_penalty={alpha} is "
                "yours or the model's: pass it in a beam_scorer, such as GNMTScorer(alpha), or use enable(model)"
            )
        refuse_unsupported(self.unsupported())
        config, search = super().read_options(config)
        if isinstance(search.scorer, TargetLengthScorer):
            raise InputError("a target length needs enable(model)")
        if stored := search.settings(self.model.generation_config):
            raise InputError(f"the model's tuned config sets {', '.join(stored)}, which needs enable(model)")
        return config, search


def route(call: GenerateCall) -> Route:
    """Decide who runs `call`, and warn once if that is Transformers."""
    chosen = _route(call)
    listener.get()(chosen, call)
    return chosen


def confirm(chosen: Route, inputs: LoopInputs) -> Route:
    """Whether a call that was routed to the engine still goes there, now that its tensors are known."""
    chosen = _confirm(chosen, inputs)
    if chosen.search and chosen.search.rewards and not inputs.has_source_tokens():
        warn_once("the config's learned rewards are not applied, because they need the source as input_ids")
    listener.get()(chosen, inputs)
    return chosen


def _to_transformers(search: Search, reason: str, settings: Mapping[str, Any], cure: str = "") -> Route:
    """Transformers runs the call in place of `search`, unless that would lose its rewards."""
    if search.rewards:
        cures = ", or ".join(filter(None, [cure, "pass learned_rewards=False"]))
        raise InputError(f"the config's learned rewards need our search, but {reason}: {cures}")
    return Route(None, reason, settings, cure=cure)


def _route(call: GenerateCall) -> Route:
    tuned, options, own = call.config, call.options, call.model.generation_config
    samples, prepared = call.setting("do_sample"), isinstance(call, PreparedCall)
    streams = call.setting("streamer") is not None and call.setting("num_beams") in (None, 1)
    no_beam_search = samples or streams or call.given("num_beams") == 1
    if (options or tuned.corrects) and no_beam_search:
        if not call.names_options:
            warn_of_no_beam_search()
            plain = LengthConfig(rewards=tuned.without_splitting().rewards)
            plain = plain.with_options(learned_rewards=options.get("learned_rewards"))
            if prepared:
                reason = "custom_generate=beam_search neither samples nor takes one beam"
                return _to_transformers(plain.search(), reason, {}, "use enable(model)")
            return _route(replace(call, options={}, config=plain))
        tuned = with_plain_search(tuned)  # so an error blames the call's keywords, not the saved config
    config, search = call.read_options(tuned)
    check_reward(config, own)

    # Whatever the caller asked for that Transformers would not do. With none of it, either side may run the call.
    asked = ["force_words_ids"] * (call.setting("force_words_ids") is not None)
    asked += ["custom_generate=beam_search"] * prepared
    optional = search.is_drop_in and not options.get("int8") and not asked
    needs_beams = bool(asked) or not replace(search, fast=False).is_drop_in
    asked = [*options, *asked]

    settings = {name: value for name, value in search.settings(own).items() if call.given(name) is None}
    has_target = isinstance(search.scorer, TargetLengthScorer)
    default_beams = None if optional else search.num_beams if tuned.corrects or has_target else own.num_beams
    beams = None if no_beam_search else config.num_beams or default_beams
    one_beam = (beams or call.setting("num_beams")) in (None, 1)
    unsupported = [name for name in call.unsupported() if needs_beams or not (one_beam and name in WITH_ONE_BEAM)]
    if samples and (needs_beams or not (one_beam or search.is_drop_in)):
        unsupported.append("do_sample")
    if optional and unsupported:
        names = " and ".join(f"{name} with several beams" if name in WITH_ONE_BEAM else name for name in unsupported)
        cure = "pass num_beams=1" if set(unsupported) <= set(WITH_ONE_BEAM) else "leave that out if you can"
        return _to_transformers(search, f"our search does not support {names}", settings, cure)
    refuse_unsupported(unsupported, "" if asked else " under the model's tuned config: disable(model) first")

    if beams:
        settings["num_beams"] = beams
    if one_beam:
        if needs_beams:
            named = " and ".join(asked) or "a length correction"
            raise InputError(f"{named} needs beam search: pass num_beams=2 or more")
        if has_own_loop(call.model):
            return _to_transformers(search, f"{type(call.model).__name__} has a generate() of its own", settings)
        if search.int8 and "int8" not in options:  # from `enable`, so only where it applies
            search = replace(search, int8=False, int8_given=False, fast=True)
        return Route(search.with_one_beam(), "the call has one beam", settings)

    own_caps = not (search.is_drop_in or call.gives_length)
    if own_caps and call.setting("max_new_tokens") is None:
        settings["max_length"] = model_limit(call.model)
    if has_target:
        settings |= _room_for_target(call)
    reason = (
        "the call is a plain beam search" if optional else f"{' and '.join(asked) or 'the config'} needs our search"
    )
    return Route(search, reason, settings, own_caps, call.names_options and not options.keys() <= _FOR_ONE_BEAM)


def _room_for_target(call: GenerateCall) -> dict[str, Any]:
    """The model's own lengths give way to a target length. The caller's do not."""
    gives_minimum = call.given("min_length") is not None or call.given("min_new_tokens") is not None
    settings: dict[str, Any] = {} if gives_minimum else {"min_length": 0, "min_new_tokens": None}
    if not call.gives_length:
        settings |= {"max_length": position_limit(call.model) or NO_LIMIT, "max_new_tokens": None}
    return settings


def _confirm(chosen: Route, inputs: LoopInputs) -> Route:
    search, config = chosen.search, inputs.config
    assert search is not None
    if search.num_beams > 1 and config.num_beams == 1:  # Whisper retries a window by sampling
        if not replace(search, fast=False).is_drop_in:
            refuse_unsupported(["do_sample" if config.do_sample else "num_beams=1"] * chosen.insists)
            warn_of_no_beam_search()
        chosen = Route(search := search.with_one_beam(), "the model's own generate() has set one beam")
    if obstacle := inputs.obstacle():
        if inputs.source_ids is not None or (config.num_beams > 1 and (not search.is_drop_in or search.int8)):
            raise InputError(f"hf_lengthreward's beam search cannot run this call: {obstacle}")
        cause, _, cure = obstacle.partition(": ")
        return _to_transformers(search, cause, {}, cure)
    return chosen


def _take_options(kwargs: dict[str, Any], *generation_configs: Any) -> dict[str, Any]:
    """Remove our keywords from `kwargs`, and lay them over those that are attributes of the generation configs.

    Later ones win, and one that names a correction replaces the correction of those before it.
    """
    attributes = ({name: getattr(config, name, None) for name in KEYWORDS} for config in generation_configs)
    layers = [{name: value for name, value in each.items() if value != _FILLED_IN.get(name)} for each in attributes]
    corrections = options_of(Correction).keys()
    merged: dict[str, Any] = {}
    for layer in (*layers, {name: kwargs.pop(name, None) for name in KEYWORDS}):
        given = {name: value for name, value in layer.items() if value is not None}
        replaced = corrections if given.keys() & corrections else ()
        merged = {name: value for name, value in merged.items() if name not in replaced} | given
    return merged


def _names_options(kwargs: Mapping[str, Any], own: Any, passed: Any) -> bool:
    """Whether the call has keywords of ours, or a generation config with others than the model's `own`."""
    return bool(_take_options(dict(kwargs))) or _take_options({}, own, passed) != _take_options({}, own)


def _mixes_adapters(model: Any) -> bool:
    """PEFT hands `adapter_names` to its layers through hooks, which find a row's adapter by its position."""
    hooks = (hook for module in model.modules() for hook in module._forward_pre_hooks.values())
    return any("adapter_names" in getattr(hook, "keywords", ()) for hook in hooks)
