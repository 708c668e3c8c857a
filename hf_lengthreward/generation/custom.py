"""`beam_search`: our loop for `generate(custom_generate=...)`, with no `enable`."""

import copy
from dataclasses import replace
from typing import Any

from torch import Tensor
from transformers import ForcedEOSTokenLogitsProcessor, MaxLengthCriteria

from ..config import LengthConfig
from ..errors import InputError
from ..scorers import BeamScorer
from .call import check_is_seq2seq
from .caps import TRANSFORMERS_DEFAULT, model_limit
from .output import generate_output
from .plan import make_plan, merge_options, options_in, refuse_unsupported, stored_config, unsupported_options
from .prepared import Prepared

_DEFAULTS = {"length_penalty": 1.0, "early_stopping": False}
_LIMITED = (ForcedEOSTokenLogitsProcessor, MaxLengthCriteria)


def beam_search(
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    *,
    word_reward: float | None = None,
    length_normalization: str | None = None,
    beam_scorer: BeamScorer | None = None,
    beam_style: str | None = None,
    patience: float | None = None,
    search_ratio: float | None = None,
    copy_guard: bool | None = None,
    int8: bool | None = None,
    certify: bool | None = None,
    max_beams: int | None = None,
    inputs_tensor: Tensor | None = None,
    **model_kwargs: Any,
) -> Any:
    """Pass this as `generate(custom_generate=beam_search, num_beams=..., word_reward=...)`; do not call it.

    Transformers has filled in its defaults by now, so a setting counts as the caller's if it differs from them.
    """
    check_is_seq2seq(model)
    options = {
        "word_reward": word_reward,
        "length_normalization": length_normalization,
        "beam_scorer": beam_scorer,
        "beam_style": beam_style,
        "patience": patience,
        "search_ratio": search_ratio,
        "copy_guard": copy_guard,
        "int8": int8,
        "certify": certify,
        "max_beams": max_beams,
    }

    def given(name: str) -> Any:
        value, own = getattr(generation_config, name), getattr(model.generation_config, name)
        return None if name in _DEFAULTS and value == (_DEFAULTS[name] if own is None else own) else value

    ours = {name: value for name, value in options.items() if value is not None}
    ours = merge_options(options_in(generation_config), ours)
    normalizes = ours.get("length_normalization") in ("average", "gnmt")
    if normalizes and given("length_penalty") is None and generation_config.length_penalty != 1:
        raise InputError(
            f"custom_generate=beam_search cannot tell whether length_penalty={generation_config.length_penalty} is "
            "yours or the model's: give α with beam_scorer=, or use enable(model)"
        )
    config = stored_config(generation_config) or LengthConfig()
    refuse_unsupported(unsupported_options(lambda name: getattr(generation_config, name, None)))
    plan = make_plan(config, ours, given)
    if generation_config.num_beams == 1:
        raise InputError("custom_generate=beam_search needs beam search: pass num_beams=2 or more")

    call = Prepared(
        model, inputs_tensor, input_ids, logits_processor, stopping_criteria, generation_config, model_kwargs
    )
    if plan.is_drop_in or _gives_length(model, generation_config, input_ids.shape[1]):
        return generate_output(plan, call)
    return generate_output(replace(plan, own_caps=True), _with_max_length(call, model_limit(model)))


def _with_max_length(call: Prepared, limit: int) -> Prepared:
    """`call` as `generate()` would have prepared it for this `max_length`. The caller's objects are not changed."""

    def moved(part: Any) -> Any:
        if not (part is call.settings or type(part) in _LIMITED) or part.max_length != call.settings.max_length:
            return part
        part = copy.copy(part)
        part.max_length = limit
        return part

    processors, criteria = ([*map(moved, parts)] for parts in (call.processors, call.criteria))
    return replace(call, processors=processors, criteria=criteria, settings=moved(call.settings))


def _gives_length(model: Any, settings: Any, prompt: int) -> bool:
    default = model.generation_config.max_length or TRANSFORMERS_DEFAULT + prompt
    return settings.max_new_tokens is not None or settings.max_length != default
