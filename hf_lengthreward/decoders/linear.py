"""Matrix products: plain, prepacked for the CPU, or in int8; and the store that keeps prepared weights fresh."""

import threading
import weakref
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError

Function = Callable[[Tensor], Tensor]
Kernel = Callable[[Tensor, Tensor | None], Tensor]  # (inputs [rows, in], bias [out]) → [rows, out]

# model → (layers' ids, int8) → (checksums of the weights, kernel). Nothing in a value refers to the model.
_prepared: weakref.WeakKeyDictionary[nn.Module, dict[tuple, tuple[Tensor, Kernel]]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def forget_prepared_weights(model: nn.Module) -> None:
    with _lock:
        _prepared.pop(model, None)


def product(model: nn.Module, *layers: nn.Linear, int8: bool) -> Function:
    """The function that applies `layers` of `model` to one input and joins their outputs."""
    weight = layers[0].weight
    on_cpu = weight.device.type == "cpu" and weight.dtype == torch.float32
    if int8 and not (on_cpu and _int8_works()):
        raise InputError("int8 needs a float32 model on a CPU, and a build of torch with oneDNN's int8 kernels")
    if not int8 and not (on_cpu and _packing_works()):
        forget_prepared_weights(model)
        return lambda x: _plain(x.to(weight.dtype), layers)
    kernel = _fresh_kernel(model, layers, int8)
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    return lambda x: kernel(x, bias)


def _plain(x: Tensor, layers: tuple[nn.Linear, ...]) -> Tensor:
    outputs = [F.linear(x, layer.weight, layer.bias) for layer in layers]
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)


def _fresh_kernel(model: nn.Module, layers: tuple[nn.Linear, ...], int8: bool) -> Kernel:
    # Version counters miss writes through `.data`, which is how adapters are merged, so every call reads the weights
    # themselves. That costs about as much as one step of one sentence.
    checksums = torch.cat([_row_checksums(layer.weight) for layer in layers])
    key = (*map(id, layers), int8)
    with _lock:
        store = _prepared.setdefault(model, {})
        if key not in store:
            weakref.finalize(layers[0], _drop, weakref.ref(model), key)
        if key not in store or not torch.equal(store[key][0], checksums):
            weight = torch.cat([layer.weight.detach() for layer in layers])
            store[key] = checksums, (_int8_kernel if int8 else _packed_kernel)(weight)
        return store[key][1]


def _drop(model: "weakref.ref[nn.Module]", key: tuple) -> None:
    """Free what was prepared for a layer that has been replaced."""
    if (owner := model()) is not None:
        _prepared.get(owner, {}).pop(key, None)


def _row_checksums(weight: Tensor) -> Tensor:
    weight = weight.detach().contiguous()
    in_pairs = weight.shape[1] % 2 == 0 and weight.storage_offset() % 2 == 0
    return weight.view(torch.int64 if in_pairs else torch.int32).sum(1)


def _packed_kernel(weight: Tensor) -> Kernel:
    """oneDNN's product, with the weights laid out once in the order in which it reads them."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 128)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda x, bias: multiply(x, packed, bias, "none", [], "")


def _int8_kernel(weight: Tensor) -> Kernel:
    """Weights scaled for each output and activations for each row, so no row depends on its neighbours."""
    # Without VNNI, pairs of products add up in 16 bits: 2 · 255 · 63 just fits.
    scales = weight.abs().amax(1).clamp_min(1e-30) / 63
    levels = (weight / scales[:, None]).round_().to(torch.int8)
    packed = torch.ops.onednn.qlinear_prepack(levels, None)
    # Activations are shifted by 128 to be unsigned. Undoing that in the bias is faster than a zero point.
    shift = -128 * levels.sum(1) * scales
    zeros, middle = torch.zeros(len(weight), dtype=torch.int64), torch.tensor(128.5)
    multiply = torch.ops.onednn.qlinear_pointwise.default

    def kernel(x: Tensor, bias: Tensor | None) -> Tensor:
        row_scales = x.abs().amax(1, keepdim=True).clamp_min_(1e-30).div_(127)
        unsigned = torch.addcdiv(middle, x, row_scales).to(torch.int16).to(torch.uint8)
        y = multiply(unsigned, 1.0, 0, packed, scales, zeros, shift, 1.0, 0, torch.float32, "none", [], "")
        return y.mul_(row_scales) if bias is None else torch.addcmul(bias, y, row_scales, out=y)

    return kernel


def _works(prepare: Callable[[Tensor], Kernel], tolerance: float) -> bool:
    """These kernels are private to torch and absent from some builds, so each is tried against a plain product."""
    weight, x = torch.arange(256, dtype=torch.float32).sin().view(8, 32), torch.ones(3, 32, dtype=torch.float32).triu()
    try:
        return torch.allclose(prepare(weight)(x, None), x @ weight.T, atol=tolerance)
    except (AttributeError, NotImplementedError, RuntimeError, TypeError):
        return False


@cache
def _packing_works() -> bool:
    return _works(_packed_kernel, 1e-4)


@cache
def _int8_works() -> bool:
    return _works(_int8_kernel, 0.2)
