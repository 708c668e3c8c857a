"""The self-attention cache of a native decoder, as a tree.

Hypotheses share most of their past. So each token's keys and values are written once, to a slot of a pool, and a row
is a list of slots. Reordering copies those lists and no keys; slots that no row uses any more are handed out again.
"""

import warnings
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..forks import Lock
from . import simd
from .network import PositionBias, Stack

_probe_lock = Lock()


class History:
    def __init__(self, decoder: Stack, rows: int, device: torch.device) -> None:
        self._decoder, self._device = decoder, device
        self._paths = np.zeros((rows, 0), dtype=np.int64)  # [rows, length]: the slot of each token so far
        self._free = np.zeros(0, dtype=np.int64)
        self._capacity = 0
        self._pools: dict[int, Tensor] = {}  # layer → [keys and values, slots, heads, head width]

    @property
    def length(self) -> int:
        return self._paths.shape[1]

    def reorder(self, rows: np.ndarray) -> None:
        self._paths = self._paths[rows]

    def extend(self) -> None:
        """Give each row a slot for its next token."""
        rows = len(self._paths)
        if len(self._free) < rows:
            self._collect(rows)
        self._paths = np.concatenate([self._paths, self._free[:rows, None]], axis=1)
        self._free = self._free[rows:]
        self._slots = torch.from_numpy(self._paths).to(self._device)
        self._bias: Tensor | None = None  # [heads, 1, length]
        self._bias_from: PositionBias | None = None
        self._pattern: Tensor | None = None

    def _collect(self, rows: int) -> None:
        used = np.zeros(self._capacity, dtype=bool)
        used[self._paths] = True
        needed = int(used.sum()) + rows
        if needed > self._capacity:
            self._capacity = max(needed * 3 // 2 + 2 * rows, 128)
            used = np.pad(used, (0, self._capacity - len(used)))
        self._free = np.flatnonzero(~used)

    def attend(self, layer: int, projected: Tensor) -> Tensor:
        """Store the new keys and values, and attend to each row's past. `projected` is [rows, 3 · width]."""
        pool = self._pool(layer, projected)
        position_bias = self._decoder.bias_of(layer)
        if position_bias is not self._bias_from or (self._bias is not None and self._bias.dtype != pool.dtype):
            self._bias = position_bias and position_bias(1, self.length).to(pool.dtype).contiguous()
            self._bias_from, self._pattern = position_bias, None
        if simd.takes(projected):
            return simd.attend_to_past(projected, pool, self._slots, self._bias, self._decoder.attention_scale)
        parts = projected.unflatten(-1, (3, self._decoder.heads, -1))
        pool[0].index_copy_(0, self._slots[:, -1], parts[:, 1])
        pool[1].index_copy_(0, self._slots[:, -1], parts[:, 2])
        in_place = pool.is_cpu and pool.dtype == torch.float32 and _sparse_products_work()
        return (self._attend_in_place if in_place else self._attend_to_copy)(parts[:, 0], pool).reshape(len(parts), -1)

    def _pool(self, layer: int, projected: Tensor) -> Tensor:
        old = self._pools.get(layer)
        if old is None or old.shape[1] < self._capacity:
            heads = self._decoder.heads
            self._pools[layer] = projected.new_empty(2, self._capacity, heads, projected.shape[1] // (3 * heads))
            if old is not None:
                self._pools[layer][:, : old.shape[1]] = old
        return self._pools[layer]

    def _attend_to_copy(self, query: Tensor, pool: Tensor) -> Tensor:
        keys, values = pool[:, self._slots].transpose(2, 3)  # each [rows, heads, length, head width]
        bias = None if self._bias is None else self._bias[None]
        return F.scaled_dot_product_attention(
            query[:, :, None], keys, values, bias, scale=self._decoder.attention_scale
        )

    def _attend_in_place(self, query: Tensor, pool: Tensor) -> Tensor:
        """Read the pool where it lies: a sampled product for the scores, and a weighted bag for the values."""
        rows, heads, head_width = query.shape
        if self._pattern is None:  # one row for each head of each row, one column for each head of each slot
            columns = (self._slots[:, None, :] * heads + torch.arange(heads)[:, None]).flatten()
            starts = torch.arange(0, len(columns) + 1, self.length)
            bias = query.new_zeros(()) if self._bias is None else self._bias[:, 0]
            values, shape = bias.expand(rows, heads, self.length).flatten(), (rows * heads, self._capacity * heads)
            self._pattern = torch.sparse_csr_tensor(starts, columns, values.contiguous(), shape, check_invariants=False)
        keys, values = pool.view(2, -1, head_width)
        scale = self._decoder.attention_scale
        scores = torch.sparse.sampled_addmm(self._pattern, query.reshape(-1, head_width), keys.T, alpha=scale).values()
        weights = scores.view(-1, self.length).softmax(-1).flatten()
        columns, starts = self._pattern.col_indices(), self._pattern.crow_indices()[:-1]
        return F.embedding_bag(columns, values, starts, mode="sum", per_sample_weights=weights)


@cache
def _sparse_products_work() -> bool:
    """Try a product with unsorted columns. This also takes torch's one notice that sparse tensors are in beta."""
    one = torch.ones(1, 1, dtype=torch.float32)
    with _probe_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Sparse")
        try:
            pattern = torch.sparse_csr_tensor([0, 2], [2, 0], one.new_ones(2), (1, 3), check_invariants=False)
            return torch.sparse.sampled_addmm(pattern, one, one.new_tensor([[3, 5, 7]])).values().tolist() == [8, 4]
        except RuntimeError:
            return False
