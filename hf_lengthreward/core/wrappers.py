"""Models inside the wrappers of torch, PEFT and accelerate."""

import inspect
from contextlib import nullcontext
from typing import Any

from hf_lengthreward.errors import InputError


def uncompiled(model: Any) -> Any:
    return getattr(model, "_orig_mod", model)


def inner_model(model: Any) -> Any:
    """The Transformers model inside a compiled model or a PeftModel, both of which pass `generate()` on to it."""
    model = uncompiled(model)
    return model.get_base_model() if hasattr(type(model), "get_base_model") else model


def mixed_precision(model: Any) -> Any:
    """The `torch.autocast` that accelerate has put around the model's own `forward`, if it has, and did no more."""
    outer = getattr(vars(model).get("forward"), "__func__", None)
    if getattr(outer, "__module__", None) != "accelerate.utils.operations":
        return None
    inner = getattr(getattr(outer, "__wrapped__", None), "model_forward", None)
    if not inspect.isfunction(inner) or getattr(inner, "__wrapped__", None) is not type(model).forward:
        return None
    return inspect.getclosurevars(inner).nonlocals.get("autocast_instance")


def no_autocast(device: Any) -> Any:
    """A context for the native decoders, which choose the type of each tensor themselves."""
    import torch  # reading a config needs this module, and no torch

    return torch.autocast(device.type, enabled=False) if torch.is_autocast_enabled(device.type) else nullcontext()


def twin_of(module: Any, **attributes: Any) -> Any:
    """An object that shares all with `module` but these attributes, so that `module` itself need not be changed."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), **attributes)
    return twin


def check_generates(model: Any) -> None:
    from .checkpoints import check_embeddings  # it loads torch

    if not (hasattr(type(model), "generate") and hasattr(getattr(model, "config", None), "is_encoder_decoder")):
        raise InputError(
            f"model must be a loaded encoder-decoder or causal model with generate(), not a {type(model).__name__}"
        )
    check_embeddings(inner_model(model))
