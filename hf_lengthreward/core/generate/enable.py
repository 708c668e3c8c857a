"""The two ways from `generate()` to our search: `enable`, and `custom_generate=beam_search`. Both ask the router."""

import copy
import inspect
import warnings
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor

from hf_lengthreward.errors import InputError

from ..config.in_force import (
    ENABLED,
    Enabled,
    carried_config,
    config_for,
    enabled_config,
    enabled_state,
    warn_of_no_beam_search,
)
from ..config.length_config import LengthConfig
from ..config.loading import GENERATION_CONFIG_KEY
from ..config.saving import push_config, write_beside_adapter, write_rewards
from ..decoders.decoder import select_rows
from ..decoders.graphs import forget_graphs
from ..internals import FROM_MODEL_CONFIG
from ..kernels.linear import forget_prepared_weights
from ..options import shows_options
from ..wrappers import check_generates, inner_model, twin_of, uncompiled
from .inputs import LoopInputs, generate_without_encoding
from .output import generate_output
from .router import GenerateCall, PreparedCall, Route, confirm, route
from .tasks import Group, generate_by_group, groups_of

Model = TypeVar("Model")
OWN_CAPS = "hf_lengthreward_own_caps"  # the callback's keyword: each sentence gets the length cap that tuning gives it


def enable(model: Model, config: LengthConfig | str | PathLike[str] | None = None, *, int8: bool = False) -> Model:
    """Run this model's `generate()` on our loop, and let it take length corrections.

    `config` is a `LengthConfig`, a folder or a Hub id; by default, the one saved beside the model, if any. What a
    call passes wins over it, and `model.save_pretrained` saves it. `int8` trades exactness for speed on a CPU.
    Returns `model`.
    """
    host = inner_model(model)
    check_generates(host)
    if config is None:
        carried_config(host)  # a damaged one is reported now, not at the first call
    else:
        config = config_for(host, config)
        config.check_model(host.config.name_or_path)
    replaced = vars(host)[ENABLED].replaced if ENABLED in vars(host) else vars(host).get("generate")
    if replaced is not None:
        warnings.warn("this model has a generate() of its own, which will not run until disable(model)", stacklevel=2)
    vars(host)[ENABLED] = Enabled(config, int8, replaced)
    # Unlike a closure, a partial follows the model into its copies and pickles.
    host.generate = partial(generate_enabled, host, None)
    for owner in (host, uncompiled(model)):
        if "save_pretrained" not in vars(owner):
            owner.save_pretrained = partial(_save_enabled, owner)
    return model


def disable(model: Model) -> Model:
    """Undo `enable`, and free the weights that were prepared for the model. Returns `model`."""
    host = inner_model(model)
    if (state := vars(host).pop(ENABLED, None)) is not None:
        del host.generate
        if state.replaced is not None:
            host.generate = state.replaced
    for owner in (host, uncompiled(model)):
        if getattr(vars(owner).get("save_pretrained"), "func", None) is _save_enabled:
            del owner.save_pretrained
    forget_prepared_weights(host)
    forget_graphs(host)
    return model


def store_in(generation_config: Any, config: LengthConfig | None) -> None:
    """Make a generation config carry `config` into its saves, or none."""
    setattr(generation_config, FROM_MODEL_CONFIG, False)  # or the key is dropped on loading
    vars(generation_config).pop(GENERATION_CONFIG_KEY, None)
    if config is not None:
        setattr(generation_config, GENERATION_CONFIG_KEY, config.to_dict())


def _save_enabled(model: Any, save_directory: str | PathLike[str], *args: Any, **kwargs: Any) -> Any:
    """What `save_pretrained` does on an enabled model or adapter: it saves the config too."""
    host, saved = inner_model(model), model
    is_adapter = model is not host or hasattr(host, "peft_config")
    config = enabled_config(host) if is_adapter else enabled_state(host).config
    try:
        if config is not None:
            store_in(settings := copy.deepcopy(host.generation_config), config)
            saved = twin_of(model, generation_config=settings) if model is host else model
    except InputError as error:  # such as a scorer of the user's own class
        warnings.warn(f"the model is saved without its config: {error}", stacklevel=2)
        config = None
    outcome = type(model).save_pretrained(saved, save_directory, *args, **kwargs)
    if not kwargs.get("is_main_process", True):
        return outcome
    if is_adapter:
        write_beside_adapter(config, Path(save_directory))
    elif (config := config or carried_config(host)) and config.all_rewards:
        write_rewards(config, Path(save_directory))
        if kwargs.get("push_to_hub"):  # Transformers has uploaded its own files by now
            options = {name: kwargs[name] for name in ("token", "revision", "create_pr") if name in kwargs}
            push_config(config, kwargs.get("repo_id") or Path(save_directory).name, **options)
    return outcome


