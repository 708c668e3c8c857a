"""A model's linear layers as functions, and the store that keeps copies of their weights fresh."""

import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor, nn

from hf_lengthreward.errors import InputError

from ..forks import Lock
from . import simd
from .lora import Linear, Merged, base_of
from .products import Function, Kernel, Prepare, best_kernel, int8_pays
from .simd import Borrowed, Panels, Screened, int8_panels

# Copies that only save time may take this share of the size of the model, or these bytes if that is more.
_SHARE_FOR_COPIES, _BYTES_FOR_COPIES = 0.25, 128 * 2**20
# The matrices that every step reads are copied too, if they all fit into this. That saves up to a fifth of the time.
_BYTES_FOR_A_STEP = 256 * 2**20
_LEAST_SCREENED_BYTES = 16 * 2**20  # a smaller output layer stays in the CPU's cache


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


def kernel_for(dtype: torch.dtype, int8: bool) -> Prepare | None:
    """What a CPU multiplies weights of this type with, or None for torch's plain product."""
    if dtype is torch.bfloat16 and not int8:
        return Panels if best_kernel(int8) is Panels else None
    return best_kernel(int8) if dtype is torch.float32 else None


class Products:
    """Turns the linear layers of `model` into functions, for one call.

    Our kernels read the weights where they are. A copy is kept where there is no other way: for int8, for a layer with
    an adapter, and for torch's kernels. It is also kept where it is much faster, as long as there is room.
    """

    def __init__(self, model: nn.Module, int8: bool, best: int | None = None) -> None:
        """With `best`, the search reads only so many of each row's highest logits."""
        self._model, self._int8, self._best = model, int8, best
        self._of_a_step = _addresses_to_copy(model, with_output=best is None)
        self._takes_kernels = int8 or kernel_for(model.dtype, int8) is not None  # type: ignore[arg-type]
        self._has_relu = any(type(module) is nn.ReLU for module in model.modules())
        self._room = max(_SHARE_FOR_COPIES * sum(x.nbytes for x in model.parameters()), _BYTES_FOR_COPIES)

    def __call__(self, *layers: Linear, bias: Tensor | None = None) -> Function:
        """The function that applies `layers` to one input, joins their outputs, and adds a further `bias`."""
        weight = base_of(layers[0]).weight
        prepare = kernel_for(weight.dtype, self._int8) if weight.is_cpu and self._takes_kernels else None
        if self._int8 and (prepare is None or self._model.dtype != torch.float32):
            raise InputError("int8 needs a float32 model on a CPU, and a build of torch with int8 kernels")
        # Even small weights get a kernel: the last bits of a plain product change with their place in memory.
        if prepare is None or (kernel := self._kernel(layers, prepare)) is None:
            return plain_product(*layers, bias=bias)
        joined = joined_bias(layers, bias)
        return PreparedProduct(kernel, None if joined is None else joined.float())

    def screened(self, output: Function, layer: Linear) -> Function:
        """The `output` function of `layer`, which need give only each row's `best` logits, if that is set."""
        weight = base_of(layer).weight.detach()
        if not (isinstance(output, PreparedProduct) and isinstance(output.kernel, Borrowed) and simd.takes(weight)):
            return output
        if not _LEAST_SCREENED_BYTES <= weight.nbytes <= 4 * self._room:
            return output
        self._room -= weight.nbytes // 4  # in every call, so that the other copies are the same in all
        if self._best is not None and int8_pays():
            with suppress(MemoryError):
                rounded = _fresh_kernel(self._model, _key((layer,), int8_panels), (layer,), int8_panels)
                return replace(output, kernel=Screened(weight, cast(Panels, rounded), self._best))
        return output

    def _kernel(self, layers: tuple[Linear, ...], prepare: Prepare) -> Kernel | None:
        weights = [base_of(layer).weight.detach() for layer in layers]
        key = _key(layers, prepare)
        borrows = prepare is Panels and not any(isinstance(x, Merged) for x in layers) and Borrowed.takes(*weights)
        if not borrows or self._sets_room_aside(weights) or weights[0].data_ptr() in self._of_a_step:
            try:
                return _fresh_kernel(self._model, key, layers, prepare)
            except (MemoryError, RuntimeError):  # the copy does not fit
                if self._int8:
                    raise
        with _lock:
            _prepared.get(self._model, {}).pop(key, None)
        return Borrowed(*weights) if borrows else None

    def _sets_room_aside(self, weights: list[Tensor]) -> bool:
        """A copy pays in two cases, each of which makes a step read far fewer bytes. It changes no bit of a result."""
        first = weights[0]
        halves = all(map(_seems_to_fit_bfloat16, weights))
        skips_zeros = self._has_relu and len(weights) == 1 and first.shape[1] > first.shape[0]  # it follows a ReLU
        size = sum(weight.nbytes for weight in weights) // (1 + halves)
        if not (halves or skips_zeros) or size > self._room:
            return False
        self._room -= size
        return True


