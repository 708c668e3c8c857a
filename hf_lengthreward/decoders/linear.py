"""Matrix products: plain, prepacked for the CPU, or in int8; and the store that keeps prepared weights fresh."""

import threading
import warnings
import weakref
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError

Function = Callable[[Tensor], Tensor]
Kernel = Callable[[Tensor, Tensor | None], Tensor]  # (inputs [rows, in], bias [out]) → [rows, out]
Prepare = Callable[[Tensor], Kernel]  # weight [out, in] → its kernel

# model → (layers' ids, kind of kernel) → (checksums of the weights, kernel). Nothing in a value refers to the model.
_prepared: weakref.WeakKeyDictionary[nn.Module, dict[tuple, tuple[Tensor, Kernel]]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def forget_prepared_weights(model: nn.Module) -> None:
    with _lock:
        _prepared.pop(model, None)


def product(model: nn.Module, *layers: nn.Linear, int8: bool) -> Function:
    """The function that applies `layers` of `model` to one input and joins their outputs."""
    weight = layers[0].weight
    on_cpu = weight.is_cpu and weight.dtype == model.dtype == torch.float32
    prepare = _best_kernel(int8) if on_cpu else None
    if prepare is None:
        if int8:
            raise InputError("int8 needs a float32 model on a CPU, and a build of torch with int8 kernels")
        return lambda x: _plain(x.to(weight.dtype), layers)
    kernel = _fresh_kernel(model, layers, prepare)
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    return lambda x: kernel(x.float(), bias)


def _plain(x: Tensor, layers: tuple[nn.Linear, ...]) -> Tensor:
    outputs = [F.linear(x, layer.weight, layer.bias) for layer in layers]
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)


def _fresh_kernel(model: nn.Module, layers: tuple[nn.Linear, ...], prepare: Prepare) -> Kernel:
    # Version counters miss writes through `.data`, which is how adapters are merged, so every call reads the weights
    # themselves. That costs about as much as one step of one sentence.
    checksums = torch.cat([_row_checksums(layer.weight) for layer in layers])
    key = (*map(id, layers), prepare)
    with _lock:
        store = _prepared.setdefault(model, {})
        if key not in store:
            weakref.finalize(layers[0], _drop, weakref.ref(model), key)
        if key not in store or not torch.equal(store[key][0], checksums):
            weight = torch.cat([layer.weight.detach() for layer in layers])
            store[key] = checksums, prepare(weight)
        return store[key][1]


def _drop(model: "weakref.ref[nn.Module]", key: tuple) -> None:
    """Free what was prepared for a layer that has been replaced."""
    if (owner := model()) is not None:
        _prepared.get(owner, {}).pop(key, None)


def _row_checksums(weight: Tensor) -> Tensor:
    """The bits of a product with one fixed vector. A change that leaves them alone is below float32's rounding."""
    return weight.detach().mv(_probe(weight.shape[1])).view(torch.int32)


@cache
def _probe(size: int) -> Tensor:
    return torch.rand(size, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu") + 0.5


def _packed_kernel(weight: Tensor) -> Kernel:
    """oneDNN's product, with the weights laid out once in the order in which it reads them."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 128)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda x, bias: multiply(x, packed, bias, "none", [], "")


def _int8_levels(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers, and a scale for each output. Without VNNI two products add up in 16 bits: 2 · 255 · 63 fits."""
    scales = weight.abs().amax(1).clamp_min(1e-30) / 63
    return (weight / scales[:, None]).round_().to(torch.int8), scales


def _scaled_by_row(multiply: Function) -> Kernel:
    """Feed `multiply` rows within ±127, each scaled on its own, so that no row depends on its neighbours."""

    def kernel(x: Tensor, bias: Tensor | None) -> Tensor:
        scales = x.abs().amax(1, keepdim=True).clamp_min_(1e-30).div_(127)
        y = multiply(x / scales)
        return y.mul_(scales) if bias is None else torch.addcmul(bias, y, scales, out=y)

    return kernel


def _fbgemm_int8_kernel(weight: Tensor) -> Kernel:
    """Up to twice as fast as oneDNN's on few rows. It needs quantised tensors, which torch has deprecated."""
    levels, scales = _int8_levels(weight)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*quantize")
        zeros = torch.zeros(len(weight), dtype=torch.int64)
        packed = torch.ops.quantized.linear_prepack(torch._make_per_channel_quantized_tensor(levels, scales, zeros, 0))
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
    return _scaled_by_row(lambda x: multiply(x, 1.0, 128, packed))


def _onednn_int8_kernel(weight: Tensor) -> Kernel:
    levels, scales = _int8_levels(weight)
    packed, zeros = torch.ops.onednn.qlinear_prepack(levels, None), torch.zeros(len(weight), dtype=torch.int64)
    # Activations are shifted by 128 to be unsigned. Undoing that in the bias is faster than a zero point.
    rest: tuple = (packed, scales, zeros, -128 * levels.sum(1) * scales, 1.0, 0, torch.float32, "none", [], "")
    multiply = torch.ops.onednn.qlinear_pointwise.default
    return _scaled_by_row(lambda x: multiply(x.add_(128.5).to(torch.uint8), 1.0, 0, *rest))


def _works(prepare: Prepare, tolerance: float) -> bool:
    """These kernels are private to torch and absent from some builds, so each is tried against a plain product."""
    weight, x = torch.arange(256, dtype=torch.float32).sin().view(8, 32), torch.ones(3, 32, dtype=torch.float32).triu()
    try:
        return torch.allclose(prepare(weight)(x, None), x @ weight.T, atol=tolerance)
    except (AttributeError, NotImplementedError, RuntimeError, TypeError):
        return False


@cache
def _best_kernel(int8: bool) -> Prepare | None:
    choices, tolerance = ((_fbgemm_int8_kernel, _onednn_int8_kernel), 0.2) if int8 else ((_packed_kernel,), 1e-4)
    with _lock:
        return next((prepare for prepare in choices if _works(prepare, tolerance)), None)
