"""The two ways from `generate()` to our search: `enable`, and `custom_generate=beam_search`. Both ask the router."""

import inspect
import warnings
from functools import partial
from os import PathLike
from typing import Any, TypeVar

import transformers as tf
from torch import Tensor

from ..config.in_force import ENABLED, Enabled, config_for, stored_config
from ..config.length_config import LengthConfig
from ..decoders.graphs import forget_graphs
from ..kernels.linear import forget_prepared_weights
from ..options import shows_options
from ..wrappers import check_generates, inner_model
from .inputs import LoopInputs, generate_without_encoding
from .output import generate_output
from .router import GenerateCall, PreparedCall, Route, confirm, route

Model = TypeVar("Model")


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
    if kwargs.get("custom_generate") is None:
        call = GenerateCall.of(model, kwargs, config)
        chosen = route(call)
        kwargs = call.with_settings(chosen.settings).kwargs
        if chosen.search is not None:
            if (stops := call.setting("stop_strings")) is not None and kwargs.get("tokenizer") is not None:
                # Transformers does not pass the tokenizer on when the loop is not its own.
                criteria = [*(kwargs.get("stopping_criteria") or ()), tf.StopStringCriteria(kwargs["tokenizer"], stops)]
                kwargs |= {"stopping_criteria": tf.StoppingCriteriaList(criteria), "stop_strings": None}
            return generate_without_encoding(model, args[:1], kwargs, partial(_run, chosen), chosen.search.int8_wanted)
    kwargs.pop("source_ids", None)
    return type(model).generate(model, *args[:1], **kwargs)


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
    chosen = route(PreparedCall.of_loop(model, generation_config, input_ids.shape[1], model_kwargs))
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


def _run(chosen: Route, inputs: LoopInputs) -> Any:
    inputs = inputs.with_checked_mask()
    chosen = confirm(chosen, inputs)
    if chosen.search is None:
        return inputs.run_on_transformers()
    return generate_output(inputs, chosen.search, own_caps=chosen.own_caps)
