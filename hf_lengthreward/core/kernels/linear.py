"""A model's linear layers as functions, and the store that keeps their prepared weights fresh."""

import weakref
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hf_lengthreward.errors import InputError

from ..forks import Lock
from . import simd
from .products import Function, Kernel, Prepare, best_kernel


@dataclass(frozen=True)
class _Prepared:
    """Nothing here keeps the model alive."""

    layers: list["weakref.ref[nn.Linear]"]
    checksums: list[tuple]
    kernel: Kernel


@dataclass(frozen=True)
class PreparedProduct:
    kernel: Kernel
    bias: Tensor | None

    def __call__(self, x: Tensor) -> Tensor:
        return self.kernel(x if x.dtype is torch.float32 else x.float(), self.bias)


# model → (the layers' ids, the kind of kernel) → what was prepared for them
_prepared: weakref.WeakKeyDictionary[nn.Module, dict[tuple, _Prepared]] = weakref.WeakKeyDictionary()
_lock = Lock()


def forget_prepared_weights(model: nn.Module) -> None:
    with _lock:
        _prepared.pop(model, None)


def forget_replaced_layers(model: nn.Module) -> None:
    with _lock:
        store = _prepared.get(model, {})
        for key in [key for key, kept in store.items() if any(layer() is None for layer in kept.layers)]:
            del store[key]


def product(model: nn.Module, *layers: nn.Linear, int8: bool, bias: Tensor | None = None) -> Function:
    """The function that applies `layers` of `model` to one input, joins their outputs, and adds a further `bias`."""
    weight = layers[0].weight
    on_cpu = weight.is_cpu and weight.dtype == model.dtype == torch.float32
    # Even small weights are packed: the last bits of a plain product change with their place in memory.
    prepare = best_kernel(int8) if on_cpu else None
    if int8 and prepare is None:
        raise InputError("int8 needs a float32 model on a CPU, and a build of torch with int8 kernels")
    if prepare is not None:
        try:
            return PreparedProduct(_fresh_kernel(model, layers, prepare), joined_bias(layers, bias))
        except (MemoryError, RuntimeError):  # no room for a second copy
            if int8:
                raise
    return plain_product(*layers, bias=bias)


def plain_product(*layers: nn.Linear, bias: Tensor | None = None) -> Function:
    """The same with the model's own weights, and no copy of them."""
    dtype = layers[0].weight.dtype
    return lambda x: _plain(x.to(dtype), layers) if bias is None else _plain(x.to(dtype), layers).add_(bias)


def joined_bias(layers: tuple[nn.Linear, ...], further: Tensor | None) -> Tensor | None:
    if further is None and all(layer.bias is None for layer in layers):
        return None
    joined = torch.cat(
        [x.weight.new_zeros(len(x.weight)) if x.bias is None else x.bias.expand(len(x.weight)) for x in layers]
    )
    return joined.to(layers[0].weight.dtype) if further is None else joined.to(layers[0].weight.dtype).add_(further)


def _plain(x: Tensor, layers: tuple[nn.Linear, ...]) -> Tensor:
    outputs = [F.linear(x, layer.weight, layer.bias) for layer in layers]
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)


def _fresh_kernel(model: nn.Module, layers: tuple[nn.Linear, ...], prepare: Prepare) -> Kernel:
    # Version counters miss writes through `.data`, which is how adapters are merged, so every call reads the weights
    # themselves. That costs about as much as one step of one sentence.
    checksums = [(layer.weight.shape, _checksum(layer.weight.detach())) for layer in layers]
    key = (*map(id, layers), prepare, simd.library)
    with _lock:
        store = _prepared.setdefault(model, {})
        if key not in store or store[key].checksums != checksums:
            store.pop(key, None)
            weight = (layers[0].weight if len(layers) == 1 else torch.cat([x.weight for x in layers])).detach()
            store[key] = _Prepared([*map(weakref.ref, layers)], checksums, prepare(weight))
        return store[key].kernel


def _checksum(weight: Tensor) -> int | bytes:
    if simd.takes(weight):
        return simd.checksum(weight)
    # The bits of a product with one fixed vector. A change that leaves them alone is below float32's rounding.
    return weight.mv(_probe(weight.shape[1])).numpy().tobytes()


@cache
def _probe(size: int) -> Tensor:
    return torch.rand(size, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu") + 0.5
