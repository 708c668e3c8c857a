"""The last product of a native decoder: from its states to scores for the whole vocabulary."""

import numpy as np
import torch
from torch import Tensor

from . import simd
from .linear import PreparedProduct
from .network import Network
from .panels import Panels

RESCORED = 16  # in int8, so many of each row's best tokens get their scores in float32
# The C library maps larger blocks afresh at every step, and the page faults then cost a tenth of the time.
_LARGEST_REUSED_BYTES = 30 * 2**20


class OutputLayer:
    """Gives log-probabilities, or logits unless `normalize`. On a CPU, each call overwrites the last one's scores."""

    def __init__(self, network: Network, normalize: bool) -> None:
        self._network, self._normalize = network, normalize
        self._scores = np.empty(0, dtype=np.float32)

    def __call__(self, x: Tensor) -> Tensor:
        output = self._network.output
        if not x.is_cpu:
            return output(x).log_softmax(-1, dtype=torch.float32) if self._normalize else output(x).float()
        if isinstance(output, PreparedProduct) and isinstance(output.kernel, Panels):
            logits = output.kernel(x, output.bias, self._room_for(len(x)))
            if (weight := self._network.unrounded_output) is not None:
                return simd.rescore_(logits, x.contiguous(), weight, output.bias, RESCORED, self._normalize)
            return simd.log_softmax_(logits) if self._normalize else logits
        parts = -(-len(x) // max(64, _LARGEST_REUSED_BYTES // (4 * self._network.vocabulary)))
        if parts == 1 and not self._normalize:
            return output(x).float()
        scores = self._room_for(len(x))
        for rows, out in zip(x.tensor_split(parts), scores.tensor_split(parts), strict=True):
            if self._normalize:
                torch.log_softmax(output(rows).float(), -1, out=out)
            else:
                out.copy_(output(rows))
        return scores

    def _room_for(self, rows: int) -> Tensor:
        size = rows * self._network.vocabulary
        if len(self._scores) < size:  # NumPy asks for huge pages, which speed up a product's scattered writes
            block = np.empty(size + 16, dtype=np.float32)
            self._scores = block[-block.ctypes.data % 64 // 4 :]  # from the start of a cache line
        return torch.from_numpy(self._scores[:size].reshape(rows, -1))
