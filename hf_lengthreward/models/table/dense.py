"""A network in as few operations as eager torch allows. It is read anew at every call, so it is never stale."""

from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..kernels import Function
from ..linear import joined_bias
from ..native import read_network
from ..network import Network, Norm, Stack, Sublayer

_SUBLAYERS = ("self_attention", "cross_attention", "feed_forward")


@dataclass(frozen=True)
class Dense:
    """Layers that share an input, as one product."""

    weight: Tensor
    bias: Tensor | None

    @classmethod
    def of(cls, *layers: nn.Linear, bias: Tensor | None = None) -> "Dense":
        weight = layers[0].weight if len(layers) == 1 else torch.cat([layer.weight for layer in layers])
        return cls(weight, layers[0].bias if len(layers) == 1 and bias is None else joined_bias(layers, bias))

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x.to(self.weight.dtype), self.weight, self.bias)


@torch.no_grad()
def read_dense(model: Any) -> Network:
    network = read_network(model, product=Dense.of)
    return replace(network, decoder=_folded(network.decoder))


class _FoldedStack(Stack):
    """Its `x` is in the weights' type and already holds the bias of `last`, so one operation does both additions."""

    def apply(self, sublayer: Sublayer, x: Tensor, middle: Function) -> Tensor:
        assert isinstance(sublayer.last, Dense)
        return sublayer.norm(x.addmm_(middle(sublayer.first(x)), sublayer.last.weight.T))


def _folded(stack: Stack) -> Stack:
    """Saves an operation in each sublayer of a model that normalises after it, such as Marian.

    The bias of `last` moves into the bias of the norm before the sublayer. `first` must not see it, so its own bias is
    changed to take it out again.
    """
    parts: list[Any] = [getattr(layer, name) for layer in stack.layers for name in _SUBLAYERS]
    products = [product for part in parts for product in (part.first, part.last)]
    if stack.norm_first or any(each.bias is None or each.weight.dtype != products[0].weight.dtype for each in products):
        return stack
    dtype, shifts = products[0].weight.dtype, [part.last.bias for part in parts]

    def fold(part: Any, next_shift: Tensor | int) -> Sublayer:
        first = Dense(part.first.weight, torch.addmv(part.first.bias, part.first.weight, part.last.bias, alpha=-1))
        norm = Norm(part.norm.weight.to(dtype), (part.norm.bias + next_shift).to(dtype), part.norm.eps)
        return Sublayer(norm, first, Dense(part.last.weight, None), part.scale)

    folded = map(fold, parts, [*shifts[1:], 0])
    layers = [replace(layer, **{name: next(folded) for name in _SUBLAYERS}) for layer in stack.layers]  # type: ignore[arg-type]
    changes: dict[str, Any] = {
        "layers": layers,
        "embed": lambda ids, start: (stack.embed(ids, start) + shifts[0]).to(dtype),
    }
    return _FoldedStack(**vars(stack) | changes)
