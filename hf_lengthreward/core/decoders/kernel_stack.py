"""A `Stack` for `c/layers.h`, which runs all its layers in one call."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels import simd
from ..kernels.builds import ffi
from ..kernels.linear import PreparedProduct
from ..kernels.simd import Panels
from ..models.network import Norm, Stack, Sublayer


def runs_in_c(stack: Stack) -> bool:
    """Whether C knows each part of it. C checks nothing, so the parts' sizes must also fit together."""
    width = _shape(stack.layers[0].feed_forward.first)[1]
    for layer in stack.layers:
        activation, cross = layer.activation, layer.cross_attention
        if activation.name is None or not _fits(layer.feed_forward, width, 1 + activation.gated, 1):
            return False
        if not _fits(layer.self_attention, width, 3, stack.heads):
            return False
        if cross and not (_fits(cross, width, 1, stack.heads) and _shape(layer.memory)[0] == 2 * _shape(cross.last)[1]):
            return False
    return True


def _fits(sublayer: Sublayer, width: int, parts: int, heads: int) -> bool:
    """`first` must give so many `parts` of the size that `last` takes."""
    (outputs, size), norm = _shape(sublayer.last), sublayer.norm
    fits = size > 0 and size % heads == 0 and outputs == width and _shape(sublayer.first) == (parts * size, width)
    return fits and isinstance(norm, Norm) and norm.runs_in_c(width)


def _shape(product: Any) -> tuple[int, int]:
    """Its outputs and inputs, or zeros if it is not one of C's."""
    kernel = product.kernel if isinstance(product, PreparedProduct) else None
    return kernel.shape if isinstance(kernel, Panels) else (0, 0)


class KernelStack:
    """Serves one thread. `runs_in_c` must accept the stack."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._width = stack, _shape(stack.layers[0].feed_forward.first)[1]
        self._norms: list[Norm] = []  # C points into these
        self._sublayers = ffi.new("Sublayer[]", [*self._described()])
        self._to_itself, self._to_source = (
            [each for each in self._sublayers if each.middle == _constant(kind)] for kind in ("TO_ITSELF", "TO_SOURCE")
        )
        self.sizes = [_shape(layer.self_attention.last)[1] for layer in stack.layers]  # of a token's keys in each

    def _described(self) -> Iterator[dict[str, Any]]:
        for layer in self._stack.layers:
            parts = layer.self_attention, layer.cross_attention, layer.feed_forward
            for part, middle in zip(parts, ("TO_ITSELF", "TO_SOURCE", layer.activation.name), strict=True):
                if part is not None:
                    yield self._fields(part) | {"middle": _constant(middle), "heads": self._stack.heads}

    def _fields(self, sublayer: Any) -> dict[str, Any]:
        self._norms.append(sublayer.norm.detached())
        first, last = ((each.kernel.packed, simd.address(each.bias)) for each in (sublayer.first, sublayer.last))
        return {"norm": self._norms[-1].fields(), "first": first, "last": last, "scale": sublayer.scale}

    def encode(self, x: Tensor, spans: np.ndarray) -> Tensor:
        """As an encoder. `spans` is [rows, 2]: the first row of each row's sentence, and how many rows that has."""
        longest = int(spans[:, 1].max())
        return self._run(x, {"spans": simd.address(spans), "longest_span": longest}, longest, longest)

    def step(
        self, x: Tensor, spans: np.ndarray, paths: np.ndarray, sources: Sequence[Tensor], pools: Sequence[Tensor]
    ) -> Tensor:
        """As a decoder. The `spans` are in each layer's `sources`, and the `paths` of entries in its `pools`."""
        for sublayer, keys in zip((*self._to_source, *self._to_itself), (*sources, *pools), strict=True):
            sublayer.keys, sublayer.halved = simd.address(keys), keys.dtype is torch.bfloat16
        assert len(x) == len(spans) == len(paths)
        rows = {"spans": simd.address(spans), "longest_span": int(spans[:, 1].max())}
        return self._run(x, rows | {"paths": simd.address(paths), "length": paths.shape[1]}, 1, paths.shape[1])

    def _run(self, x: Tensor, rows: dict[str, Any], queries: int, keys: int) -> Tensor:
        stack, out = self._stack, x.clone(memory_format=torch.contiguous_format)
        if not simd.takes(out) or out.shape[1:] != (self._width,):
            raise RuntimeError(f"a layer with {self._width} inputs got {x.dtype} {tuple(x.shape)} on {x.device}")
        makers = [stack.bias_of(index) for index in range(len(stack.layers))]
        biases = {maker: maker(queries, keys).float().contiguous() for maker in set(makers) if maker}
        assert all(bias.shape == (stack.heads, queries, keys) for bias in biases.values())
        for sublayer, maker in zip(self._to_itself, makers, strict=True):
            sublayer.position_bias = simd.address(maker and biases[maker])
        layers = self._sublayers, len(self._sublayers), stack.norm_first
        described = ffi.new("Rows *", rows | {"count": len(out)})
        simd.check(simd.library.run_layers(*layers, described, simd.address(out), torch.get_num_threads()))
        return out


@cache
def _constant(name: str) -> int:
    return ffi.typeof("enum Middle").relements[name]
