"""A Transformer as plain functions over a model's own weights. Each family describes itself in these terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import simd
from .kernels import Function

# Activations with a kernel that is in place or fused. Any other is called as the model calls it.
_ACTIVATIONS: dict[str, Function] = {
    "ReLU": torch.relu_,
    "SiLU": lambda x: F.silu(x, inplace=True),
    "SiLUActivation": lambda x: F.silu(x, inplace=True),
    "NewGELUActivation": lambda x: F.gelu(x, approximate="tanh"),
}


class Product(Protocol):
    """Turns linear layers that share an input into one function."""

    def __call__(self, *layers: nn.Linear, bias: Tensor | None = None) -> Function: ...


PositionBias = Callable[[int, int], Tensor]  # (queries, keys) → [heads, the last queries, keys]


@dataclass(frozen=True)
class Norm:
    """A layer norm; or, if it is not `centered`, one by the root mean square, which has no bias."""

    weight: Tensor
    bias: Tensor | None
    eps: float
    centered: bool = True

    def __call__(self, x: Tensor) -> Tensor:
        if self.centered:
            return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)
        if not torch.compiler.is_compiling() and simd.takes(x) and simd.takes(self.weight):
            return simd.rms_norm(x, self.weight, self.eps)
        if not x.is_cpu:
            return F.rms_norm(x, self.weight.shape, self.weight, self.eps)
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)  # on a CPU this is faster than torch's own
        return (x * length.square_().div_(x.shape[-1]).add_(self.eps).rsqrt_()).mul_(self.weight)


@dataclass(frozen=True)
class Sublayer:
    """`norm`, `first`, what mixes positions or the activation, `last`, and a residual connection."""

    norm: Function
    first: Function
    last: Function


@dataclass(frozen=True)
class Layer:
    self_attention: Sublayer  # first: queries, keys and values
    feed_forward: Sublayer
    activation: Function
    cross_attention: Sublayer | None = None  # first: queries
    memory: Function | None = None  # the encoder's output → keys and values
    position_bias: PositionBias | None = None  # where each layer has its own, in place of the stack's


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder. The residual stream is [tokens, width] in float32, whatever the weights are."""

    embed: Callable[[Tensor, int], Tensor]  # (ids [rows, n], the position of the first) → [rows, n, width]
    layers: list[Layer]
    final: Function
    norm_first: bool
    heads: int
    attention_scale: float
    position_bias: PositionBias | None = None

    def apply(self, sublayer: Sublayer, x: Tensor, middle: Function) -> Tensor:
        y = sublayer.last(middle(sublayer.first(sublayer.norm(x) if self.norm_first else x))).float().add_(x)
        return y if self.norm_first else sublayer.norm(y)

    def bias_of(self, layer: int) -> PositionBias | None:
        return self.layers[layer].position_bias or self.position_bias


@dataclass(frozen=True)
class Network:
    encoder: Callable[[], Stack]  # read on demand: a caller may bring the encoder's output
    decoder: Stack
    output: Function  # the decoder's output → logits
    vocabulary: int


def activation(module: nn.Module) -> Function:
    return _ACTIVATIONS.get(type(module).__name__, module)
