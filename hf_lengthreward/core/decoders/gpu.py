"""The decoder for GPUs: the model's own weights, rectangular tensors, and a step that a CUDA graph can hold.

`BeamCache.advance` appends the keys of a sentence's hypotheses to that sentence's columns of a preallocated KV cache,
and a mask says which columns are a hypothesis's own past. So reordering the beam moves a mask and no keys.
The search on the device drives a `BeamCache` itself. For the loop on the host, `GpuDecoder.step` does.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..forks import Lock
from ..kernels.linear import joined_bias, plain_product
from ..kernels.products import Function
from ..models.network import Network, Norm, Stack, Sublayer
from ..wrappers import no_autocast
from .decoder import ModelInput, sentence_spans
from .encoder import trimmed
from .graphs import Repeated, graphs_for
from .native import NativeDecoder, read_network

WIDEST = 32  # a row's attention costs width · length, so wider beams are better off with `NativeDecoder`
BLOCK = 128  # a row of logits is padded to whole blocks of so many
FEW_ROWS = 128  # a step for so many takes about as long as launching it, so it does not pay to drop fewer
_ALIGNED = 8  # tensor cores and fused attention want sizes that are multiples of this
_SUBLAYERS = ("self_attention", "cross_attention", "feed_forward")


class BeamCache:
    """The keys and values of some sentences, with `width` rows each. A row's place is `sentence · width + rank`."""

    def __init__(self, decoder: Stack, encoded: Tensor, real: Tensor, prompts: Tensor, width: int, limit: int) -> None:
        """Reads all of the prompts but their last token. The model's table of positions has `limit` entries."""
        self._decoder, self._limit = decoder, limit
        encoded = encoded.masked_fill(~real[..., None], 0)
        # For each layer, [sentences, source, keys and values]
        self._source = [layer.memory(encoded) for layer in decoder.layers if layer.memory]
        padded = F.pad(real, (0, -real.shape[1] % _ALIGNED))  # or attention would pad the mask at every call
        self._source_mask = torch.where(padded, 0.0, -torch.inf).to(self._source[0].dtype)[:, None, None]
        self.position = prompts.new_zeros(1)  # how many tokens each row has read, as the device counts ...
        self.used = prompts.shape[1] - 1  # ... and as the host does. Whoever runs `advance` adds 1.
        self._allocate(width)
        self._unread = list(decoder.embed(prompts, 0)[:, None].expand(-1, width, -1, -1).flatten(0, 1).unbind(1))
        places = torch.arange(len(self.mask), device=prompts.device)
        for _ in range(self.used):
            self.advance(places, places)

    def _allocate(self, width: int) -> None:
        decoder, like, sentences = self._decoder, self._source[0], len(self._source_mask)
        # Attention reads the empty columns too, and a new length means a new graph. Many rows mind the first more.
        growth = max(16, self.used // 2, min(64, 32 * FEW_ROWS // (sentences * width)))
        length = min((self.used + growth) // _ALIGNED * _ALIGNED, max(self._limit, self.used + 1))
        self.width, self.length, head_width = width, length, like.shape[-1] // (2 * decoder.heads)
        self._past = like.new_zeros(len(decoder.layers), 2, sentences, decoder.heads, length, width, head_width)
        self.mask = like.new_full((sentences * width, length, width), -torch.inf)  # 0 at the row's own past
        self._own = like.new_full((width, width), -torch.inf).fill_diagonal_(0).repeat(sentences, 1)[:, None]
        # Each position bias for the last position, [heads, 1, length]. An earlier one reads it further to the right.
        makers = dict.fromkeys(map(decoder.bias_of, range(len(decoder.layers))))
        self._biases = [bias(1, length).to(like.dtype) for bias in makers if bias]
        self._bias_columns = torch.arange(length * width, device=like.device) // width + (length - 1)

    def advance(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """The decoder's last states, once each place holds the row at its place in `parents` and then its token.

        The first call reads the end of the prompt in place of `tokens`, so it is not one to capture.
        """
        decoder, position, sentences = self._decoder, self.position, len(self._source_mask)
        if self._unread:
            x = self._unread.pop(0).contiguous()
        else:  # past the table of positions, the family must extend it or refuse
            x = decoder.embed(tokens[:, None], position if self.length <= self._limit else self.used)[:, 0]
        self.mask.copy_(self.mask.index_select(0, parents))
        self.mask[:, position] = self._own
        masks = [self.mask.view(sentences, 1, self.width, -1)]
        if self._biases:
            columns = (self._bias_columns - position).clamp_max_(self.length - 1)
            masks = [masks[0] + bias.index_select(2, columns) for bias in self._biases]

        def to_past(layer: int, scale: float, projected: Tensor) -> Tensor:
            past, parts = self._past[layer], projected.view(sentences, 1, self.width, 3, decoder.heads, -1)
            past[:, :, :, position] = parts[:, :, :, 1:].permute(3, 0, 4, 1, 2, 5)  # MPS may have no index_copy_
            return _attend(past.flatten(3, 4), masks[layer % len(masks)], scale, projected.chunk(3, dim=1)[0])

        def to_source(layer: int, scale: float, queries: Tensor) -> Tensor:
            both = self._source[layer].unflatten(-1, (2, decoder.heads, -1)).permute(2, 0, 3, 1, 4)
            return _attend(both, self._source_mask[..., : both.shape[3]], scale, queries)

        x = decoder.final(decoder.run(x, to_past, to_source))
        position.add_(1)
        return x

    def is_outgrown(self, sentences: int) -> bool:
        """Whether it is time for `moved`, with so many sentences left. That copies all their keys."""
        spare = len(self.mask) - sentences * self.width
        return self.used == self.length or spare >= max(FEW_ROWS, len(self.mask) / 4)

    def moved(self, kept: Tensor, width: int) -> "BeamCache":
        """A cache of the `kept` sentences with new room, and a `width` that is no smaller."""
        new, used, old_width = copy.copy(self), self.used, self.width
        new._source = [each.index_select(0, kept) for each in self._source]
        new._source_mask = self._source_mask.index_select(0, kept)
        new._allocate(width)
        for to, origin in zip(new._past, self._past, strict=True):  # by layer, so that what passes is small
            to[..., :used, :old_width, :] = origin[..., :used, :, :].index_select(1, kept)
        masks = self.mask.unflatten(0, (-1, old_width))[:, :, :used].index_select(0, kept)
        new.mask.unflatten(0, (-1, width))[:, :old_width, :used, :old_width] = masks
        return new


def _attend(both: Tensor, mask: Tensor, scale: float, queries: Tensor) -> Tensor:
    """`both` is [keys and values, sentences, heads, length, head width]. A sentence's rows are its queries."""
    _, sentences, heads, _, head_width = both.shape
    query = queries.view(sentences, -1, heads, head_width).transpose(1, 2)
    mixed = F.scaled_dot_product_attention(query, both[0], both[1], mask, scale=scale)
    return mixed.transpose(1, 2).reshape(queries.shape)


class GpuDecoder(NativeDecoder):
    """Gives each sentence the same number of places. One with fewer rows fills its spare places with its first row."""

    def __init__(self, model: Any, network: Network, *, normalize: bool = True, graphs: bool | None = None) -> None:
        super().__init__(model, network, normalize=normalize)
        self.device, self.normalize, self.vocabulary = self._device, normalize, network.vocabulary
        self._graphs, self._insists = None if graphs is False else graphs_for(model), graphs is True
        output = network.output
        if isinstance(output, _PaddedProduct) and output.weight.dtype is torch.float32:
            output = replace(output, block=1)  # these logits become the scores, so padding would cost a copy
        self.predict = partial(_scores, output, network.vocabulary, normalize)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The context for all its work."""
        with _no_cudnn_attention(), no_autocast(self.device):
            yield

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        with self.running():
            return super().encode(inputs)

    def new_cache(self, sentences: np.ndarray, width: int) -> BeamCache:
        sent = torch.from_numpy(np.column_stack([sentences, self._prompts[sentences]])).to(self.device)
        encoded, real = trimmed(self._encoded[sent[:, 0]], self._mask[sent[:, 0]])
        limit = getattr(self._model.config, "max_position_embeddings", None) or 2**62
        return BeamCache(self._network.decoder, encoded, real, sent[:, 1:], width, limit)

    def logits(self, states: Tensor) -> Tensor:
        """[rows, whole blocks] in the weights' type, with −∞ past the vocabulary."""
        logits = self._network.output(states)
        missing = -logits.shape[1] % BLOCK
        return F.pad(logits, (0, missing), value=-torch.inf) if missing else logits

    def repeated(self, cache: BeamCache, state: Sequence[Tensor], kind: tuple) -> Repeated:
        """For a step that advances `cache` and changes `state`."""
        changed = [cache.mask, cache.position, *state]
        return Repeated(self._graphs, changed, (cache.mask.dtype, *kind), insists=self._insists)

    def start(self, sentences: np.ndarray) -> Tensor:
        with self.running():
            self._use(self.new_cache(sentences, 1))
        self._places = np.arange(len(sentences))  # each row's place
        return self.step(self._prompts[sentences, -1], self._places)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        owners, ranks = np.divmod(self._places[parents], self._cache.width)
        starts, widths = sentence_spans(owners)
        homes, width = owners[starts], max(self._cache.width, int(widths.max()))
        with self.running():
            if width > self._cache.width or self._cache.is_outgrown(len(homes)):
                self._use(self._cache.moved(torch.from_numpy(homes).to(self.device), width))
                homes = np.arange(len(homes))
            cache, sentences = self._cache, np.arange(len(self._cache.mask) // width)
            self._places = homes.repeat(widths) * width + np.arange(len(owners)) - starts.repeat(widths)
            rows = np.zeros((len(sentences), width), dtype=np.int64)  # each place's row
            rows[homes] = starts[:, None]
            rows.flat[self._places] = np.arange(len(owners))
            origins = (sentences * width)[:, None].repeat(width, axis=1)
            origins[homes] += ranks[rows[homes]]
            plan = [tokens[rows].ravel(), origins.ravel(), np.resize(self._places, rows.size)]
            self._plan.copy_(torch.from_numpy(np.stack(plan)))
            self._repeated.run(self._advance, cache.length - cache.used)
            cache.used += 1
            return self.predict(self._states.index_select(0, self._plan[2, : len(owners)]))

    def _use(self, cache: BeamCache) -> None:
        self._cache = cache
        self._plan = cache.position.new_zeros(3, len(cache.mask))  # tokens, parents, and the places that are rows
        self._states = self._encoded.new_zeros(len(cache.mask), self._encoded.shape[-1], dtype=torch.float32)
        self._repeated = self.repeated(cache, [self._states], ("states",))

    def _advance(self) -> None:
        self._states.copy_(self._cache.advance(self._plan[0], self._plan[1]))


_switch_lock = Lock()
_without_cudnn: set[object] = set()  # who needs the switch to stay off, if it was we who turned it off


@contextmanager
def _no_cudnn_attention() -> Iterator[None]:
    """On recent GPUs torch prefers it, and it plans for each shape. Threads share the switch: the last resets it."""
    switches, user = torch.backends.cuda, object()
    try:
        with _switch_lock:
            if _without_cudnn or (switches.cudnn_sdp_enabled() and switches.math_sdp_enabled()):  # math takes any input
                _without_cudnn.add(user)
                switches.enable_cudnn_sdp(False)
        yield
    finally:
        with _switch_lock:
            if _without_cudnn == {user}:
                switches.enable_cudnn_sdp(True)
            _without_cudnn.discard(user)


def _scores(output: Function, vocabulary: int, normalize: bool, states: Tensor) -> Tensor:
    scores = output(states)[:, :vocabulary].float().contiguous()
    return log_softmax_(scores) if normalize else scores


def log_softmax_(scores: Tensor) -> Tensor:
    """In float32, and in place if `scores` is of that type."""
    if scores.dtype is torch.float16 or scores.is_mps:  # CUDA reads float16 without a copy, but not bfloat16
        return scores.log_softmax(-1, dtype=torch.float32)
    scores = scores.float()
    return torch.log_softmax(scores, -1, out=scores)


@torch.no_grad()
def read_in_place(model: Any) -> Network:
    """The network over the model's own weights. It copies no matrix, so it is cheap to read at every call."""
    output = model.get_output_embeddings()

    def product(*layers: Any, bias: Tensor | None = None) -> Function:
        # An adapter needs its own forward, and MPS is not to be trusted with a strided `out`.
        if layers[0] is output and type(output) is nn.Linear and not output.weight.is_mps:
            return _PaddedProduct(output.weight.detach(), joined_bias(layers, bias))
        return plain_product(*layers, bias=bias)

    network = read_network(model, product=product)
    return replace(network, decoder=_in_weights_type(network.decoder, model.dtype))


@dataclass(frozen=True, eq=False)
class _PaddedProduct:
    """The tensor cores' best path needs aligned sizes, and opus-mt has 65,001 tokens or so.

    A padded weight would be a copy. So the output is padded, and the last few tokens get a product of their own.
    """

    weight: Tensor
    bias: Tensor | None
    block: int = BLOCK

    def __call__(self, x: Tensor) -> Tensor:
        x, size = x.to(self.weight.dtype), len(self.weight)
        logits, aligned = x.new_empty(len(x), size + -size % self.block), size - size % _ALIGNED
        for part in (slice(0, aligned), slice(aligned, size)):
            if part.start < part.stop and self.bias is None:
                torch.mm(x, self.weight[part].T, out=logits[:, part])
            elif part.start < part.stop and self.bias is not None:
                torch.addmm(self.bias[part], x, self.weight[part].T, out=logits[:, part])
        logits[:, size:].fill_(-torch.inf)
        return logits


class _StackInHalf(Stack):
    def apply(self, sublayer: Sublayer, x: Tensor, middle: Function) -> Tensor:
        return sublayer.norm(sublayer.last(middle(sublayer.first(x))).add_(x).to(x.dtype))


def _in_weights_type(stack: Stack, dtype: torch.dtype) -> Stack:
    """Where each sublayer ends in a norm, as in Marian, the residual stream needs no float32 and no conversions."""
    if stack.norm_first or dtype is torch.float32:
        return stack

    def converted(part: Any) -> Sublayer:
        return replace(part, norm=Norm(part.norm.weight.to(dtype), part.norm.bias.to(dtype), part.norm.eps))

    def changes(layer: Any) -> dict[str, Any]:
        return {name: converted(getattr(layer, name)) for name in _SUBLAYERS}

    layers = [replace(layer, **changes(layer)) for layer in stack.layers]
    return _StackInHalf(lambda ids, start: stack.embed(ids, start).to(dtype), layers, stack.final, False, stack.heads)
