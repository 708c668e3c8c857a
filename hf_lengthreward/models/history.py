"""Self-attention in torch, over the pools of keys that `Slots` describes."""

import warnings
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from ..forks import Lock
from .network import PositionBias, Stack
from .slots import Slots

_probe_lock = Lock()


class History:
    def __init__(self, decoder: Stack, slots: Slots, device: torch.device) -> None:
        self._decoder, self._slots, self._device = decoder, slots, device
        self._pools: dict[int, Tensor] = {}  # layer → [slots, keys and values, heads, head width]

    def extend(self) -> None:
        """Begin a step."""
        self._slots.extend()
        self._paths = torch.from_numpy(self._slots.paths).to(self._device)
        self._bias: Tensor | None = None  # [heads, 1, length]
        self._bias_from: PositionBias | None = None
        self._pattern: Tensor | None = None

    def attend(self, layer: int, scale: float, projected: Tensor) -> Tensor:
        """Store the new keys and values, and attend to each row's past. `projected` is [rows, 3 · width]."""
        parts = projected.unflatten(-1, (3, self._decoder.heads, -1))
        pool = self._pools[layer] = self._slots.grown(self._pools[layer] if layer in self._pools else parts[:0, 1:])
        position_bias = self._decoder.bias_of(layer)
        if position_bias is not self._bias_from or (self._bias is not None and self._bias.dtype != projected.dtype):
            self._bias = position_bias and position_bias(1, self._slots.length).to(projected.dtype).contiguous()
            self._bias_from, self._pattern = position_bias, None
        pool.index_copy_(0, self._paths[:, -1], parts[:, 1:])
        in_place = pool.is_cpu and pool.dtype == torch.float32 and _sparse_products_work()
        attend = self._attend_in_place if in_place else self._attend_to_copy
        return attend(parts[:, 0], pool, scale).reshape(len(parts), -1)

    def _attend_to_copy(self, query: Tensor, pool: Tensor, scale: float) -> Tensor:
        keys, values = pool[self._paths].permute(2, 0, 3, 1, 4)  # each [rows, heads, length, head width]
        bias = None if self._bias is None else self._bias[None]
        return F.scaled_dot_product_attention(query[:, :, None], keys, values, bias, scale=scale)

    def _attend_in_place(self, query: Tensor, pool: Tensor, scale: float) -> Tensor:
        """Read the pool where it lies: a sampled product for the scores, and a weighted bag for the values."""
        rows, heads, head_width = query.shape
        stored = pool.view(-1, head_width)
        keys, values = stored[:-heads], stored[heads:]  # so a key and its value have the same index
        if self._pattern is None:  # one row for each head of each row, one column for each head of each slot
            columns = (self._paths[:, None, :] * 2 * heads + torch.arange(heads)[:, None]).flatten()
            starts = torch.arange(0, len(columns) + 1, self._slots.length)
            bias = query.new_zeros(()) if self._bias is None else self._bias[:, 0]
            biases, shape = bias.expand(rows, heads, self._slots.length).flatten(), (rows * heads, len(keys))
            self._pattern = torch.sparse_csr_tensor(starts, columns, biases.contiguous(), shape, check_invariants=False)
        scores = torch.sparse.sampled_addmm(self._pattern, query.reshape(-1, head_width), keys.T, alpha=scale).values()
        weights = scores.view(-1, self._slots.length).softmax(-1).flatten()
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
