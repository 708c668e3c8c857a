"""Which matrix product a CPU uses, in float32 or int8: ours, or else the best of torch's with prepared weights."""

import time
import warnings
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from ..forks import Lock
from . import simd
from .simd import Panels, int8_panels

Function = Callable[[Tensor], Tensor]
Kernel = Callable[[Tensor, Tensor | None], Tensor]  # (inputs [rows, in], bias [out]) → [rows, out]
Prepare = Callable[[Tensor], Kernel]  # weight [out, in] → its kernel

_MOST_ROWS, _ROW_STEP = 256, 4
_CLEAR_GAIN = 0.9  # of the other's time. Less of a gain than this may be noise.
_lock = Lock()


def _packed_kernel(weight: Tensor) -> Kernel:
    """oneDNN's product, with the weights laid out once in the order in which it reads them."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 128)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return _in_few_shapes(lambda x, bias: multiply(x, packed, bias, "none", [], ""))


def _in_few_shapes(kernel: Kernel) -> Kernel:
    """oneDNN compiles and keeps about 1 MB of code for each number of rows, so give it few different numbers."""

    def padded(x: Tensor, bias: Tensor | None) -> Tensor:
        spare = -len(x) % _ROW_STEP if len(x) > _ROW_STEP else 0
        return kernel(F.pad(x, (0, 0, 0, spare)), bias)[: len(x)] if spare else kernel(x, bias)

    def in_parts(x: Tensor, bias: Tensor | None) -> Tensor:
        if len(x) <= _MOST_ROWS:
            return padded(x, bias)
        return torch.cat([padded(part, bias) for part in x.split(_MOST_ROWS)])

    return in_parts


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
    return _in_few_shapes(_scaled_by_row(lambda x: multiply(x.add_(128.5).to(torch.uint8), 1.0, 0, *rest)))


def _works(prepare: Prepare, tolerance: float) -> bool:
    """These kernels are private to torch and absent from some builds, so each is tried against a plain product."""
    weight, x = torch.arange(256, dtype=torch.float32).sin().view(8, 32), torch.ones(3, 32, dtype=torch.float32).triu()
    try:
        return torch.allclose(prepare(weight)(x, None), x @ weight.T, atol=tolerance)
    except (AttributeError, NotImplementedError, RuntimeError, TypeError):
        return False


@cache
def best_of_torch(int8: bool) -> Prepare | None:
    choices, tolerance = ((_fbgemm_int8_kernel, _onednn_int8_kernel), 0.2) if int8 else ((_packed_kernel,), 1e-4)
    with _lock:  # the trial changes the warning filters
        return next((prepare for prepare in choices if _works(prepare, tolerance)), None)


def best_kernel(int8: bool) -> Prepare | None:
    """None if there is no kernel for int8, or none for float32 that beats torch's plain product."""
    if simd.library is None:
        return best_of_torch(int8)
    if int8:
        return int8_panels
    return None if not _known_to_be_fast() and _beats(_plain, Panels) else Panels


def int8_pays() -> bool:
    """Whether `fast` should use it. Some builds of torch have only a slow stand-in for an int8 kernel."""
    int8 = best_kernel(int8=True)
    return int8 is not None and (_known_to_be_fast() or _beats(int8, best_kernel(int8=False) or _plain))


def _known_to_be_fast() -> bool:
    """Our kernels have been measured on x86. Elsewhere torch may have better hardware, such as a Mac's matrix unit."""
    return simd.library is not None and simd.build.name.startswith("avx") and simd.torchs_threads() is not None


def _plain(weight: torch.Tensor) -> Kernel:
    return lambda x, bias: F.linear(x, weight, bias)


@cache
def _beats(challenger: Prepare, holder: Prepare) -> bool:
    """Times both on a layer of a usual size, for one sentence's rows and a batch's. They take turns."""
    weight = torch.arange(2048 * 512, dtype=torch.float32, device="cpu").sin().view(2048, 512)
    kernels, least = (challenger(weight), holder(weight)), [float("inf")] * 2
    for _ in range(5):
        for index, kernel in enumerate(kernels):
            start = time.perf_counter()
            for rows in (4, 128):
                kernel(weight[:rows], None)
            least[index] = min(least[index], time.perf_counter() - start)
    return least[0] < _CLEAR_GAIN * least[1]
