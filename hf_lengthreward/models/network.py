"""A Transformer as plain functions over a model's own weights. Each family describes itself in these terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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

    def __call__(self, *layers: nn.Linear) -> Function: ...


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


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder. The residual stream is [tokens, width] in float32, whatever the weights are."""

    embed: Callable[[Tensor, int], Tensor]  # (ids [rows, n], the position of the first) → [rows, n, width]
    layers: list[Layer]
    final: Function
    norm_first: bool
    heads: int
    attention_scale: float
    position_bias: Callable[[int, int], Tensor] | None = None  # (queries, keys) → [heads, the last queries, keys]

    def apply(self, sublayer: Sublayer, x: Tensor, middle: Function) -> Tensor:
        y = sublayer.last(middle(sublayer.first(sublayer.norm(x) if self.norm_first else x))).float().add_(x)
        return y if self.norm_first else sublayer.norm(y)


@dataclass(frozen=True)
class Network:
    encoder: Callable[[], Stack]  # read on demand: a caller may bring the encoder's output
    decoder: Stack
    output: Function  # the decoder's output → logits
    vocabulary: int


def activation(module: nn.Module) -> Function:
    return _ACTIVATIONS.get(type(module).__name__, module)
