"""Calls the kernels in `c/`, which `c/interface.h` describes. Where there are none, the callers use torch.

C checks nothing, so every tensor must be one that `takes` accepts, unless a function says otherwise.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builds import Build, best_build, ffi

_POINTER = ffi and ffi.typeof("void *")


@cache
def torchs_threads() -> int | None:
    """The address of the function that starts a team in torch's OpenMP, if this torch has one."""
    start_team = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return start_team and ctypes.cast(start_team, ctypes.c_void_p).value


def connected(build: Build) -> Any:
    """The build's library, set to work on torch's threads."""
    if build.library and torchs_threads():
        build.library.use_threads(ffi.cast(_POINTER, torchs_threads()))
    return build.library


build = best_build()
library: Any = connected(build)


def takes(x: Tensor) -> bool:
    return library is not None and x.is_cpu and x.dtype is torch.float32 and x.is_contiguous()


def address(x: Tensor | np.ndarray | None) -> Any:
    """The caller must keep `x` alive while C reads it."""
    if isinstance(x, np.ndarray):
        return ffi.cast(_POINTER, ffi.from_buffer(x))
    return ffi.NULL if x is None else ffi.cast(_POINTER, x.data_ptr())


def check(failed: int) -> None:
    if failed:
        raise MemoryError("a kernel found no memory")


def checksum(x: Tensor) -> int:
    return library.checksum(address(x), x.numel(), torch.get_num_threads())


def normalize(x: Tensor, norm: tuple) -> Tensor:
    """`norm` has the fields of C's `Norm`, for the last dimension of `x`."""
    out, width = torch.empty_like(x), x.shape[-1]
    library.normalize(ffi.new("Norm *", norm), address(x), x.numel() // width, width, address(out))
    return out


def log_softmax_(scores: Tensor, *, keep_banned: bool = False) -> Tensor:
    """With `keep_banned`, a row that is all −∞ stays so."""
    library.log_softmax(address(scores), *scores.shape, keep_banned, torch.get_num_threads())
    return scores


def rescore_(scores: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, count: int, normalize: bool) -> Tensor:
    """Replace the best `count` of each row of `scores` with their entries in `x @ weight.T + bias`.

    If it is to `normalize`, `log_softmax_` follows.
    """
    assert scores.shape == (len(x), len(weight)) and x.shape[1] == weight.shape[1]
    rest = x.shape[1], address(weight), address(bias), count, normalize, torch.get_num_threads()
    check(library.rescore(address(scores), *scores.shape, address(x), *rest))
    return scores


def top(
    scores: Tensor, totals: np.ndarray, starts: np.ndarray, widths: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each sentence's best `count` of `totals[row] + scores[row, token]`, and their `row · vocabulary + token`."""
    best, places = np.empty((len(starts), count), np.float32), np.empty((len(starts), count), np.int64)
    rows: list[np.ndarray] = [np.ascontiguousarray(totals, np.float32)]
    rows += [np.ascontiguousarray(each, np.int64) for each in (starts, widths)]
    rest = len(starts), count, address(best), address(places), torch.get_num_threads()
    library.top(address(scores), scores.shape[1], *map(address, rows), *rest)
    return best, places


class Panels:
    """A `weight` [outputs, inputs] on the CPU, laid out for the products in `c/products.h`. Call it to multiply."""

    def __init__(self, weight: Tensor, int8: bool = False) -> None:
        self._library, self.shape = library, (weight.shape[0], weight.shape[1])
        weight = weight.float().contiguous()
        packed = self._library.pack(address(weight), *weight.shape, int8, torch.get_num_threads())
        check(not packed)
        self.packed = ffi.gc(packed, self._library.release)

    def __call__(self, x: Tensor, bias: Tensor | None, out: Tensor | None = None) -> Tensor:
        outputs, inputs = self.shape
        if x.shape[-1] != inputs or x.dtype is not torch.float32 or not x.is_cpu:
            raise RuntimeError(f"a layer with {inputs} inputs got {x.dtype} {tuple(x.shape)} on {x.device}")
        x, out = x.contiguous(), x.new_empty(*x.shape[:-1], outputs) if out is None else out
        rest = x.numel() // inputs, address(bias), address(out), torch.get_num_threads()
        check(self._library.multiply(self.packed, address(x), *rest))
        return out


class Borrowed(Panels):
    """The same, to the last bit, from `weights` that follow each other. It reads them where they are."""

    def __init__(self, *weights: Tensor) -> None:
        assert self.takes(*weights)
        self._library, self.shape = library, (sum(map(len, weights)), weights[0].shape[1])
        self._weights = [weight.detach() for weight in weights]  # their memory stays, even if the model is converted
        parts = ffi.new("Part[]", [(address(weight), len(weight)) for weight in self._weights])
        borrowed = library.borrow(parts, len(weights), self.shape[1], weights[0].dtype is torch.bfloat16)
        check(not borrowed)
        self.packed = ffi.gc(borrowed, library.release)

    @staticmethod
    def takes(*weights: Tensor) -> bool:
        dtype, inputs = weights[0].dtype, weights[0].shape[1]
        alike = all(x.is_cpu and x.is_contiguous() and x.dtype is dtype and x.shape[1] == inputs for x in weights)
        return alike and len(weights) <= 3 and inputs % 16 == 0 and dtype in (torch.float32, torch.bfloat16)


class Screened(Panels):
    """A float32 `weight` for one decode that reads only each row's best `count` scores. Those have the exact bits.

    The other scores come from `rounded`, its int8 copy, and are lower. If that leaves too many contenders to save any
    time, it is given up.
    """

    def __init__(self, weight: Tensor, rounded: Panels, count: int) -> None:
        self._exact, self._weight, self._count, self.shape = Borrowed(weight), weight, count, rounded.shape
        self.rounded: Panels | None = rounded
        assert takes(weight) and weight.shape == rounded.shape

    def __call__(self, x: Tensor, bias: Tensor | None, out: Tensor | None = None) -> Tensor:
        if (rounded := self.rounded) is not None:
            out = rounded(x := x.contiguous(), bias, out)
            rows, weights = x.numel() // self.shape[1], (rounded.packed, address(self._weight), address(bias))
            # Each contender reads its own weights. The whole product reads them all once, and its rows add little.
            limits = self._count, self.shape[0] * (16 + rows) // 32, torch.get_num_threads()
            if not library.screen(address(out), rows, address(x), *weights, *limits):
                return out
            self.rounded = None
        return self._exact(x, bias, out)


def int8_panels(weight: Tensor) -> Panels:
    return Panels(weight, int8=True)
