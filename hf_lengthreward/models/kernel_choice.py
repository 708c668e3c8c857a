"""Which products a CPU uses, and whether int8 is worth its rounding there."""

import time
from functools import cache

import torch
import torch.nn.functional as F

from . import simd
from .kernels import Kernel, Prepare, best_of_torch
from .panels import Panels, int8_panels

_CLEAR_GAIN = 0.9  # of the other's time. Less of a gain than this may be noise.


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
