"""Weights laid out for the products in `c/products.h`."""

import torch
from torch import Tensor

from ..instruction_sets import ffi
from . import simd


class Panels:
    """A kernel for `weight` [outputs, inputs], which must be on the CPU."""

    def __init__(self, weight: Tensor, int8: bool = False) -> None:
        self._library, self.shape = simd.library, (weight.shape[0], weight.shape[1])
        weight = weight.float().contiguous()
        packed = self._library.pack(simd.address(weight), *weight.shape, int8, torch.get_num_threads())
        simd.check(not packed)
        self.packed = ffi.gc(packed, self._library.release)

    def __call__(self, x: Tensor, bias: Tensor | None, out: Tensor | None = None) -> Tensor:
        outputs, inputs = self.shape
        if x.shape[-1] != inputs or x.dtype is not torch.float32 or not x.is_cpu:
            raise RuntimeError(f"a layer with {inputs} inputs got {x.dtype} {tuple(x.shape)} on {x.device}")
        x, out = x.contiguous(), x.new_empty(*x.shape[:-1], outputs) if out is None else out
        rest = x.numel() // inputs, simd.address(bias), simd.address(out), torch.get_num_threads()
        simd.check(self._library.multiply(self.packed, simd.address(x), *rest))
        return out


def int8_panels(weight: Tensor) -> Panels:
    return Panels(weight, int8=True)
