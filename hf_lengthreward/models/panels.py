"""Weights laid out for the products in `c/products.h`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from . import simd

_FLOAT32, _BFLOAT16, _INT8 = range(3)


class Panels:
    """A kernel for `weight` [outputs, inputs]."""

    def __init__(self, weight: Tensor, int8: bool = False) -> None:
        self._library, (self._outputs, self._inputs) = simd.library, weight.shape
        weight = weight.float().contiguous()
        panel = self._library.panel_width()
        weight = F.pad(weight, (0, -self._inputs % 16 if int8 else 0, 0, -self._outputs % panel))
        self._no_bias = scales = sums = weight.new_zeros(len(weight))
        if int8:
            scales = weight.abs().amax(1).clamp_min(1e-30) / self._library.weight_levels()
            levels = weight.div_(scales[:, None]).round_()
            kind, sums, weight = _INT8, levels.sum(1) * scales, levels.to(torch.int8).view(torch.int32)
        elif (weight.view(torch.int16)[:, ::2] == 0).all():
            kind, weight = _BFLOAT16, weight.bfloat16()  # it was trained so: the same numbers in half the bytes
        else:
            kind = _FLOAT32
        self._tensors = weight.unflatten(0, (-1, panel)).mT.contiguous(), scales, sums
        self._arguments = self._inputs, kind, *(tensor.data_ptr() for tensor in self._tensors)

    def __call__(self, x: Tensor, bias: Tensor | None, out: Tensor | None = None) -> Tensor:
        if x.shape[-1] != self._inputs or x.dtype is not torch.float32 or not x.is_cpu:
            raise RuntimeError(f"a layer with {self._inputs} inputs got {x.dtype} {tuple(x.shape)} on {x.device}")
        if bias is None:
            bias = self._no_bias
        elif spare := len(self._no_bias) - bias.shape[0]:
            bias = F.pad(bias, (0, spare))
        x, out = x.contiguous(), x.new_empty(*x.shape[:-1], self._outputs) if out is None else out
        rest = bias.data_ptr(), self._outputs, out.data_ptr(), torch.get_num_threads()
        simd.check(self._library.multiply(x.data_ptr(), x.numel() // self._inputs, *self._arguments, *rest))
        return out


def int8_panels(weight: Tensor) -> Panels:
    return Panels(weight, int8=True)