def generate_enabled(model: Any, config: LengthConfig | None, /, *args: Any, **kwargs: Any) -> Any:
    """What `generate()` does on an enabled model. A `config` stands in for the model's config."""
    if len(args) > 1:
        kwargs |= dict(zip(list(inspect.signature(type(model).generate).parameters)[2:], args[1:], strict=False))
    if kwargs.get("custom_generate") is beam_search:
        del kwargs["custom_generate"]
    own_caps = kwargs.pop(OWN_CAPS, False)
    if kwargs.get("custom_generate") is not None:
        kwargs.pop("source_ids", None)
        return type(model).generate(model, *args[:1], **kwargs)
    call = GenerateCall.of(model, kwargs, config)
    if len(groups := groups_of_call(call, args)) == 1:
        return _generate(replace(call, config=groups[0][0]), args[:1], own_caps)

    def generate_part(config: LengthConfig, part: dict[str, Any]) -> Any:
        return _generate(replace(call, config=config, kwargs=part), (), own_caps)

    pad, ends = call.setting("pad_token_id"), call.setting("eos_token_id")
    padding = pad or (ends[0] if isinstance(ends, list) else ends) or 0  # as Transformers' beam search chooses it
    return generate_by_group(
        groups, call.kwargs | ({"inputs": args[0]} if args and args[0] is not None else {}), generate_part, padding
    )


def groups_of_call(call: GenerateCall, args: tuple[Any, ...] = ()) -> list[Group]:
    """The config of each task that the call's rows are for."""
    given = (*args[:1], call.kwargs.get("inputs"), call.kwargs.get("input_ids"))
    groups = groups_of(call.config, next((ids for ids in given if ids is not None), None), call.kwargs, call.setting)
    rewarded = call.options.get("learned_rewards", True) and any(config.rewards for config, _ in groups)
    if len(groups) > 1 and rewarded:
        if call.kwargs.get("streamer"):
            raise InputError("a streamer cannot follow a batch that mixes a config's prefixes or languages")
    elif len(groups) > 1 and (call.setting("do_sample") or call.given("num_beams") == 1 or call.kwargs.get("streamer")):
        warn_of_no_beam_search()  # so the batch stays whole
        return [(LengthConfig(), [])]
    return groups


def _generate(call: GenerateCall, args: tuple[Any, ...], own_caps: bool) -> Any:
    """Run a call that is for one task."""
    model, chosen = call.model, route(call)
    kwargs = call.with_settings(chosen.settings).kwargs
    if chosen.search is None:
        kwargs.pop("source_ids", None)
        return type(model).generate(model, *args, **kwargs)
    loop = partial(_run, replace(chosen, own_caps=chosen.own_caps or own_caps))
    return generate_without_encoding(model, args, kwargs, loop, chosen.search.int8_wanted)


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
    call = PreparedCall.of_loop(model, generation_config, input_ids.shape[1], model_kwargs)
    chosen = route(replace(call, config=_config_of_loop(call, inputs_tensor, input_ids, model_kwargs)))
    inputs = LoopInputs(
        model,
        inputs_tensor,
        input_ids,
        generation_config,
        logits_processor,
        stopping_criteria,
        model_kwargs,
        source_ids,
    )
    if chosen.search is None:
        return inputs.run_on_transformers()
    return _run(chosen, inputs.with_max_length(chosen.settings["max_length"]) if chosen.own_caps else inputs)


def _config_of_loop(call: PreparedCall, ids: Tensor | None, prompts: Tensor, kwargs: dict[str, Any]) -> LengthConfig:
    """The config of the call's task. All tensors but `ids` have been repeated for each beam."""
    config = call.config
    if ids is None or not config.tasks:
        return config
    if config == carried_config(call.model):
        config = config_for(call.model, None)
    given = {"attention_mask": kwargs.get("attention_mask"), "decoder_input_ids": prompts}
    rows = select_rows(given, slice(None, None, len(prompts) // len(ids)))
    (config, _), *others = groups_of(config, ids, rows, call.setting)
    if others:
        raise InputError("this batch mixes the config's prefixes or languages, which needs enable(model)")
    return config


def _run(chosen: Route, inputs: LoopInputs) -> Any:
    inputs = inputs.with_checked_mask()
    chosen = confirm(chosen, inputs)
    if chosen.search is None:
        return inputs.run_on_transformers()
    return generate_output(inputs, chosen.search, own_caps=chosen.own_caps)
