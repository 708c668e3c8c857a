"""The decoder for GPUs and for `torch.compile`: rectangular tensors, a preallocated KV cache, and few operations.

`step` is a pure function of those tensors. It appends the keys of a sentence's hypotheses to that sentence's columns of
the cache, and a mask says which columns are a hypothesis's own past. So reordering the beam moves a mask and no keys.
`GpuDecoder` does the bookkeeping on the host: which place each row has, and when the buffers grow or shrink.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..kernels.linear import joined_bias
from ..kernels.products import Function
from ..models.network import Network, Norm, Stack, Sublayer
from .decoder import sentence_spans
from .encoder import trimmed
from .native import NativeDecoder, read_network

WIDEST = 32  # a row's attention costs width · length, so wider beams are better off with `NativeDecoder`
_ALIGNED = 32  # fused attention wants lengths that are multiples of 8, and builds a plan for each length
_SUBLAYERS = ("self_attention", "cross_attention", "feed_forward")

ByLayer = Tensor | list[Tensor]  # for each layer: [keys and values, sentences, heads, length, head width]


class Shape(NamedTuple):
    sentences: int
    width: int  # rows of each
    source: int
    columns: int

    @property
    def tokens(self) -> int:
        """How many tokens' keys the buffers hold. Their memory is proportional to this."""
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
    """Whole numbers that come from the host, all in one transfer. A place is `sentence · width + rank`."""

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


class GpuDecoder(NativeDecoder):
    """Gives each sentence the same number of places, so that all tensors are rectangular.

    A sentence with fewer rows fills its spare places with its first row. A finished sentence keeps its places until
    half of the sentences have finished, since shrinking the cache copies all its keys.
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
        self._places = np.arange(len(sentences))  # each row's place
        self._positions = np.zeros(0, dtype=np.int64)  # each column's step
        self._length, prompts = 0, self._prompts[sentences]
        for end in range(prompts.shape[1]):
            scores = self._advance(prompts[:, : end + 1], 0, np.arange(len(sentences)))
        return scores

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        return self._advance(tokens[:, None], self._length, parents)

    def _advance(self, ids: np.ndarray, start: int, parents: np.ndarray) -> Tensor:
        """Read the last of each row's `ids`, the first of which is at position `start`."""
        owners, ranks = np.divmod(self._places[parents], self._shape.width)
        starts, widths = sentence_spans(owners)
        old, kept, used = self._shape, owners[starts], len(self._positions)
        new = self._shape_for(Shape(len(kept), int(widths.max()), self._source_length, used + int(widths.max())))
        moves = self._must_move(new)
        homes, old_width = (np.arange(len(kept)), max(old.width, new.width)) if moves else (kept, old.width)

        self._places = homes.repeat(widths) * new.width + np.arange(len(owners)) - starts.repeat(widths)
        rows = np.zeros((new.sentences, new.width), dtype=np.int64)  # each place's row
        rows[homes] = starts[:, None]
        rows.flat[self._places] = np.arange(len(owners))
        sources = (np.arange(new.sentences) * old_width)[:, None].repeat(new.width, axis=1)
        sources[homes] += ranks[rows[homes]]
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
    at_once = isinstance(new, Tensor) and isinstance(old, Tensor)
    pairs: Any = [(new, old)] if at_once else zip(new, old, strict=True)
    for to, origin in pairs:
        to[..., : len(sentences), :, :length, :] = origin[..., :length, :].index_select(-4, sentences)


def _aligned(length: int) -> int:
    return -(-length // _ALIGNED) * _ALIGNED


@dataclass(frozen=True)
class Dense:
    """Layers that share an input, as one product."""

    weight: Tensor
    bias: Tensor | None

    @classmethod
    def of(cls, *layers: nn.Linear, bias: Tensor | None = None) -> "Dense":
        weight = layers[0].weight if len(layers) == 1 else torch.cat([layer.weight for layer in layers])
        return cls(weight, layers[0].bias if len(layers) == 1 and bias is None else joined_bias(layers, bias))

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x.to(self.weight.dtype), self.weight, self.bias)


@torch.no_grad()
def read_dense(model: Any) -> Network:
    """The network in as few operations as eager torch allows. It is read at every call, so it is never stale."""
    network = read_network(model, product=Dense.of)
    return replace(network, decoder=_folded(network.decoder))


class _FoldedStack(Stack):
    """Its `x` is in the weights' type and already holds the bias of `last`, so one operation does both additions."""

    def apply(self, sublayer: Sublayer, x: Tensor, middle: Function) -> Tensor:
        assert isinstance(sublayer.last, Dense)
        return sublayer.norm(x.addmm_(middle(sublayer.first(x)), sublayer.last.weight.T))


def _folded(stack: Stack) -> Stack:
    """Saves an operation in each sublayer of a model that normalises after it, such as Marian.

    The bias of `last` moves into the bias of the norm before the sublayer. `first` must not see it, so its own bias is
    changed to take it out again.
    """
    parts: list[Any] = [getattr(layer, name) for layer in stack.layers for name in _SUBLAYERS]
    products = [product for part in parts for product in (part.first, part.last)]
    if stack.norm_first or any(each.bias is None or each.weight.dtype != products[0].weight.dtype for each in products):
        return stack
    dtype, shifts = products[0].weight.dtype, [part.last.bias for part in parts]

    def fold(part: Any, next_shift: Tensor | int) -> Sublayer:
        first = Dense(part.first.weight, torch.addmv(part.first.bias, part.first.weight, part.last.bias, alpha=-1))
        norm = Norm(part.norm.weight.to(dtype), (part.norm.bias + next_shift).to(dtype), part.norm.eps)
        return Sublayer(norm, first, Dense(part.last.weight, None), part.scale)

    folded = map(fold, parts, [*shifts[1:], 0])
    layers = [replace(layer, **{name: next(folded) for name in _SUBLAYERS}) for layer in stack.layers]  # type: ignore[arg-type]
    changes: dict[str, Any] = {
        "layers": layers,
        "embed": lambda ids, start: (stack.embed(ids, start) + shifts[0]).to(dtype),
    }
    return _FoldedStack(**vars(stack) | changes)
