"""One step as a pure function of preallocated tensors.

Each step appends the keys of a sentence's rows to that sentence's columns, and a mask says which columns are a row's
own past. So reordering the beam moves a mask and no keys, and a sentence's rows share one read of them.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network import Network, Stack

ByLayer = Tensor | list[Tensor]  # for each layer: [keys and values, sentences, heads, length, head width]


class Shape(NamedTuple):
    sentences: int
    width: int  # rows of each
    source: int
    columns: int


class Buffers(NamedTuple):
    source: ByLayer
    source_mask: Tensor  # [sentences, 1, 1, source]: 0, or −∞ at padding
    past: ByLayer
    past_mask: Tensor  # [sentences · width, columns]: 0 at the row's own past, else −∞

    @classmethod
    def of(cls, shape: Shape, layers: int, like: Tensor, *, apart: bool = False) -> "Buffers":
        """`like` is [..., heads, any length, head width]. A compiler writes in place to layers that are `apart`."""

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
    mask = read = past_mask[:, None, :, : len(plan.positions)]
    for index, layer in enumerate(decoder.layers):
        assert layer.cross_attention is not None
        mask = read + biases[index] if index < len(biases) else mask
        to_past = partial(_attend_to_past, decoder, buffers.past[index], plan.columns, mask)
        x = decoder.apply(layer.self_attention, x, to_past)
        x = decoder.apply(
            layer.cross_attention, x, partial(_attend, decoder, buffers.source[index], buffers.source_mask)
        )
        x = decoder.apply(layer.feed_forward, x, layer.activation)
    logits = network.output(decoder.final(x.index_select(0, plan.wanted)))
    return logits.log_softmax(-1, dtype=torch.float32) if normalize else logits.float(), past_mask.flatten(0, 1)


def _attend_to_past(decoder: Stack, past: Tensor, columns: Tensor, mask: Tensor, projected: Tensor) -> Tensor:
    parts = projected.view(past.shape[1], len(columns), 3, decoder.heads, -1)
    past.index_copy_(3, columns, parts[:, :, 1:].permute(2, 0, 3, 1, 4))
    return _attend(decoder, past[..., : mask.shape[-1], :], mask, projected[:, : projected.shape[1] // 3])


def _attend(decoder: Stack, both: Tensor, mask: Tensor, projected: Tensor) -> Tensor:
    query = projected.view(both.shape[1], -1, decoder.heads, both.shape[-1]).transpose(1, 2)
    mixed = F.scaled_dot_product_attention(query, both[0], both[1], mask, scale=decoder.attention_scale)
    return mixed.transpose(1, 2).reshape(projected.shape)
