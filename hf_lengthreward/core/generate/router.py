"""`beam_search`: our loop for `generate(custom_generate=...)`, with no `enable`."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import transformers as tf
from torch import Tensor
from transformers import ForcedEOSTokenLogitsProcessor, MaxLengthCriteria

from hf_lengthreward.errors import InputError

from ..config.data import warn_once
from ..config.in_force import check_reward, lay_over, stored_config, warn_of_no_beam_search
from ..config.length_config import LengthConfig
from ..declarations import options_of
from ..engine.settings import (
    TRANSFORMERS_DEFAULT,
    Settings,
    model_limit,
    refuse_unsupported,
    sharding,
    unsupported_options,
)
from ..options import Correction, Search, shows_options, taken_by
from ..wrappers import check_generates
from .inputs import LoopInputs, generate_without_encoding
from .output import generate_output

# Our options among the keywords of `generate()`.

KEYWORDS = tuple(taken_by("generate"))
_FILLED_IN = {"num_beam_groups": 1, "diversity_penalty": 0}  # by Transformers, which still knows these two by name


def take_keywords(kwargs: dict[str, Any], *generation_configs: Any) -> dict[str, Any]:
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


def names_options(kwargs: Mapping[str, Any], own: Any, passed: Any) -> bool:
    """Whether the call itself has keywords of ours, or a generation config with others than the model's `own`."""
    in_call = take_keywords(dict(kwargs))
    return bool(in_call) or take_keywords({}, own, passed) != take_keywords({}, own)


def read_options(
    config: LengthConfig, ours: Mapping[str, Any], given: Callable[[str], Any], model_beams: int | None
) -> tuple[LengthConfig, Search]:
    """Lay a call over `config`: `ours` has its keywords, and `given(name)` what it sets of Transformers' own."""
    settings = {name: value for name in ("num_beams", "length_penalty") if (value := given(name)) is not None}
    if lay_over(config, {**ours, **settings}, model_beams)[0].split_sentences:
        warn_once(
            "this config says to split lines into sentences. generate() cannot do that, so it uses the best setting "
            "for whole lines. To split them, use Translator or `hf-lengthreward translate`"
        )
        config = config.without_splitting()
    config, search = lay_over(config, {**ours, **settings}, model_beams)
    if not search.is_drop_in and given("early_stopping") not in (None, True):
        raise InputError(
            f"a length correction cannot be combined with early_stopping={given('early_stopping')!r}: "
            "use patience or search_ratio to search longer"
        )
    return config, search


_DEFAULTS = {"length_penalty": 1.0, "early_stopping": False}
_LIMITED = (ForcedEOSTokenLogitsProcessor, MaxLengthCriteria)


@shows_options("generate")  # Transformers hands over just the keywords that the signature names
def beam_search(
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    *,
    inputs_tensor: Tensor | None = None,
    source_ids: Any = None,
    **model_kwargs: Any,
) -> Any:
    """Pass this as `generate(custom_generate=beam_search, num_beams=..., word_reward=...)`; do not call it.

    Transformers has filled in its defaults by now, so a setting counts as the caller's if it differs from them.
    """
    check_generates(model)

    def given(name: str) -> Any:
        value, own = getattr(generation_config, name), getattr(model.generation_config, name)
        return None if name in _DEFAULTS and value == (_DEFAULTS[name] if own is None else own) else value

    named = names_options(model_kwargs, model.generation_config, generation_config)
    ours = take_keywords(model_kwargs, generation_config)
    config = stored_config(generation_config) or LengthConfig()
    settings = Settings(generation_config, logits_processor, stopping_criteria)
    if not named and (ours or config.corrects) and (generation_config.do_sample or generation_config.num_beams == 1):
        warn_of_no_beam_search()
        return LoopInputs(model, inputs_tensor, input_ids, settings, model_kwargs).run_on_transformers()
    normalizes = ours.get("length_normalization") in ("average", "gnmt")
    if normalizes and given("length_penalty") is None and generation_config.length_penalty != 1:
        raise InputError(
            f"custom_generate=beam_search cannot tell whether length_penalty={generation_config.length_penalty} is "
            "yours or the model's: pass it in a beam_scorer, such as GNMTScorer(alpha), or use enable(model)"
        )
    refuse_unsupported(unsupported_options(lambda name: getattr(generation_config, name, None)))
    config, search = read_options(config, ours, given, None)
    if stored := search.settings(model.generation_config):  # the processors are built by now
        raise InputError(f"the model's tuned config sets {', '.join(stored)}, which needs enable(model)")
    if generation_config.num_beams == 1:
        raise InputError("custom_generate=beam_search needs beam search: pass num_beams=2 or more")

    check_reward(config, model.generation_config)
    own_caps = not (search.is_drop_in or _gives_length(model, generation_config, input_ids.shape[1]))
    if own_caps:
        settings = _with_max_length(settings, model_limit(model))
    return generate_output(
        LoopInputs(model, inputs_tensor, input_ids, settings, model_kwargs, source_ids=source_ids),
        search,
        own_caps=own_caps,
    )


