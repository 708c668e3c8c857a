"""The self-attention cache for long prompts: one table of keys for each sentence, of which each row sees a part.

A prompt's tokens and those of all its hypotheses each have one slot. Reordering the rows copies their masks and no
keys, and a slot that no row sees any more is used again.
"""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_SPARE_SLOTS = 32


class Tree:
    def __init__(self, lengths: np.ndarray, device: torch.device, shared: list[Tensor]) -> None:
        """Make room for prompts of these `lengths`. They follow the `shared` keys, if there are any."""
        self._device, self._shared = device, shared
        self._sentences, self._capacity = len(lengths), int(lengths.max())
        self._owners = np.arange(len(lengths))  # each row's place among the tables
        self._sees = np.arange(self._capacity) < lengths[:, None]  # [rows, slots]
        self.tables: list[Tensor] = []  # for each layer, [keys and values, key heads, sentences, slots, head width]

    def read(self, sentences: np.ndarray, slots: np.ndarray) -> None:
        """The next rows to attend are these tokens of the prompts, in order."""
        self._lay_out(sentences, slots, np.arange(self._capacity) <= slots[:, None])

    def grow(self, parents: np.ndarray) -> None:
        """The next rows to attend each add a token to one of the last rows."""
        owners, sees = self._owners[parents], self._sees[parents]
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        widths, used = np.diff(starts, append=len(owners)), np.logical_or.reduceat(sees, starts)
        if not np.array_equal(owners[starts], np.arange(self._sentences)):
            kept = torch.from_numpy(owners[starts]).to(self._device)
            for layer, table in enumerate(self.tables):
                self.tables[layer] = table.index_select(2, kept)
        if (missing := int((used.sum(1) + widths).max()) - self._capacity) > 0:
            more = missing + _SPARE_SLOTS + self._capacity // 8
            for layer, table in enumerate(self.tables):
                self.tables[layer] = F.pad(table, (0, 0, 0, more))
            sees, used = (np.pad(mask, ((0, 0), (0, more))) for mask in (sees, used))
        self._sentences, self._capacity = used.shape
        self._owners, rows = np.arange(len(starts)).repeat(widths), np.arange(len(owners))
        slots = np.argsort(used, axis=1, kind="stable")[self._owners, rows - starts[self._owners]]
        sees[rows, slots] = True
        self._sees = sees
        self._lay_out(self._owners, slots, sees)

    def _lay_out(self, owners: np.ndarray, slots: np.ndarray, sees: np.ndarray) -> None:
        """Arrange the rows as [sentences, width]. A spare place repeats some row, and its result is dropped."""
        widths = np.bincount(owners, minlength=self._sentences)
        filled = np.arange(widths.max()) < widths[:, None]
        rows = (filled.cumsum() - 1).clip(0)
        hidden = ~sees[rows, : np.flatnonzero(sees.any(0))[-1] + 1].reshape(*filled.shape, 1, -1)
        self._hidden = torch.from_numpy(hidden).to(self._device)  # [sentences, width, 1, slots in use]
        self._places = tuple(torch.from_numpy(np.stack([owners, slots])).to(self._device))
        self._ragged = [
            torch.from_numpy(x).to(self._device) for x in (rows, np.flatnonzero(filled)) if not filled.all()
        ]
        self._bias: Tensor | None = None

    def attend(self, layer: int, scale: float, query: Tensor, new: Tensor) -> Tensor:
        """Store `new` [rows, keys and values, key heads, head width], and attend with [rows, heads, head width]."""
        key_heads, head_width = new.shape[2:]
        if layer == len(self.tables):
            self.tables.append(new.new_zeros(2, key_heads, self._sentences, self._capacity, head_width))
        self.tables[layer][:, :, self._places[0], self._places[1]] = new.permute(1, 2, 0, 3)
        query = query.index_select(0, self._ragged[0]) if self._ragged else query
        # All the queries that read one head of one table form one matrix.
        grouped = query.unflatten(1, (key_heads, -1)).transpose(0, 1).reshape(key_heads, -1, head_width)
        mixed = self._mix(layer, grouped * scale).view(key_heads, len(query), -1).transpose(0, 1).flatten(1)
        return mixed.index_select(0, self._ragged[1]) if self._ragged else mixed

    def _mix(self, layer: int, query: Tensor) -> Tensor:
        sentences, width, _, extent = self._hidden.shape
        keys, values = self.tables[layer].flatten(1, 2)[:, :, :extent]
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

    def branched(self, sentences: np.ndarray) -> "Tree":
        """A tree whose rows are these prompts. No row writes over a prompt, so the two can share their tables."""
        tree = copy.copy(self)
        tree.tables, tree._owners, tree._sees = list(self.tables), sentences, self._sees[sentences]
        return tree
