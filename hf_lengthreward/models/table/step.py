"""One step as a pure function of preallocated tensors.

Each step appends the keys of a sentence's rows to that sentence's columns, and a mask says which columns are a row's
own past. So reordering the beam moves a mask and no keys, and a sentence's rows share one read of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network import Network

ByLayer = Tensor | list[Tensor]  # for each layer: [keys and values, sentences, heads, length, head width]


class Shape(NamedTuple):
    sentences: int
    width: int  # rows of each
    source: int
    columns: int

    @property
    def tokens(self) -> int:
        """How many have room for their keys, which is what the buffers' memory goes by."""
        return self.sentences * (self.source + self.columns)


class Buffers(NamedTuple):
    source: ByLayer
    source_mask: Tensor  # [sentences, 1, 1, source]: 0, or −∞ at padding
    past: ByLayer
    past_mask: Tensor  # [sentences · width, columns]: 0 at the row's own past, else −∞

    @classmethod
    def of(cls, shape: Shape, layers: int, like: Tensor, *, apart: bool = False) -> "Buffers":
        """`like` is [..., heads, any length, head width].

        With `apart`, each layer has a tensor of its own, which `torch.compile` needs to write to it without a copy.
        """

        def by_layer(length: int) -> ByLayer:
            size = 2, shape.sentences, like.shape[-3], length, like.shape[-1]
            return [like.new_zeros(size) for _ in range(layers)] if apart else like.new_zeros(layers, *size)

        source_mask = like.new_zeros(shape.sentences, 1, 1, shape.source)
        past_mask = like.new_full((shape.sentences * shape.width, shape.columns), -torch.inf)
        return cls(by_layer(shape.source), source_mask, by_layer(shape.columns), past_mask)


class Plan(NamedTuple):
    """Whole numbers that come from the host, all in one transfer. Places are those of the table, row by row."""

    tokens: Tensor  # [places]
    parents: Tensor  # [places]: places of the last step
    columns: Tensor  # [width]: where this step's keys go
    wanted: Tensor  # [rows]: the places whose scores the search wants
    positions: Tensor  # [columns to read]: the step that wrote each


def step(
    network: Network, buffers: Buffers, plan: Plan, x: Tensor, biases: Sequence[Tensor], normalize: bool
) -> tuple[Tensor, Tensor]:
    """The scores and the new `past_mask`. `biases` are [heads, 1, columns to read]: none, one, or one a layer."""
    decoder, sentences, width = network.decoder, len(buffers.source_mask), len(plan.columns)
    own = plan.columns.expand(sentences, width)[..., None]
    past_mask = buffers.past_mask.index_select(0, plan.parents).unflatten(0, (sentences, width)).scatter_(2, own, 0)
    read = past_mask[:, None, :, : len(plan.positions)]
    masks = [read + bias for bias in biases] or [read]

    def to_past(layer: int, scale: float, projected: Tensor) -> Tensor:
        past, parts = buffers.past[layer], projected.view(sentences, width, 3, decoder.heads, -1)
        past.index_copy_(3, plan.columns, parts[:, :, 1:].permute(2, 0, 3, 1, 4))
        queries = projected[:, : projected.shape[1] // 3]
        return _attend(past[..., : read.shape[-1], :], masks[layer % len(masks)], scale, queries)

    def to_source(layer: int, scale: float, queries: Tensor) -> Tensor:
        return _attend(buffers.source[layer], buffers.source_mask, scale, queries)

    x = decoder.run(x, to_past, to_source)
    logits = network.output(decoder.final(x.index_select(0, plan.wanted)))
    return logits.log_softmax(-1, dtype=torch.float32) if normalize else logits.float(), past_mask.flatten(0, 1)


def _attend(both: Tensor, mask: Tensor, scale: float, queries: Tensor) -> Tensor:
    _, sentences, heads, _, head_width = both.shape
    query = queries.view(sentences, -1, heads, head_width).transpose(1, 2)
    mixed = F.scaled_dot_product_attention(query, both[0], both[1], mask, scale=scale)
    return mixed.transpose(1, 2).reshape(queries.shape)
