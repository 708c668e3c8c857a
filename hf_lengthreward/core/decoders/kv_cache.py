"""The KV caches of self-attention. Reordering the beam copies no keys or values in either.

Hypotheses share most of their past, so each token's keys and values are written once, to one entry of the cache.
In `PooledKVCache` all sentences share a pool of entries, and `KVIndex` lists those of each hypothesis.
In `MaskedKVCache`, which suits long prompts, each sentence has its own entries, and a hypothesis has a mask over them.
Both reuse an entry once no hypothesis reads it.
"""

import copy
import warnings
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..forks import Lock
from ..models.network import PositionBias, Stack
from .decoder import sentence_spans

_SPARE_ENTRIES = 32
_probe_lock = Lock()


class KVIndex:
    """Which entries of a pool each hypothesis reads. The C kernels use it too."""

    def __init__(self, rows: int) -> None:
        self.paths = np.zeros((rows, 0), dtype=np.int64)  # [rows, length]: the entry of each token so far
        self.capacity = 0
        self._free = np.zeros(0, dtype=np.int64)

    @property
    def length(self) -> int:
        return self.paths.shape[1]

    def reorder(self, rows: np.ndarray) -> None:
        self.paths = self.paths[rows]

    def extend(self) -> None:
        """Give each row an entry for its next token."""
        rows = len(self.paths)
        if len(self._free) < rows:
            self._collect(rows)
        self.paths = np.ascontiguousarray(np.concatenate([self.paths, self._free[:rows, None]], axis=1))
        self._free = self._free[rows:]

    def _collect(self, rows: int) -> None:
        used = np.zeros(self.capacity, dtype=bool)
        used[self.paths] = True
        needed = int(used.sum()) + rows
        if needed > self.capacity:
            self.capacity = max(needed * 3 // 2 + 2 * rows, 128)
            used = np.pad(used, (0, self.capacity - len(used)))
        self._free = np.flatnonzero(~used)

    def grown(self, pool: Tensor) -> Tensor:
        """`pool` [entries, ...] with room for every entry."""
        if pool.shape[0] == self.capacity:
            return pool
        larger = pool.new_empty(self.capacity, *pool.shape[1:])
        larger[: len(pool)] = pool
        return larger


class PooledKVCache:
    """Self-attention in torch, over one pool for each layer."""

    def __init__(self, decoder: Stack, index: KVIndex, device: torch.device, hidden: np.ndarray | None = None) -> None:
        """`hidden` [rows, n] is true at those of the first tokens that nothing may attend to."""
        self._decoder, self._index, self._device, self._hidden = decoder, index, device, hidden
        self._pools: dict[int, Tensor] = {}  # layer → [entries, keys and values, heads, head width]

    def reorder(self, rows: np.ndarray) -> None:
        self._index.reorder(rows)
        self._hidden = None if self._hidden is None else self._hidden[rows]

    def extend(self) -> None:
        """Begin a step."""
        self._index.extend()
        self._paths = torch.from_numpy(self._index.paths).to(self._device)
        self._bias: Tensor | None = None  # [rows or 1, heads or 1, 1, length]
        self._bias_from: tuple[PositionBias | None, torch.dtype] | None = None
        self._pattern: Tensor | None = None

    def attend(self, layer: int, scale: float, projected: Tensor) -> Tensor:
        """Store the new keys and values, and attend to each row's past. `projected` is [rows, 3 · width]."""
        parts = projected.unflatten(-1, (3, self._decoder.heads, -1))
        pool = self._pools[layer] = self._index.grown(self._pools[layer] if layer in self._pools else parts[:0, 1:])
        if (origin := (self._decoder.bias_of(layer), projected.dtype)) != self._bias_from:
            self._bias, self._bias_from, self._pattern = self._new_bias(*origin), origin, None
        pool[self._paths[:, -1]] = parts[:, 1:]  # MPS has no index_copy_ before torch 2.8
        in_place = pool.is_cpu and pool.dtype == torch.float32 and _sparse_products_work()
        attend = self._attend_in_place if in_place else self._attend_to_copy
        return attend(parts[:, 0], pool, scale).reshape(len(parts), -1)

    def _new_bias(self, position_bias: PositionBias | None, dtype: torch.dtype) -> Tensor | None:
        length = self._index.length
        bias = position_bias(1, length).to(dtype).contiguous()[None] if position_bias else None
        if self._hidden is None:
            return bias
        hidden = torch.from_numpy(np.pad(self._hidden, ((0, 0), (0, length)))[:, None, None, :length]).to(self._device)
        mask = hidden.to(dtype) * (torch.finfo(dtype).min / 2)  # finite, since padding may see nothing at all
        return mask if bias is None else mask + bias

    def _attend_to_copy(self, query: Tensor, pool: Tensor, scale: float) -> Tensor:
        keys, values = pool[self._paths].permute(2, 0, 3, 1, 4)  # each [rows, heads, length, head width]
        return F.scaled_dot_product_attention(query[:, :, None], keys, values, self._bias, scale=scale)

    def _attend_in_place(self, query: Tensor, pool: Tensor, scale: float) -> Tensor:
        """Read the pool where it lies: a sampled product for the scores, and a weighted bag for the values."""
        rows, heads, head_width = query.shape
        stored = pool.view(-1, head_width)
        keys, values = stored[:-heads], stored[heads:]  # so a key and its value have the same index
        if self._pattern is None:  # one row for each head of each row, one column for each head of each entry
            columns = (self._paths[:, None, :] * 2 * heads + torch.arange(heads)[:, None]).flatten()
            starts = torch.arange(0, len(columns) + 1, self._index.length)
            bias = query.new_zeros(()) if self._bias is None else self._bias[:, :, 0]
            biases, shape = bias.expand(rows, heads, self._index.length).flatten(), (rows * heads, len(keys))
            self._pattern = torch.sparse_csr_tensor(starts, columns, biases.contiguous(), shape, check_invariants=False)
        scores = torch.sparse.sampled_addmm(self._pattern, query.reshape(-1, head_width), keys.T, alpha=scale).values()
        weights = scores.view(-1, self._index.length).softmax(-1).flatten()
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


class MaskedKVCache:
    """Self-attention in which all the hypotheses of a sentence share one read of its prompt."""

    def __init__(self, lengths: np.ndarray, device: torch.device, shared: list[Tensor]) -> None:
        """Make room for prompts of these `lengths`. They follow the `shared` keys, if there are any."""
        self._device, self._shared = device, shared
        self._sentences, self._capacity = len(lengths), int(lengths.max())
        self._owners = np.arange(len(lengths))  # each row's sentence
        self._sees = np.arange(self._capacity) < lengths[:, None]  # [rows, entries]
        self.layers: list[Tensor] = []  # for each layer, [keys and values, key heads, sentences, entries, head width]

    def read(self, sentences: np.ndarray, entries: np.ndarray) -> None:
        """The next rows to attend are these tokens of the prompts, in order."""
        self._lay_out(sentences, entries, np.arange(self._capacity) <= entries[:, None])

    def grow(self, parents: np.ndarray) -> None:
        """The next rows to attend each add a token to one of the last rows."""
        owners, sees = self._owners[parents], self._sees[parents]
        starts, widths = sentence_spans(owners)
        used = np.logical_or.reduceat(sees, starts)
        if not np.array_equal(owners[starts], np.arange(self._sentences)):
            kept = torch.from_numpy(owners[starts]).to(self._device)
            for layer, stored in enumerate(self.layers):
                self.layers[layer] = stored.index_select(2, kept)
        if (missing := int((used.sum(1) + widths).max()) - self._capacity) > 0:
            more = missing + _SPARE_ENTRIES + self._capacity // 8
            for layer, stored in enumerate(self.layers):
                self.layers[layer] = F.pad(stored, (0, 0, 0, more))
            sees, used = (np.pad(mask, ((0, 0), (0, more))) for mask in (sees, used))
        self._sentences, self._capacity = used.shape
        self._owners, rows = np.arange(len(starts)).repeat(widths), np.arange(len(owners))
        entries = np.argsort(used, axis=1, kind="stable")[self._owners, rows - starts[self._owners]]
        sees[rows, entries] = True
        self._sees = sees
        self._lay_out(self._owners, entries, sees)

    def _lay_out(self, owners: np.ndarray, entries: np.ndarray, sees: np.ndarray) -> None:
        """Arrange the rows as [sentences, width]. A spare place repeats some row, and its result is dropped."""
        widths = np.bincount(owners, minlength=self._sentences)
        filled = np.arange(widths.max()) < widths[:, None]
        rows = (filled.cumsum() - 1).clip(0)
        hidden = ~sees[rows, : np.flatnonzero(sees.any(0))[-1] + 1].reshape(*filled.shape, 1, -1)
        self._hidden = torch.from_numpy(hidden).to(self._device)  # [sentences, width, 1, entries in use]
        self._places = tuple(torch.from_numpy(np.stack([owners, entries])).to(self._device))
        self._ragged = [
            torch.from_numpy(x).to(self._device) for x in (rows, np.flatnonzero(filled)) if not filled.all()
        ]
        self._bias: Tensor | None = None

    def attend(self, layer: int, scale: float, query: Tensor, new: Tensor) -> Tensor:
        """Store `new` [rows, keys and values, key heads, head width], and attend with [rows, heads, head width]."""
        key_heads, head_width = new.shape[2:]
        if layer == len(self.layers):
            self.layers.append(new.new_zeros(2, key_heads, self._sentences, self._capacity, head_width))
        self.layers[layer][:, :, self._places[0], self._places[1]] = new.permute(1, 2, 0, 3)
        query = query.index_select(0, self._ragged[0]) if self._ragged else query
        # All the queries that read one head of one sentence form one matrix.
        grouped = query.unflatten(1, (key_heads, -1)).transpose(0, 1).reshape(key_heads, -1, head_width)
        mixed = self._mix(layer, grouped * scale).view(key_heads, len(query), -1).transpose(0, 1).flatten(1)
        return mixed.index_select(0, self._ragged[1]) if self._ragged else mixed

    def _mix(self, layer: int, query: Tensor) -> Tensor:
        sentences, width, _, extent = self._hidden.shape
        keys, values = self.layers[layer].flatten(1, 2)[:, :, :extent]
        if self._bias is None:
            bias = query.new_zeros(len(query), sentences, width, query.shape[1] // (sentences * width), extent)
            self._bias = bias.masked_fill_(self._hidden, -torch.inf).view(len(keys), -1, extent)
        scores = torch.baddbmm(self._bias, query.reshape(len(keys), -1, query.shape[2]), keys.mT)
        if not self._shared:
            return torch.bmm(scores.softmax(-1), values)
        shared_keys, shared_values = self._shared[layer]
        weights = torch.cat([scores.view(*query.shape[:2], extent), query @ shared_keys.mT], dim=-1).softmax(-1)
        mixed = torch.bmm(weights.view(*scores.shape[:2], -1)[..., :extent], values)
        return mixed.view(query.shape).baddbmm_(weights[..., extent:], shared_values)

    def branched(self, sentences: np.ndarray) -> "MaskedKVCache":
        """A cache whose rows are these prompts. No row writes over a prompt, so the two can share their tensors."""
        branch = copy.copy(self)
        branch.layers, branch._owners, branch._sees = list(self.layers), sentences, self._sees[sentences]
        return branch
