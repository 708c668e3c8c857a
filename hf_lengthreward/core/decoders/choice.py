"""Which decoder serves a call."""

import logging
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from hf_lengthreward.errors import InputError

from ..kernels.linear import plain_product
from ..kernels.products import int8_pays, warn_if_slow
from ..models.families import why_not_native
from ..models.network import Network
from ..wrappers import inner_model
from .causal import SHORT_PROMPT, GenericCausalDecoder, NativeCausalDecoder, SharedPrefix, has_window, why_not_causal
from .compiled import compiled_maker
from .decoder import CACHE_NAMES, Decoder, ModelInput
from .first_use import matches_forward
from .generic import GenericDecoder, learns_prompts
from .gpu import WIDEST, GpuDecoder, read_dense
from .native import NativeDecoder, read_network
from .whisper import WhisperDecoder, short_clip

logger = logging.getLogger(__name__)
Maker = Callable[[], Decoder]

# The arguments of `forward` that a native decoder reads, or can do without.
_OF_FORWARD = {"attention_mask", "encoder_outputs", "use_cache", "logits_to_keep", *CACHE_NAMES}


def decoder_maker(
    model: Any,
    inputs: Sequence[ModelInput],
    *,
    int8: bool | None = False,
    normalize: bool = True,
    width: int = 1,
    compile: bool = False,
) -> Maker:
    """Look at the model once, and return what makes a decoder for each batch of `inputs`.

    `int8=None` means int8 where it pays. A caller that will normalise the scores itself may ask for logits.
    `width` is how many rows a sentence will usually have.
    """
    causal, inner = not model.config.is_encoder_decoder, inner_model(model)
    if causal and (reason := why_not_causal(model)):
        raise InputError(f"hf_lengthreward's beam search cannot run this model: {reason}")
    warn_if_slow(inner)
    if causal and int8 is None:
        int8 = False  # a language model has a few huge activations, beside which int8 rounds the others away
    generic: Maker = partial(GenericCausalDecoder, inner, SharedPrefix()) if causal else partial(GenericDecoder, model)
    reason = _why_generic(model, inputs)
    if reason is None:
        whisper = model.config.model_type == "whisper"
        kind: Any = partial(NativeCausalDecoder, prefix=SharedPrefix()) if causal else NativeDecoder
        kind = partial(WhisperDecoder if whisper else kind, inner, normalize=normalize)
        for_gpu = (compile or inner.device.type != "cpu") and width <= WIDEST and not (int8 or causal or whisper)
        native, exact = (_gpu_maker(inner, normalize),) * 2 if for_gpu else _native_makers(inner, kind, int8)
        trial, reference = short_clip(inner) if whisper else ([SHORT_PROMPT] if causal else inputs, generic)
        if matches_forward(inner, trial, exact, reference):
            if compile and not for_gpu:
                warnings.warn(
                    f"compile=True does nothing here: it needs a text encoder, and {WIDEST} beams at most", stacklevel=2
                )
            return compiled_maker(inner, native, width, normalize) if compile and for_gpu else native
        reason = "its forward computes something else"
    if int8:
        raise InputError(f"int8 needs the native decoder, which cannot run this model: {reason}")
    if compile:
        warnings.warn(f"compile=True does nothing here: {reason}", stacklevel=2)
    logger.debug("Using the generic decoder: %s", reason)
    return generic


def _gpu_maker(model: Any, normalize: bool) -> Maker:
    network = cache(partial(read_dense, model))  # a compiled step seldom needs it
    return lambda: GpuDecoder(model, network(), normalize=normalize)


def _native_makers(model: Any, kind: Callable[[Network], Decoder], int8: bool | None) -> tuple[Maker, Maker]:
    """What makes the decoder, and what makes the same without int8."""
    if int8 is None:
        int8 = model.device.type == "cpu" and model.dtype == torch.float32 and int8_pays()
    native = partial(kind, read_network(model, int8=int8))
    return native, (lambda: kind(read_network(model, product=plain_product))) if int8 else native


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
