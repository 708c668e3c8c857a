"""A Transformer as plain functions over a model's own weights. Each family describes itself in these terms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..kernels import simd
from ..kernels.products import Function

# The activations that C knows, by the names of their classes. Any other is called as the model calls it.
_NAMES = {
    "ReLU": "RELU",
    "SiLU": "SILU",
    "SiLUActivation": "SILU",
    "GELUActivation": "GELU",
    "NewGELUActivation": "TANH_GELU",
}
_IN_TORCH: dict[str, Function] = {
    "RELU": torch.relu_,
    "SILU": lambda x: F.silu(x, inplace=True),
    "GELU": F.gelu,
    "TANH_GELU": lambda x: F.gelu(x, approximate="tanh"),
}


class Product(Protocol):
    """Turns linear layers that share an input into one function."""

    def __call__(self, *layers: Any, bias: Tensor | None = None) -> Function: ...


PositionBias = Callable[[int, int], Tensor]  # (queries, keys) → [heads, the last queries, keys]
Attend = Callable[[int, float, Tensor], Tensor]  # (the layer, the scale of its scores, what `first` gave) → the mixture


@dataclass(frozen=True)
class Norm:
    """A layer norm; or, if it is not `centered`, one by the root mean square, which has no bias."""

    weight: Tensor
    bias: Tensor | None
    eps: float
    centered: bool = True

    def __call__(self, x: Tensor) -> Tensor:
        if simd.takes(x) and self.runs_in_c(x.shape[-1]):
            return simd.normalize(x, self.fields())
        if self.centered:
            return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)
        if not x.is_cpu:
            return F.rms_norm(x, self.weight.shape, self.weight, self.eps)
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)  # on a CPU this is faster than torch's own
        return (x * length.square_().div_(x.shape[-1]).add_(self.eps).rsqrt_()).mul_(self.weight)

    def runs_in_c(self, width: int) -> bool:
        return all(each is None or (simd.takes(each) and each.shape == (width,)) for each in (self.weight, self.bias))

    def detached(self) -> "Norm":
        """With tensors whose memory stays where it is, even if the model is moved or converted."""
        return replace(self, weight=self.weight.detach(), bias=None if self.bias is None else self.bias.detach())

    def fields(self) -> tuple:
        """Those of C's `Norm`."""
        return simd.address(self.weight), simd.address(self.bias), self.eps, self.centered


@dataclass(frozen=True)
class Activation:
    """If it is `gated`, the function of the first half of its input multiplies the second half."""

    function: Function
    name: str | None  # in `c/interface.h`
    gated: bool

    @classmethod
    def of(cls, module: nn.Module, gated: bool = False) -> "Activation":
        name = _NAMES.get(type(module).__name__)
        return cls(_IN_TORCH[name] if name else module, name, gated)

    def __call__(self, x: Tensor) -> Tensor:
        if not self.gated:
            return self.function(x)
        gate, value = x.chunk(2, dim=-1)
        return self.function(gate) * value


@dataclass(frozen=True)
class Sublayer:
    """`norm`, `first`, what mixes positions or the activation, `last`, and a residual connection."""

    norm: Function
    first: Function
    last: Function
    scale: float = 1.0  # of attention's scores


@dataclass(frozen=True)
class Layer:
    self_attention: Sublayer  # first: queries, keys and values
    feed_forward: Sublayer
    activation: Activation
    cross_attention: Sublayer | None = None  # first: queries
    memory: Function | None = None  # the encoder's output → keys and values
    position_bias: PositionBias | None = None  # where each layer has its own, in place of the stack's


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder. The residual stream is [tokens, width] in float32, whatever the weights are."""

    embed: Callable[[Tensor, Any], Tensor]  # (ids [rows, n], the position of the first) → [rows, n, width]
    layers: list[Layer]
    final: Function
    norm_first: bool
    heads: int
    position_bias: PositionBias | None = None

    def run(self, x: Tensor, to_itself: Attend, to_source: Attend | None = None) -> Tensor:
        """All the layers, without `final`. The decoders differ only in how they keep keys and attend to them."""
        for index, layer in enumerate(self.layers):
            for sublayer, attend in ((layer.self_attention, to_itself), (layer.cross_attention, to_source)):
                if sublayer is not None:
                    assert attend is not None
                    x = self.apply(sublayer, x, partial(attend, index, sublayer.scale))
            x = self.apply(layer.feed_forward, x, layer.activation)
        return x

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
    # These two serve our own kernels, and differ from their defaults in int8 only.
    key_type: torch.dtype = torch.float32  # what keys and values are kept in
    unrounded_output: Tensor | None = None  # the weight of `output`
