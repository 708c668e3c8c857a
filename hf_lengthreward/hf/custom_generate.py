"""`beam_search`: our loop for `generate(custom_generate=...)`, with no `enable`."""

import copy
from typing import Any

from torch import Tensor
from transformers import ForcedEOSTokenLogitsProcessor, MaxLengthCriteria

from ..config import LengthConfig
from ..config.in_force import check_reward, stored_config, warn_of_no_beam_search
from ..engine.limits import TRANSFORMERS_DEFAULT, model_limit
from ..engine.settings import Settings
from ..engine.unsupported import refuse_unsupported, unsupported_options
from ..errors import InputError
from ..options import shows_options
from ..wrappers import check_generates
from .keywords import names_options, read_options, take_keywords
from .loop_inputs import LoopInputs
from .output import generate_output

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
