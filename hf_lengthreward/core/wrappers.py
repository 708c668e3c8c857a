"""Models inside the wrappers of torch and PEFT."""

from typing import Any

from hf_lengthreward.errors import InputError


def uncompiled(model: Any) -> Any:
    return getattr(model, "_orig_mod", model)


def inner_model(model: Any) -> Any:
    """The Transformers model inside a compiled model or a PeftModel, both of which pass `generate()` on to it."""
    model = uncompiled(model)
    return model.get_base_model() if hasattr(type(model), "get_base_model") else model


def twin_of(module: Any, **attributes: Any) -> Any:
    """An object that shares all with `module` but these attributes, so that `module` itself need not be changed."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), **attributes)
    return twin


def check_generates(model: Any) -> None:
    if not (hasattr(type(model), "generate") and hasattr(getattr(model, "config", None), "is_encoder_decoder")):
        raise InputError(
            f"model must be a loaded encoder-decoder or causal model with generate(), not a {type(model).__name__}"
        )
