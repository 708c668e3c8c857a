"""Which decoder-only models our decoders can run."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from ...wrappers import inner_model
from ..decoder import Decoder
from ..families import is_replaced
from ..generic import learns_prompts
from ..inputs import ModelInput
from .generic import GenericCausalDecoder
from .prefix import SharedPrefix

SHORT_PROMPT = ModelInput(source=(), prompt=(), context=(3, 2, 1, 3, 3, 2))  # for the checks on first use
_agrees: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def has_window(model: Any) -> bool:
    return DynamicSlidingWindowLayer in _cache_kinds(model)


def _cache_kinds(model: Any) -> set[type]:
    return {type(layer) for layer in DynamicCache(config=model.config.get_text_config(decoder=True)).layers}


def why_not_causal(wrapped: Any) -> str | None:
    """None if one of our decoders can run this decoder-only model."""
    model = inner_model(wrapped)
    name, config = type(model).__name__, model.config.get_text_config(decoder=True)
    # While it generates, a PeftModel with virtual tokens shows only in this method of the model inside.
    if learns_prompts(wrapped) or is_replaced(model, "prepare_inputs_for_generation"):
        return "it has a prompt-learning adapter, or its prepare_inputs_for_generation is replaced"
    if model.training:
        return "it is in training mode: call model.eval()"
    if not model._supports_default_dynamic_cache() or _cache_kinds(model) - {DynamicLayer, DynamicSlidingWindowLayer}:
        return f"{name} keeps another state than a cache of keys and values"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope":
        return f"{name} encodes positions in a way that changes with the length (longrope)"
    if model not in _agrees:
        _agrees[model] = _agrees_with_forward(GenericCausalDecoder(model, SharedPrefix()), model)
    return None if _agrees[model] else f"{name} gives other scores with a cache and padding than without them"


@torch.inference_mode()
def _agrees_with_forward(decoder: Decoder, model: Any) -> bool:
    """Try a step after prompts of two lengths that share a prefix."""
    contexts, token = [SHORT_PROMPT.context, (3, 2, 1, 2)], 3
    try:
        decoder.encode([ModelInput(source=(), prompt=(), context=context) for context in contexts])
        decoder.start(np.arange(2))
        found = decoder.step(np.array([token]), np.array([1]))[0]
    except torch.OutOfMemoryError:
        raise
    except (
        AttributeError,
        LookupError,
        RuntimeError,
        StopIteration,
        TypeError,
        ValueError,
    ):  # its forward is of another kind
        return False
    ids = torch.tensor([[*contexts[1], token]], device=model.device)
    output = model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False, return_dict=True)
    expected = output.logits[0, -1].to(found).log_softmax(-1)
    exact = model.dtype == torch.float32 and not getattr(model, "is_quantized", False)
    tolerance = 0.01 if exact and not torch.is_autocast_enabled(model.device.type) else 0.2
    return not (found - expected).std() > tolerance * expected.std()  # the search reports NaN itself
