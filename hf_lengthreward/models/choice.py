"""Which decoder serves a call."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ..errors import InputError
from ..wrappers import inner_model
from .causal import GenericCausalDecoder, NativeCausalDecoder, SharedPrefix, has_window, why_not_causal
from .decoder import Decoder
from .families import why_not_native
from .generic import GenericDecoder, learns_prompts
from .inputs import CACHE_NAMES, ModelInput
from .kernels import best_kernel
from .native import NativeDecoder, read_network
from .whisper_decoder import WhisperDecoder

logger = logging.getLogger(__name__)

# The arguments of `forward` that a native decoder reads, or can do without.
_OF_FORWARD = {"attention_mask", "encoder_outputs", "use_cache", "logits_to_keep", *CACHE_NAMES}


def decoder_maker(
    model: Any, inputs: Sequence[ModelInput], *, int8: bool | None = False, normalize: bool = True
) -> Callable[[], Decoder]:
    """Look at the model once, and return what makes a decoder for each batch of `inputs`.

    `int8=None` means int8 where it applies. A caller that will normalise the scores itself may ask for logits.
    """
    causal = not model.config.is_encoder_decoder
    if causal and (reason := why_not_causal(model)):
        raise InputError(f"hf_lengthreward's beam search cannot run this model: {reason}")
    reason = _why_generic(model, inputs)
    if reason is None:
        model = inner_model(model)
        if int8 is None:
            int8 = model.device.type == "cpu" and model.dtype == torch.float32 and best_kernel(True) is not None
        kind = WhisperDecoder if model.config.model_type == "whisper" else NativeDecoder
        return partial(
            partial(NativeCausalDecoder, prefix=SharedPrefix()) if causal else kind,
            model,
            read_network(model, int8=int8),
            normalize=normalize,
        )
    if int8:
        raise InputError(f"int8 needs the native decoder, which cannot run this model: {reason}")
    logger.debug("Using the generic decoder: %s", reason)
    return (
        partial(GenericCausalDecoder, inner_model(model), SharedPrefix()) if causal else partial(GenericDecoder, model)
    )


def _why_generic(model: Any, inputs: Sequence[ModelInput]) -> str | None:
    if not model.config.is_encoder_decoder and has_window(model):
        return "its attention has a sliding window"
    known = _OF_FORWARD | ({"decoder_attention_mask"} if model.config.model_type == "whisper" else set())
    others = [name for name, value in inputs[0].model_kwargs.items() if value is not None and name not in known]
    if others:
        return f"the call has {', '.join(sorted(others))}"
    masks = (each.model_kwargs.get("attention_mask") for each in inputs if not each.source)
    if any(mask is not None and not mask.any() for mask in masks):
        return "the call has an empty source"
    return "it has a prompt-learning adapter" if learns_prompts(model) else why_not_native(inner_model(model))
