"""Which decoder serves a call, and if it is a slower one, why."""

import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

import torch

from hf_lengthreward.errors import InputError

from ..kernels import simd
from ..kernels.builds import TORCH
from ..kernels.linear import kernel_for, plain_product
from ..kernels.products import int8_pays
from ..models.families import Slowdown, why_not_native
from ..models.network import Network
from ..wrappers import inner_model, mixed_precision, twin_of
from .causal import SHORT_PROMPT, GenericCausalDecoder, NativeCausalDecoder, SharedPrefix, has_window, why_not_causal
from .decoder import CACHE_NAMES, Decoder, ModelInput
from .first_use import matches_forward
from .generic import GenericDecoder, learns_prompts
from .gpu import WIDEST, GpuDecoder, read_in_place
from .graphs import RECORDERS
from .native import NativeDecoder, read_network
from .whisper import WhisperDecoder, short_clip

Maker = Callable[[], Decoder]

# The arguments of `forward` that a native decoder reads, or can do without.
_MASKS = {"attention_mask", "decoder_attention_mask"}
_OF_FORWARD = {*_MASKS, "encoder_outputs", "inputs_embeds", "use_cache", "logits_to_keep", *CACHE_NAMES}
_SHORT_SOURCE = ModelInput(source=SHORT_PROMPT.context, prompt=(1,), model_kwargs={"use_cache": False})
_NO_GRAPHS = Slowdown(f"compile=True does nothing here: it needs CUDA, a text encoder, and {WIDEST} beams at most")
_warned: weakref.WeakKeyDictionary[Any, set[Slowdown]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class DecoderChoice:
    """How a model's steps will run."""

    make: Maker  # gives a decoder for each batch
    decoder: str  # "native", "gpu" or "generic"
    kernels: str = TORCH  # or the name of our build, such as "avx2"
    int8: bool = False
    slowdowns: tuple[Slowdown, ...] = ()


def decoder_maker(model: Any, inputs: Sequence[ModelInput], **wishes: Any) -> Maker:
    """What `choose_decoder` chooses. Each of its slowdowns is warned of, once for each model."""
    choice, warned = choose_decoder(model, inputs, **wishes), _warned.setdefault(inner_model(model), set())
    for slowdown in choice.slowdowns:
        if slowdown not in warned:
            warned.add(slowdown)
            warnings.warn(str(slowdown), stacklevel=2)
    return choice.make


def choose_decoder(
    model: Any,
    inputs: Sequence[ModelInput] = (_SHORT_SOURCE,),
    *,
    int8: bool | None = False,
    normalize: bool = True,
    width: int = 1,
    compile: bool | None = None,
    best: int | None = None,
) -> DecoderChoice:
    """Look at the model once, for all the batches of `inputs`. The default stands for any call on token ids.

    `int8=None` means int8 where it pays. A caller that will normalise the scores itself may ask for logits.
    `width` is how many rows a sentence will usually have. With `best`, only so many of each row's highest logits
    need to be exact, and the others just need to be lower.
    """
    causal, inner = not model.config.is_encoder_decoder, inner_model(model)
    if causal and (obstacle := why_not_causal(model)):
        raise InputError(f"hf_lengthreward's beam search cannot run this model: {obstacle}")
    reason, no_graphs = _why_generic(model, inputs), (_NO_GRAPHS,) if compile else ()
    if reason is None:
        whisper = model.config.model_type == "whisper"
        padded = inputs[0].model_kwargs.get("decoder_attention_mask") is not None
        for_gpu = inner.device.type != "cpu" and width <= WIDEST and not (int8 or causal or whisper or padded)
        rounds = not for_gpu and (_int8_suits(inner) if int8 is None else int8)
        kind: Any = partial(NativeCausalDecoder, prefix=SharedPrefix()) if causal else NativeDecoder
        kind = partial(WhisperDecoder if whisper else kind, inner, normalize=normalize)
        if for_gpu:
            native = exact = _gpu_maker(inner, normalize, compile)
        else:
            native, exact = _native_makers(inner, kind, rounds, None if normalize else best)
        plain = twin_of(inner, forward=MethodType(type(inner).forward, inner)) if mixed_precision(inner) else inner
        trial, reference = short_clip(plain) if whisper else ([SHORT_PROMPT] if causal else inputs, _generic(plain))
        if not matches_forward(inner, trial, exact, reference):
            reason = Slowdown(f"the native decoder does not compute what this {type(inner).__name__}'s forward does")
        elif for_gpu:
            return DecoderChoice(native, "gpu", slowdowns=() if inner.device.type in RECORDERS else no_graphs)
        else:
            kernels, slowdowns = _kernels(inner, rounds)
            return DecoderChoice(native, "native", kernels, rounds, slowdowns + no_graphs)
    if int8:
        raise InputError(f"int8 needs the native decoder, which cannot run this model: {reason}")
    lost = "compile=True does nothing here, and the" if compile else "the"
    cause = f"{lost} slower generic decoder is used, because {reason.cause}"
    return DecoderChoice(_generic(model, normalize), "generic", slowdowns=(reason._replace(cause=cause),))


def _generic(model: Any, normalize: bool = True) -> Maker:
    if model.config.is_encoder_decoder:
        return partial(GenericDecoder, model, normalize=normalize)
    return partial(GenericCausalDecoder, inner_model(model), SharedPrefix(), normalize=normalize)


def _int8_suits(model: Any) -> bool:
    """A language model has a few huge activations, beside which int8 rounds the others away."""
    return (
        model.config.is_encoder_decoder and (model.device.type, model.dtype) == ("cpu", torch.float32) and int8_pays()
    )


def _kernels(model: Any, int8: bool) -> tuple[str, tuple[Slowdown, ...]]:
    """Whose products the native decoder uses, and why a CPU does without ours."""
    if model.device.type != "cpu":
        return TORCH, ()
    if simd.build.fault:
        cause, _, cure = simd.build.fault.rpartition(": ")
        return TORCH, (Slowdown(f"hf_lengthreward is running without its fast CPU kernels, because {cause}", cure),)
    if model.dtype == torch.float16:
        cause = "this model is in float16 on a CPU, and hf_lengthreward's fast kernels need float32 or bfloat16"
        return TORCH, (Slowdown(cause, 'call model.float(), or load it with dtype="float32"'),)
    return simd.build.name if simd.library and kernel_for(model.dtype, int8) else TORCH, ()


def _gpu_maker(model: Any, normalize: bool, graphs: bool | None) -> Maker:
    return partial(GpuDecoder, model, read_in_place(model), normalize=normalize, graphs=graphs)


def _native_makers(model: Any, kind: Callable[[Network], Decoder], int8: bool, best: int | None) -> tuple[Maker, Maker]:
    """What makes the decoder, and what makes the same with every score exact."""
    native = partial(kind, read_network(model, int8=int8, best=best))
    product = plain_product if int8 else None
    return native, (lambda: kind(read_network(model, product=product))) if int8 or best else native


def _why_generic(model: Any, inputs: Sequence[ModelInput]) -> Slowdown | None:
    if not model.config.is_encoder_decoder and has_window(model):
        return Slowdown("its attention has a sliding window")
    others = [name for name, value in inputs[0].model_kwargs.items() if value is not None and name not in _OF_FORWARD]
    if others:
        return Slowdown(f"the call has {', '.join(sorted(others))}", "leave that out if you can")
    masks = (each.model_kwargs.get("attention_mask") for each in inputs if not each.source)
    if any(mask is not None and not mask.any() for mask in masks):
        return Slowdown("the call has an empty source", "leave it out")
    prompts = ((each.prompt, each.model_kwargs.get("decoder_attention_mask")) for each in inputs)
    if any(mask is not None and not (mask.shape[1:] == (len(ids),) and mask.any()) for ids, mask in prompts):
        return Slowdown("the call's decoder_attention_mask hides a whole prompt, or has another shape")
    if learns_prompts(model):
        return Slowdown("it has a prompt-learning adapter")
    return why_not_native(inner_model(model))
