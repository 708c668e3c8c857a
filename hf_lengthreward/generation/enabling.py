"""`enable` and `disable`: our beam search behind one model's `generate()`."""

import inspect
import warnings
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, TypeVar

from ..config import LengthConfig
from ..decoders import forget_prepared_weights
from ..errors import InputError
from .call import Call, check_is_seq2seq
from .custom import beam_search
from .output import generate_output
from .plan import OUR_OPTIONS, Plan, make_plan, merge_options, options_in, refuse_unsupported, stored_config
from .prepared import Prepared

Model = TypeVar("Model")
_STATE = "_hf_lengthreward"


@dataclass(frozen=True)
class _Enabled:
    config: LengthConfig | None = None
    int8: bool = False
    replaced: Any = None  # a `generate` that the instance had of its own


def enable(model: Model, config: LengthConfig | str | PathLike[str] | None = None, *, int8: bool = False) -> Model:
    """Run this model's beam search on our loop, and let its `generate()` take length corrections.

    `config` is a `LengthConfig`, a folder or a Hub id; by default, the one saved beside the model, if any. What a
    call passes wins over it. `int8` trades exactness for speed on a CPU. Returns `model`.
    """
    host = _host(model)
    check_is_seq2seq(host)
    if config is None:
        stored_config(host.generation_config)  # a damaged one is reported now, not at the first call
    else:
        config = config_for(host, config)
        config.check_model(host.config.name_or_path)
    replaced = vars(host)[_STATE].replaced if _STATE in vars(host) else vars(host).get("generate")
    if replaced is not None:
        warnings.warn("this model has a generate() of its own, which will not run until disable(model)", stacklevel=2)
    vars(host)[_STATE] = _Enabled(config, int8, replaced)
    # Unlike a closure, a partial follows the model into its copies and pickles.
    host.generate = partial(generate_enabled, host, None)
    return model


def disable(model: Model) -> Model:
    """Undo `enable`, and free the weights that were prepared for the model. Returns `model`."""
    host = _host(model)
    if (state := vars(host).pop(_STATE, None)) is not None:
        del host.generate
        if state.replaced is not None:
            host.generate = state.replaced
    forget_prepared_weights(host)
    return model


def config_for(model: Any, config: LengthConfig | str | PathLike[str] | None) -> LengthConfig:
    """What every `config` argument means: a config, a folder or a Hub id; by default the model's own, if it has one."""
    if isinstance(config, str | PathLike):
        return LengthConfig.from_pretrained(config)
    if not isinstance(config, LengthConfig | None):
        raise InputError(f"config must be a LengthConfig, a folder or a Hub id, not {config!r}")
    return config or enabled_config(model) or LengthConfig()


def enabled_config(model: Any) -> LengthConfig | None:
    """The config that `enable` was given, else the one saved beside the model."""
    host = _host(model)
    return vars(host).get(_STATE, _Enabled()).config or stored_config(host.generation_config)


def generate_enabled(model: Any, config: LengthConfig | None, /, *args: Any, **kwargs: Any) -> Any:
    """What `generate()` does on an enabled model. A `config` stands in for the model's config."""
    if len(args) > 1:
        kwargs |= dict(zip(list(inspect.signature(type(model).generate).parameters)[2:], args[1:], strict=False))
    if kwargs.get("custom_generate") is beam_search:
        del kwargs["custom_generate"]
    if kwargs.get("custom_generate") is not None:
        return Call(model, args[:1], kwargs).run_on_transformers()

    passed, state = kwargs.get("generation_config"), vars(_host(model)).get(_STATE, _Enabled())
    ours = {name: value for name in OUR_OPTIONS if (value := kwargs.pop(name, None)) is not None}
    ours = merge_options(options_in(model.generation_config), options_in(passed), ours)
    config = config_for(model, config or state.config or stored_config(passed))
    call = Call(model, args[:1], kwargs)
    plan, unsupported = make_plan(config, ours, call.given, int8=state.int8), call.unsupported()
    may_pass_on = plan.is_drop_in and not ours.get("int8")
    if may_pass_on and unsupported:
        return call.run_on_transformers()

    own_beams = model.generation_config.num_beams
    fallback = config.settings(own_beams).num_beams if config.corrects else own_beams
    if num_beams := plan.config.num_beams or (None if may_pass_on else fallback):
        call = call.with_settings(num_beams=num_beams)
    one_beam = call.setting("num_beams") in (None, 1)
    if may_pass_on and (one_beam or _wants_every_score(call)):
        return call.run_on_transformers()
    refuse_unsupported(unsupported, "" if ours else " under the model's tuned config: disable(model) first")
    if one_beam:
        raise InputError(f"{' and '.join(ours) or 'a length correction'} needs beam search: pass num_beams=2 or more")
    return call.run_on_our_loop(replace(plan, own_caps=not (plan.is_drop_in or call.gives_length)), _finish)


def _finish(plan: Plan, call: Prepared) -> Any:
    settings = call.settings
    if not settings.do_sample and settings.num_beams > 1:
        return generate_output(plan, call)
    # A model's own generate() has changed the settings on the way, as Whisper does to retry by sampling.
    if not plan.is_drop_in:
        refuse_unsupported(["do_sample" if settings.do_sample else "num_beams=1"])
    loop = call.model._sample if settings.num_beams == 1 else call.model._beam_search
    return loop(call.prompts, call.processors, call.criteria, settings, **call.model_kwargs)


def _wants_every_score(call: Call) -> bool:
    """Transformers' `scores` go on for sentences that have finished. Only its own loop gives those."""
    return bool(call.setting("output_scores") and call.setting("return_dict_in_generate"))


def _host(model: Any) -> Any:
    """The Transformers model inside a compiled model or a PeftModel, both of which pass `generate()` on to it."""
    model = getattr(model, "_orig_mod", model)
    return model.get_base_model() if hasattr(type(model), "get_base_model") else model
