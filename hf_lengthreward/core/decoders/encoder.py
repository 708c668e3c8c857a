"""The source side of a native decoder: the encoder, and the keys and values that cross-attention reads."""

from functools import lru_cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..callers import check_in
from ..models.network import PositionBias, Stack
from .decoder import sentence_spans
from .kernel_stack import KernelStack, runs_in_c

_TOKENS_IN_CACHE = 256  # a CPU encodes about so many at a time, so that what one layer writes is near for the next
_LONGEST_IN_C = 256  # past this, torch's attention is faster, since it is made of matrix products


class Padding:
    """Moves between padded sentences and their real tokens alone, so that no matrix product is spent on padding."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask  # [sentences, n], true at real tokens
        self._real = mask.flatten().nonzero()[:, 0]
        # Padding repeats a real token of its own sentence, so that one sentence's NaN cannot reach another.
        first = mask.sum(1).cumsum(0) - mask.sum(1)
        self._places = torch.maximum(mask.flatten().cumsum(0).view_as(mask) - 1, first[:, None]).flatten()
        self.any = len(self._real) < mask.numel()

    def remove(self, padded: Tensor) -> Tensor:
        flat = padded.flatten(0, 1)
        return flat.index_select(0, self._real) if self.any else flat

    def restore(self, tokens: Tensor) -> Tensor:
        return (tokens.index_select(0, self._places) if self.any else tokens).unflatten(0, self.mask.shape)

    def spans(self) -> np.ndarray:
        """[sentences, 2]: where each one's real tokens start among those of all, and how many it has."""
        lengths = self.mask.sum(1).numpy()
        return np.column_stack([lengths.cumsum() - lengths, lengths])

    def has_gaps(self) -> bool:
        """Whether a sentence has padding between its real tokens."""
        return bool((F.pad(self.mask, (1, 1)).diff().sum(1) > 2).any())

    def bias(self) -> Tensor:
        """[sentences, 1, 1, n]: what to add to attention scores."""
        return torch.where(self.mask, 0.0, -torch.inf)[:, None, None, :]


def trimmed(source: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Both without the columns at the end that are all padding."""
    longest = int(mask.any(0).nonzero().max()) + 1
    return source[:, :longest], mask[:, :longest]


def encode(encoder: Stack, ids: Tensor, mask: Tensor) -> Tensor:
    """The encoder's output [sentences, n, width]. What it holds at padding means nothing."""
    length = mask.shape[1]
    count = max(1, _TOKENS_IN_CACHE // length) if ids.is_cpu else len(ids)
    in_c = length <= _LONGEST_IN_C and runs_in_c(encoder) and not Padding(mask).has_gaps()
    run = partial(_run_in_c, KernelStack(encoder)) if in_c else partial(_run_in_torch, encoder)
    parts = []
    for part, padding in zip(ids.split(count), map(Padding, mask.split(count)), strict=True):
        check_in()
        parts.append(padding.restore(encoder.final(run(padding.remove(encoder.embed(part, 0)), padding))))
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _run_in_c(encoder: KernelStack, x: Tensor, padding: Padding) -> Tensor:
    spans = padding.spans()
    return encoder.encode(x, spans.repeat(spans[:, 1], axis=0))


def _run_in_torch(encoder: Stack, x: Tensor, padding: Padding) -> Tensor:
    length = padding.mask.shape[1]

    @lru_cache(1)
    def bias(position_bias: PositionBias | None) -> Tensor:
        return padding.bias() + position_bias(length, length).contiguous() if position_bias else padding.bias()

    def attend(layer: int, scale: float, projected: Tensor) -> Tensor:
        query, key, value = padding.restore(projected).unflatten(-1, (3, encoder.heads, -1)).permute(2, 0, 3, 1, 4)
        added = bias(encoder.bias_of(layer)).to(query.dtype)
        mixed = F.scaled_dot_product_attention(query, key, value, added, scale=scale)
        return padding.remove(mixed.transpose(1, 2).flatten(2))

    return encoder.run(x, attend)


class CrossAttentionCache:
    """Each layer's keys and values of the source: one copy a sentence, however wide the beam."""

    def __init__(self, decoder: Stack, encoded: Tensor, padding: Padding) -> None:
        self._padded = padding.any
        self._keys, self._values = [], []  # for each layer, [sentences, heads, n, head width]
        for layer in decoder.layers:
            check_in()
            assert layer.memory is not None
            both = padding.restore(layer.memory(encoded)).unflatten(-1, (2, decoder.heads, -1)).permute(2, 0, 3, 1, 4)
            self._keys.append(both[0].contiguous())
            self._values.append(both[1].contiguous())
        self._bias = padding.bias().to(self._keys[0].dtype).repeat(1, decoder.heads, 1, 1)
        self._owners = np.arange(len(self._bias))  # each row's place among the keys
        self._ragged: tuple[Tensor, Tensor] | None = None  # the rows padded to one width, and where each is

    def attend(self, layer: int, scale: float, projected: Tensor) -> Tensor:
        if self._ragged is None:
            return self._attend_evenly(layer, scale, projected)
        padded, places = self._ragged
        return self._attend_evenly(layer, scale, projected.index_select(0, padded)).index_select(0, places)

    def _attend_evenly(self, layer: int, scale: float, projected: Tensor) -> Tensor:
        keys, values = self._keys[layer], self._values[layer]
        sentences, heads, _, head_width = keys.shape
        query = projected.view(sentences, -1, heads, head_width).transpose(1, 2)  # a sentence's rows are its queries
        if keys.is_cpu and keys.dtype == torch.float32:
            scores = torch.baddbmm(self._bias.flatten(0, 1), query.flatten(0, 1), keys.flatten(0, 1).mT, alpha=scale)
            mixed = torch.bmm(scores.softmax(-1), values.flatten(0, 1)).view(query.shape)
        else:
            bias = self._bias if self._padded else None  # the fastest GPU kernel takes no mask
            mixed = F.scaled_dot_product_attention(query, keys, values, bias, scale=scale)
        return mixed.transpose(1, 2).reshape(projected.shape)

    def reorder(self, parents: np.ndarray) -> None:
        owners = self._owners[parents]
        starts, widths = sentence_spans(owners)
        self._keep(owners[starts])
        self._owners, self._ragged = np.arange(len(starts)).repeat(widths), None
        if len(owners) < len(starts) * widths.max():
            ranks = np.arange(widths.max())
            filled = ranks < widths[:, None]
            padded, places = (starts[:, None] + ranks * filled).ravel(), np.flatnonzero(filled)
            self._ragged = (
                torch.from_numpy(padded).to(self._bias.device),
                torch.from_numpy(places).to(self._bias.device),
            )

    def _keep(self, sentences: np.ndarray) -> None:
        """Only sentences that change places are copied."""
        moved = np.flatnonzero(sentences != np.arange(len(sentences)))
        if len(moved):
            places, origins = (torch.from_numpy(x).to(self._bias.device) for x in (moved, sentences[moved]))
            for tensor in (self._bias, *self._keys, *self._values):
                tensor[places] = tensor.index_select(0, origins)  # MPS has no index_copy_ before torch 2.8
        if len(sentences) < len(self._bias):
            self._bias = self._bias[: len(sentences)]
            self._keys = [keys[: len(sentences)] for keys in self._keys]
            self._values = [values[: len(sentences)] for values in self._values]
