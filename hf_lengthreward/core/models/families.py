"""Which models the native decoders reproduce exactly."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from ..internals import attention_implementation, only_captures_outputs
from ..kernels.lora import is_lora, is_plain_lora
from ..wrappers import mixed_precision
from .bart import read_bart, read_whisper
from .llama import read_llama
from .network import Network, Product
from .t5 import read_t5

READERS: dict[str, Callable[[Any, Product], Network]] = {
    **{f"{name}ForCausalLM": read_llama for name in ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")},
    "WhisperForConditionalGeneration": read_whisper,
    "BartForConditionalGeneration": read_bart,
    "M2M100ForConditionalGeneration": read_bart,
    "MBartForConditionalGeneration": read_bart,
    "MarianMTModel": read_bart,
    "PegasusForConditionalGeneration": read_bart,
    "MT5ForConditionalGeneration": read_t5,
    "T5ForConditionalGeneration": read_t5,
    "UMT5ForConditionalGeneration": read_t5,
}
_TORCH_PARTS = (nn.Conv1d, nn.Dropout, nn.Embedding, nn.LayerNorm, nn.Linear, nn.ModuleList)
_LORA_PARTS = (nn.Identity, nn.ModuleDict, nn.ParameterDict)
# Gradient checkpointing and NEFTune put these on the embeddings. They change no value outside training.
_TRAINING_HOOKS = ("make_inputs_require_grads", "neftune_post_forward_hook")
_LIBRARIES = ("torch.", "transformers.", "peft.tuners.lora.")
_ACTIVATION_HOMES = ("torch.nn.modules.activation", "transformers.activations")
_ATTENTION = ("eager", "sdpa", "flash_attention", "flex_attention")  # all compute the same thing
_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_ONE_DEVICE = "load the whole model on one device"
_MERGE = "call model.merge_and_unload()"


class Slowdown(NamedTuple):
    """Why a call takes a slower path, and what its caller can do about that, if anything."""

    cause: str
    cure: str = ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.cure}" if self.cure else self.cause


def why_not_native(model: Any) -> Slowdown | None:
    """None if a native decoder computes what `model.forward` would, else the reason why it might not."""
    home = type(model).__module__
    if type(model).__name__ not in READERS or not home.startswith("transformers.models."):
        return Slowdown(f"there is no native decoder for {type(model).__name__}")
    if is_replaced(model, "prepare_inputs_for_generation"):
        return Slowdown("its prepare_inputs_for_generation is replaced")
    if nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks:
        return Slowdown("global module hooks are set", "remove them")
    if getattr(model.config, "is_causal", None) is not None:
        return Slowdown("its config sets is_causal")
    if not (attention := attention_implementation(model)).startswith(_ATTENTION):
        return Slowdown(f"it uses the attention function {attention!r}", 'call model.set_attn_implementation("sdpa")')
    output = model.get_output_embeddings()
    device = output.weight.device if type(output) is nn.Linear or is_lora(output) else None
    for name, module in model.named_modules():
        if fault := _fault(module, home, device, in_lora=".lora_" in name):
            return fault._replace(cause=f"{name or 'the model'} {fault.cause}")
    if device is None or device.type == "meta":
        return Slowdown("its weights are not loaded", _ONE_DEVICE)
    return None


def _fault(module: nn.Module, home: str, device: torch.device | None, in_lora: bool) -> Slowdown | None:
    kind = type(module)
    known = kind in _TORCH_PARTS or kind.__module__ in (home, *_ACTIVATION_HOMES) or (in_lora and kind in _LORA_PARTS)
    if is_lora(module) and not is_plain_lora(module):
        return Slowdown("is not plain LoRA on a linear layer", _MERGE)
    if not (known or is_lora(module)):
        return Slowdown(f"is a {kind.__module__}.{kind.__name__}", _MERGE * kind.__module__.startswith("peft."))
    # A layer that was just added, as by `resize_token_embeddings`, is in training mode. Few kinds of layer read that.
    if module.training and (kind is nn.Dropout or not (kind in _TORCH_PARTS + _LORA_PARTS or is_lora(module))):
        return Slowdown("is in training mode", "call model.eval()")
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    if not all(map(_changes_nothing, hooks)):
        return Slowdown("has hooks", "remove them")
    if is_replaced(module, "forward") and mixed_precision(module) is None:
        return Slowdown("has its forward replaced, as for offloading", _ONE_DEVICE)
    if not (getattr(inspect.unwrap(kind.forward), "__module__", None) or "").startswith(_LIBRARIES):
        return Slowdown("is of a class whose forward is patched")
    if is_replaced(module, "compute_bias"):
        return Slowdown("has its compute_bias replaced")
    if isinstance(module, nn.ModuleList) and not len(module):
        return Slowdown("is empty")
    for weight in module._parameters.values():
        if weight is not None and (type(weight) is not nn.Parameter or weight.dtype not in _DTYPES):
            return Slowdown("has quantised, sharded or float64 weights", "load it whole, in float32 or half precision")
        if weight is not None and weight.is_cpu and weight.untyped_storage().nbytes() < weight.nbytes:
            return Slowdown("has weights whose memory is freed, as for offloading", _ONE_DEVICE)
        if weight is not None and device is not None and weight.device != device:
            return Slowdown("is on another device than the output layer", _ONE_DEVICE)
    return None


def _changes_nothing(hook: Any) -> bool:
    is_for_training = getattr(hook, "__name__", None) in _TRAINING_HOOKS and hook.__module__.startswith("transformers.")
    return is_for_training or only_captures_outputs(hook)


def is_replaced(module: nn.Module, method: str) -> bool:
    """Whether the instance has a `method` of its own that is not merely its class's, bound."""
    own = vars(module)
    return method in own and getattr(own[method], "__func__", None) is not getattr(type(module), method)
