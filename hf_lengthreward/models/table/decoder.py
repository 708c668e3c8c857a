"""The host's side of the table: which place each row has, and when the buffers must grow or may shrink."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..native import NativeDecoder
from ..source import trimmed
from .step import Buffers, ByLayer, Plan, Shape, step

WIDEST = 32  # a row's attention costs width · length, so wider beams are better off with a tree
_ALIGNED = 32  # fused attention wants lengths that are multiples of 8, and builds a plan for each length


class TableDecoder(NativeDecoder):
    """Gives each sentence the same number of places, so that all tensors are rectangular.

    A sentence with fewer rows fills its spare places with its first row. A finished sentence keeps its places until
    half of the sentences have finished, since shrinking the table copies all its keys.
    """

    def start(self, sentences: np.ndarray) -> Tensor:
        decoder, rows = self._network.decoder, torch.from_numpy(sentences).to(self._device)
        encoded, real = trimmed(self._encoded[rows], self._mask[rows])
        encoded = encoded.masked_fill(~real[..., None], 0)
        source = [
            layer.memory(encoded).unflatten(-1, (2, decoder.heads, -1)).permute(2, 0, 3, 1, 4)
            for layer in decoder.layers
            if layer.memory
        ]
        source_mask = torch.where(real, 0.0, -torch.inf).to(source[0].dtype)[:, None, None]
        self._buffers = Buffers(source, source_mask, [each[..., :0, :] for each in source], source_mask[:, 0, 0, :0])
        self._shape, self._source_length = Shape(len(sentences), 1, real.shape[1], 0), real.shape[1]
        self._places = np.arange(len(sentences))  # each row's place in the table
        self._positions = np.zeros(0, dtype=np.int64)  # each column's step
        self._length, prompts = 0, self._prompts[sentences]
        for end in range(prompts.shape[1]):
            scores = self._advance(prompts[:, : end + 1], 0, np.arange(len(sentences)))
        return scores

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        return self._advance(tokens[:, None], self._length, parents)

    def _advance(self, ids: np.ndarray, start: int, parents: np.ndarray) -> Tensor:
        """Read the last of each row's `ids`, the first of which is at position `start`."""
        owners, slots = np.divmod(self._places[parents], self._shape.width)
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        widths, kept, used = np.diff(starts, append=len(owners)), owners[starts], len(self._positions)
        old = self._shape
        new = self._shape_for(Shape(len(kept), int(widths.max()), self._source_length, used + int(widths.max())))
        moves = self._must_move(new)
        homes, old_width = (np.arange(len(kept)), max(old.width, new.width)) if moves else (kept, old.width)

        self._places = homes.repeat(widths) * new.width + np.arange(len(owners)) - starts.repeat(widths)
        rows = np.zeros((new.sentences, new.width), dtype=np.int64)  # each place's row
        rows[homes] = starts[:, None]
        rows.flat[self._places] = np.arange(len(owners))
        sources = (np.arange(new.sentences) * old_width)[:, None].repeat(new.width, axis=1)
        sources[homes] += slots[rows[homes]]
        self._positions = np.concatenate([self._positions, np.full(new.width, self._length)])
        self._shape, self._length = new, self._length + 1

        wanted, read = self._sizes(len(owners))
        positions = np.pad(self._positions, (0, read - len(self._positions)))
        parts = [ids[rows], sources, used + np.arange(new.width), np.resize(self._places, wanted), positions, kept]
        joined = torch.from_numpy(np.concatenate([part.ravel() for part in parts])).to(self._device)
        *plan, sentences = joined.split([part.size for part in parts])
        if moves:
            self._move(sentences, old.width, used, new._replace(width=old_width))
        return self._run(Plan(*plan), start)[: len(owners)]

    def _run(self, plan: Plan, start: int) -> Tensor:
        scores, past_mask = step(self._network, self._buffers, plan, *self._inputs(plan, start), self._normalize)
        self._buffers = self._buffers._replace(past_mask=past_mask)
        return scores

    def _inputs(self, plan: Plan, start: int) -> tuple[Tensor, Sequence[Tensor]]:
        """What depends on the position: the embedded tokens, and the position biases."""
        decoder = self._network.decoder
        x = decoder.embed(plan.tokens.view(len(plan.parents), -1), start)[:, -1].contiguous()
        makers = dict.fromkeys(map(decoder.bias_of, range(len(decoder.layers))))
        dtype = self._buffers.past_mask.dtype
        return x, [bias(1, self._length).index_select(2, plan.positions).to(dtype) for bias in makers if bias]

    def _shape_for(self, needed: Shape) -> Shape:
        now = self._shape
        if needed.columns <= now.columns and 2 * needed.sentences > now.sentences:
            return now._replace(width=needed.width)
        columns = now.columns if needed.columns <= now.columns else _aligned(max(2 * needed.columns, 96))
        return needed._replace(source=_aligned(needed.source), columns=columns)

    def _must_move(self, new: Shape) -> bool:
        return new._replace(width=self._shape.width) != self._shape

    def _sizes(self, rows: int) -> tuple[int, int]:
        """How many rows of scores to compute, and how many columns to read."""
        return rows, _aligned(len(self._positions))

    def _allocate(self, shape: Shape) -> Buffers:
        return Buffers.of(shape, len(self._network.decoder.layers), self._buffers.source[0])

    def _move(self, sentences: Tensor, width: int, used: int, shape: Shape) -> None:
        """Copy `used` columns of these sentences, `width` rows each, to the first places of buffers of a new shape."""
        old, new, count, length = self._buffers, self._allocate(shape), len(sentences), self._source_length
        _copy(new.source, old.source, sentences, length)
        _copy(new.past, old.past, sentences, used)
        new.source_mask[:count, ..., length:] = -torch.inf
        new.source_mask[:count, ..., :length] = old.source_mask[sentences, ..., :length]
        masks = new.past_mask.unflatten(0, (shape.sentences, shape.width))
        masks[:count, :width, :used] = old.past_mask.unflatten(0, (len(old.source_mask), width))[sentences, :, :used]
        self._buffers = new


def _copy(new: ByLayer, old: ByLayer, sentences: Tensor, length: int) -> None:
    for to, origin in (
        [(new, old)] if isinstance(new, Tensor) and isinstance(old, Tensor) else zip(new, old, strict=True)
    ):
        to[..., : len(sentences), :, :length, :] = origin[..., :length, :].index_select(-4, sentences)


def _aligned(length: int) -> int:
    return -(-length // _ALIGNED) * _ALIGNED