def _addresses_to_copy(model: Any, with_output: bool) -> set[int]:
    """The matrices that every step reads, if they are few enough. An output layer that is screened needs no copy."""
    if not model.config.is_encoder_decoder:
        return set()
    layers = [each.weight for each in model.get_decoder().modules() if isinstance(each, nn.Linear)]
    output = model.get_output_embeddings().weight
    if output.nbytes + sum(weight.nbytes for weight in layers) > _BYTES_FOR_A_STEP:
        return set()
    return {weight.data_ptr() for weight in [*layers, *[output] * with_output]}


def _key(layers: tuple[Linear, ...], prepare: Prepare) -> tuple:
    return *(id(base_of(layer)) for layer in layers), prepare, simd.library


def _seems_to_fit_bfloat16(weight: Tensor) -> bool:
    """Float32 weights that were trained in bfloat16 do. A few rows tell; packing looks at them all."""
    return weight.dtype is torch.float32 and not (weight.numpy()[:: len(weight) // 4 + 1].view("u4") & 0xFFFF).any()


def plain_product(*layers: Linear, bias: Tensor | None = None) -> Function:
    """The same with torch's plain product, and no copy of the weights."""
    dtype = base_of(layers[0]).weight.dtype
    return lambda x: _plain(x.to(dtype), layers) if bias is None else _plain(x.to(dtype), layers).add_(bias)


def joined_bias(layers: tuple[Linear, ...], further: Tensor | None) -> Tensor | None:
    if further is None and all(layer.bias is None for layer in layers):
        return None
    weights = [base_of(layer).weight for layer in layers]
    parts = zip(layers, weights, strict=True)
    joined = torch.cat([x.new_zeros(len(x)) if each.bias is None else each.bias.expand(len(x)) for each, x in parts])
    joined = joined.to(weights[0].dtype)
    return joined if further is None else joined.add_(further)


def _plain(x: Tensor, layers: tuple[Linear, ...]) -> Tensor:
    outputs = [layer.forward(x) for layer in layers]
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)


def _fresh_kernel(model: nn.Module, key: tuple, layers: tuple[Linear, ...], prepare: Prepare) -> Kernel:
    # Version counters miss writes through `.data`, which is how adapters are merged, so every call reads the weights
    # themselves. That costs about as much as one step of one sentence.
    checksums = [*map(_checksums, layers)]
    with _lock:
        store = _prepared.setdefault(model, {})
        if key not in store or store[key].checksums != checksums:
            store.pop(key, None)
            weight = (layers[0].weight if len(layers) == 1 else torch.cat([x.weight for x in layers])).detach()
            store[key] = _Prepared([weakref.ref(base_of(layer)) for layer in layers], checksums, prepare(weight))
        return store[key].kernel


def _checksums(layer: Linear) -> tuple:
    terms = layer.terms if isinstance(layer, Merged) else ()
    weights = [base_of(layer).weight, *(part.weight for term in terms for part in (term.down, term.up))]
    return *((x.shape, x.dtype, _checksum(x.detach().float())) for x in weights), *(term.scale for term in terms)


def _checksum(weight: Tensor) -> int | bytes:
    if simd.takes(weight):
        return simd.checksum(weight)
    # The bits of a product with one fixed vector. A change that leaves them alone is below float32's rounding.
    return weight.mv(_probe(weight.shape[1])).numpy().tobytes()


@cache
def _probe(size: int) -> Tensor:
    return torch.rand(size, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu") + 0.5
