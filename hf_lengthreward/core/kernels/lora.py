"""PEFT's LoRA layers as plain linear ones. Nothing here changes a layer, or imports PEFT."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Term(NamedTuple):
    """What one adapter adds to a layer's output: `scale · up(down(x))`."""

    down: nn.Linear
    up: nn.Linear
    scale: float


@dataclass(frozen=True, eq=False)
class Merged:
    """Stands in for a linear layer: the `base` with its `terms`."""

    base: nn.Linear
    terms: tuple[Term, ...]

    @cached_property
    def weight(self) -> Tensor:
        weight = self.base.weight.detach()
        for down, up, scale in self.terms:
            weight = weight.float().addmm(up.weight.detach().float(), down.weight.detach().float(), alpha=scale)
        return weight.to(self.base.weight.dtype)

    @cached_property
    def bias(self) -> Tensor | None:
        biases = [(self.base.bias, 1.0), *((up.bias, scale) for _, up, scale in self.terms)]
        parts = [bias.detach().float() * scale for bias, scale in biases if bias is not None]
        return torch.stack(parts).sum(0).to(self.base.weight.dtype) if parts else None

    def forward(self, x: Tensor) -> Tensor:
        """As PEFT computes it, which takes no copy of the weights."""
        y = self.base.forward(x)
        for down, up, scale in self.terms:
            y = y + up.forward(down.forward(x.to(down.weight.dtype))) * scale
        return y.to(x.dtype)


Linear = nn.Linear | Merged


def is_lora(module: Any) -> bool:
    return (type(module).__module__, type(module).__name__) == ("peft.tuners.lora.layer", "Linear")


def is_plain_lora(layer: Any) -> bool:
    """Whether `merged` computes what this LoRA layer's `forward` would."""
    has_variant = any(name in layer.lora_variant for name in layer.active_adapters)  # such as DoRA
    unmerges = layer.disable_adapters and layer.merged  # its forward begins by changing the weights
    return type(layer.base_layer) is nn.Linear and not (has_variant or unmerges)


def merged(layer: Any) -> Linear:
    """A linear or LoRA layer, with the adapters that are active now."""
    terms: tuple[Term, ...] = ()
    if is_lora(layer):
        names = () if layer.disable_adapters or layer.merged else layer.active_adapters
        terms = tuple(Term(layer.lora_A[x], layer.lora_B[x], layer.scaling[x]) for x in names if x in layer.lora_A)
        layer = layer.base_layer
    return Merged(layer, terms) if terms else layer


def base_of(layer: Linear) -> nn.Linear:
    return layer.base if isinstance(layer, Merged) else layer