def _with_max_length(settings: Settings, limit: int) -> Settings:
    """As `generate()` would have prepared them for this `max_length`. The caller's objects are not changed."""

    def moved(part: Any) -> Any:
        if not (part is settings.config or type(part) in _LIMITED) or part.max_length != settings.config.max_length:
            return part
        part = copy.copy(part)
        part.max_length = limit
        return part

    return Settings(moved(settings.config), [*map(moved, settings.processors)], [*map(moved, settings.criteria)])


def _gives_length(model: Any, settings: Any, prompt: int) -> bool:
    default = model.generation_config.max_length or TRANSFORMERS_DEFAULT + prompt
    return settings.max_new_tokens is not None or settings.max_length != default


# The arguments of a call of `generate()`, before Transformers has filled in its defaults.


@dataclass(frozen=True)
class GenerateArguments:
    model: Any
    args: tuple[Any, ...]  # at most the inputs
    kwargs: dict[str, Any]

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

    def with_settings(self, **values: Any) -> "GenerateArguments":
        if (passed := self.kwargs.get("generation_config")) is None:
            return GenerateArguments(self.model, self.args, self.kwargs | values)
        passed = copy.deepcopy(passed)  # Transformers warns of keywords beside a generation config
        vars(passed).update(values)
        kept = {name: value for name, value in self.kwargs.items() if name not in values}
        return GenerateArguments(self.model, self.args, kept | {"generation_config": passed})

    @property
    def gives_length(self) -> bool:
        return self.given("max_length") is not None or self.given("max_new_tokens") is not None

    def unsupported(self) -> list[str]:
        implied = sharding(self.model) if self.kwargs.get("synced_gpus") is None else []
        if hasattr(self.model, "peft_config") and _mixes_adapters(self.model):
            implied.append("adapter_names")
        return unsupported_options(self.setting) + implied

    def run_on_transformers(self) -> Any:
        kwargs = {name: value for name, value in self.kwargs.items() if name != "source_ids"}
        return type(self.model).generate(self.model, *self.args, **kwargs)

    def run_on(self, loop: Callable[[LoopInputs], Any], *, own_caps: bool, int8: bool | None) -> Any:
        call, more = self, {}
        if own_caps and self.setting("max_new_tokens") is None:
            call = call.with_settings(max_length=model_limit(self.model))
        if self.setting("stop_strings") is not None and self.kwargs.get("tokenizer") is not None:
            # Transformers does not pass the tokenizer on when the loop is not its own.
            criterion = tf.StopStringCriteria(self.kwargs["tokenizer"], self.setting("stop_strings"))
            criteria = tf.StoppingCriteriaList([*(self.kwargs.get("stopping_criteria") or ()), criterion])
            more = {"stopping_criteria": criteria, "stop_strings": None}
        return generate_without_encoding(self.model, call.args, call.kwargs | more, loop, int8)


def _mixes_adapters(model: Any) -> bool:
    """PEFT hands `adapter_names` to its layers through hooks, which find a row's adapter by its position."""
    hooks = (hook for module in model.modules() for hook in module._forward_pre_hooks.values())
    return any("adapter_names" in getattr(hook, "keywords", ()) for hook in hooks)
