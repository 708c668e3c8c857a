"""`enable` and `disable`: our beam search behind one model's `generate()`."""

import inspect
import warnings
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, TypeVar

from hf_lengthreward.errors import InputError

from ..config.in_force import (
    ENABLED,
    Enabled,
    check_reward,
    config_for,
    enabled_state,
    stored_config,
    warn_of_no_beam_search,
    with_plain_search,
)
from ..config.length_config import LengthConfig
from ..decoders.compiled import forget_graphs
from ..engine.settings import refuse_unsupported
from ..kernels.linear import forget_prepared_weights
from ..options import Search
from ..wrappers import check_generates, inner_model
from .inputs import LoopInputs
from .output import generate_output
from .router import GenerateArguments, beam_search, names_options, read_options, take_keywords

Model = TypeVar("Model")
_FOR_SPEED = {"int8", "compile", "fast"}  # these only save time, so Whisper may retry by sampling without them


def enable(model: Model, config: LengthConfig | str | PathLike[str] | None = None, *, int8: bool = False) -> Model:
    """Run this model's beam search on our loop, and let its `generate()` take length corrections.

    `config` is a `LengthConfig`, a folder or a Hub id; by default, the one saved beside the model, if any. What a
    call passes wins over it. `int8` trades exactness for speed on a CPU. Returns `model`.
    """
    host = inner_model(model)
    check_generates(host)
    if config is None:
        stored_config(host.generation_config)  # a damaged one is reported now, not at the first call
    else:
        config = config_for(host, config)
        config.check_model(host.config.name_or_path)
    replaced = vars(host)[ENABLED].replaced if ENABLED in vars(host) else vars(host).get("generate")
    if replaced is not None:
        warnings.warn("this model has a generate() of its own, which will not run until disable(model)", stacklevel=2)
    vars(host)[ENABLED] = Enabled(config, int8, replaced)
    # Unlike a closure, a partial follows the model into its copies and pickles.
    host.generate = partial(generate_enabled, host, None)
    return model


def disable(model: Model) -> Model:
    """Undo `enable`, and free the weights that were prepared for the model. Returns `model`."""
    host = inner_model(model)
    if (state := vars(host).pop(ENABLED, None)) is not None:
        del host.generate
        if state.replaced is not None:
            host.generate = state.replaced
    forget_prepared_weights(host)
    forget_graphs(host)
    return model


def generate_enabled(model: Any, config: LengthConfig | None, /, *args: Any, **kwargs: Any) -> Any:
    """What `generate()` does on an enabled model. A `config` stands in for the model's config."""
    if len(args) > 1:
        kwargs |= dict(zip(list(inspect.signature(type(model).generate).parameters)[2:], args[1:], strict=False))
    if kwargs.get("custom_generate") is beam_search:
        del kwargs["custom_generate"]
    if kwargs.get("custom_generate") is not None:
        return GenerateArguments(model, args[:1], kwargs).run_on_transformers()

    passed, state = kwargs.get("generation_config"), enabled_state(model)
    named = names_options(kwargs, model.generation_config, passed)
    ours = take_keywords(kwargs, model.generation_config, passed)
    tuned = config_for(model, config or state.config or stored_config(passed))
    call, own_beams = GenerateArguments(model, args[:1], kwargs), model.generation_config.num_beams
    if (ours or tuned.corrects) and (call.setting("do_sample") or call.given("num_beams") == 1):
        if not named:
            warn_of_no_beam_search()
            return call.run_on_transformers()
        tuned = with_plain_search(tuned)  # so the error below blames the call's keywords, not the saved config
    config, search = read_options(tuned, ({"int8": True} if state.int8 else {}) | ours, call.given, own_beams)
    check_reward(config, model.generation_config)
    if stored := {
        name: value for name, value in search.settings(model.generation_config).items() if call.given(name) is None
    }:
        call = call.with_settings(**stored)
    forces = ["force_words_ids"] * (call.setting("force_words_ids") is not None)
    may_pass_on, unsupported = search.is_drop_in and not ours.get("int8") and not forces, call.unsupported()
    if may_pass_on and unsupported:
        return call.run_on_transformers()

    fallback = search.num_beams if tuned.corrects else own_beams
    if num_beams := config.num_beams or (None if may_pass_on else fallback):
        call = call.with_settings(num_beams=num_beams)
    one_beam = call.setting("num_beams") in (None, 1)
    if may_pass_on and (one_beam or _wants_every_score(call)):
        return call.run_on_transformers()
    refuse_unsupported(unsupported, "" if ours or forces else " under the model's tuned config: disable(model) first")
    if one_beam:
        raise InputError(
            f"{' and '.join([*ours, *forces]) or 'a length correction'} needs beam search: pass num_beams=2 or more"
        )
    own_caps = not (search.is_drop_in or call.gives_length)
    insists = named and not ours.keys() <= _FOR_SPEED
    return call.run_on(partial(_finish, search, own_caps, insists), own_caps=own_caps, int8=search.int8_wanted)


def _finish(search: Search, own_caps: bool, insists: bool, inputs: LoopInputs) -> Any:
    settings = inputs.settings.config
    if not settings.do_sample and settings.num_beams > 1:
        return generate_output(inputs, search, own_caps=own_caps)
    # A model's own generate() has changed the settings on the way, as Whisper does to retry by sampling.
    if not replace(search, fast=False).is_drop_in:
        if insists:
            refuse_unsupported(["do_sample" if settings.do_sample else "num_beams=1"])
        warn_of_no_beam_search()
    return inputs.run_on_transformers()


def _wants_every_score(call: GenerateArguments) -> bool:
    """Transformers' `scores` go on for sentences that have finished. Only its own loop gives those."""
    return bool(call.setting("output_scores") and call.setting("return_dict_in_generate"))
