"""The native decoder: a model's own weights, laid out for beam search.

A stepper runs the layers and holds the KV cache, in C or in torch. `OutputLayer` turns its states into scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..callers import check_in
from ..kernels import simd
from ..kernels.linear import PreparedProduct, Products, forget_prepared_weights, forget_replaced_layers
from ..kernels.lora import merged
from ..kernels.products import Function
from ..kernels.simd import Panels
from ..models.families import READERS
from ..models.network import Network, Product
from ..wrappers import no_autocast
from .decoder import ModelInput, batched, source_mask
from .encoder import CrossAttentionCache, Padding, encode, trimmed
from .kernel_stack import KernelStack, runs_in_c
from .kv_cache import KVIndex, PooledKVCache

RESCORED = 16  # in int8, so many of each row's best tokens get their scores in float32
# The C library maps larger blocks afresh at every step, and the page faults then cost a tenth of the time.
_LARGEST_REUSED_BYTES = 30 * 2**20


class OutputLayer:
    """Gives log-probabilities, or logits unless `normalize`. On a CPU, each call overwrites the last one's scores."""

    def __init__(self, network: Network, normalize: bool) -> None:
        self._network, self._normalize = network, normalize
        self._scores = np.empty(0, dtype=np.float32)

    def __call__(self, x: Tensor) -> Tensor:
        output = self._network.output
        if not x.is_cpu:
            return output(x).log_softmax(-1, dtype=torch.float32) if self._normalize else output(x).float()
        if isinstance(output, PreparedProduct) and isinstance(output.kernel, Panels):
            logits = output.kernel(x, output.bias, self._room_for(len(x)))
            if (weight := self._network.unrounded_output) is not None:
                return simd.rescore_(logits, x.contiguous(), weight, output.bias, RESCORED, self._normalize)
            return simd.log_softmax_(logits) if self._normalize else logits
        parts = -(-len(x) // max(64, _LARGEST_REUSED_BYTES // (4 * self._network.vocabulary)))
        if parts == 1 and not self._normalize:
            return output(x).float()
        scores = self._room_for(len(x))
        for rows, out in zip(x.tensor_split(parts), scores.tensor_split(parts), strict=True):
            if self._normalize:
                torch.log_softmax(output(rows).float(), -1, out=out)
            else:
                out.copy_(output(rows))
        return scores

    def _room_for(self, rows: int) -> Tensor:
        size = rows * self._network.vocabulary
        if len(self._scores) < size:  # NumPy asks for huge pages, which speed up a product's scattered writes
            block = np.empty(size + 16, dtype=np.float32)
            self._scores = block[-block.ctypes.data % 64 // 4 :]  # from the start of a cache line
        return torch.from_numpy(self._scores[:size].reshape(rows, -1))


class _KernelStepper:
    """Each row reads its sentence's keys where the product left them, so no keys ever move."""

    def __init__(self, network: Network, encoded: Tensor, padding: Padding) -> None:
        """`encoded` holds the real tokens alone."""
        layers, self._stack, self._spans = network.decoder.layers, KernelStack(network.decoder), padding.spans()
        self._sources = []
        for memory in (layer.memory for layer in layers if layer.memory):
            check_in()
            self._sources.append(_in_type(memory, encoded, network.key_type))
        self._pools = [encoded.new_empty(0, 2 * size, dtype=network.key_type) for size in self._stack.sizes]
        self.index = KVIndex(len(self._spans))

    def reorder(self, parents: np.ndarray) -> None:
        self._spans = self._spans[parents]
        self.index.reorder(parents)

    def run(self, x: Tensor) -> Tensor:
        self.index.extend()
        for layer, pool in enumerate(self._pools):  # one at a time, so that each old pool is freed before the next
            self._pools[layer] = self.index.grown(pool)
        return self._stack.step(x, self._spans, self.index.paths, self._sources, self._pools)


def _in_type(function: Function, x: Tensor, dtype: torch.dtype) -> Tensor:
    """Converts a few rows at a time, so that their memory is reused: fresh pages cost more than the product does."""
    return function(x) if dtype is x.dtype else torch.cat([function(part).to(dtype) for part in x.split(128)])


class _TorchStepper:
    def __init__(self, network: Network, encoded: Tensor, padding: Padding, hidden: np.ndarray | None) -> None:
        self._decoder, self.index = network.decoder, KVIndex(len(padding.mask))
        self._source_cache = CrossAttentionCache(network.decoder, encoded, padding)
        self._cache = PooledKVCache(network.decoder, self.index, encoded.device, hidden)

    def reorder(self, parents: np.ndarray) -> None:
        self._source_cache.reorder(parents)
        self._cache.reorder(parents)

    def run(self, x: Tensor) -> Tensor:
        self._cache.extend()
        return self._decoder.run(x.contiguous(), self._cache.attend, self._source_cache.attend)


@torch.no_grad()
def read_network(model: Any, *, int8: bool = False, product: Product | None = None, best: int | None = None) -> Network:
    """Describe `model` as it is now, with its active adapters. It must be one that `why_not_native` accepts.

    With `best`, only so many of each row's highest logits need to be exact.
    """
    if model.device.type != "cpu" or model.dtype == torch.float16:
        forget_prepared_weights(model)  # it may have been a float32 model on the CPU before
    forget_replaced_layers(model)
    make = product or Products(model, int8, best)

    def of_merged(*layers: Any, bias: Tensor | None = None) -> Function:
        return make(*map(merged, layers), bias=bias)

    with no_autocast(model.device):
        network = READERS[type(model).__name__](model, of_merged)
        if int8:
            weight = merged(model.get_output_embeddings()).weight.detach().contiguous()
            network = replace(network, key_type=torch.bfloat16, unrounded_output=weight)
        elif isinstance(make, Products) and model.config.is_encoder_decoder:
            output = make.screened(network.output, merged(model.get_output_embeddings()))
            network = replace(network, output=output)
    return replace(network, encoder=cache(network.encoder))


def without_autocast(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def run(decoder: Any, *arguments: Any) -> Any:
        with no_autocast(decoder._device):
            return method(decoder, *arguments)

    return run


class NativeDecoder:
    def __init__(self, model: Any, network: Network, *, normalize: bool = True) -> None:
        self._model, self._network, self._device, self._normalize = model, network, model.device, normalize
        self.predict: Function = OutputLayer(network, normalize)  # states → scores; a `StateReader` replaces it

    def __init_subclass__(cls) -> None:
        """Autocast is off in every native decoder."""
        for name in vars(cls).keys() & {"encode", "start", "step"}:
            setattr(cls, name, without_autocast(getattr(cls, name)))

    @without_autocast
    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        features, kwargs = batched(inputs, self._model)
        from_tokens = kwargs.get("encoder_outputs") is None and features.get("input_ids") is not None
        if from_tokens:
            source = features["input_ids"]
        else:
            source = (kwargs.get("encoder_outputs") or self._model.get_encoder()(**features))[0]
        mask = source_mask(source, kwargs.get("attention_mask"))
        source, self._mask = trimmed(source.to(self._device), mask.to(self._device))
        self._encoded = encode(self._network.encoder(), source, self._mask) if from_tokens else source
        self._prompts = np.array([each.prompt for each in inputs])
        shown = kwargs.get("decoder_attention_mask")
        self._hidden = None if shown is None else ~shown.bool().cpu().numpy()  # the padding in the prompts
        return self._mask.sum(1).cpu().numpy()

    @without_autocast
    def start(self, sentences: np.ndarray) -> Tensor:
        rows = torch.from_numpy(sentences).to(self._device)
        encoded, mask = trimmed(self._encoded[rows], self._mask[rows])
        padding = Padding(mask)
        hidden = None if self._hidden is None else self._hidden[sentences]
        in_c = hidden is None and runs_in_c(self._network.decoder)
        stepper: Any = _KernelStepper if in_c else partial(_TorchStepper, hidden=hidden)
        self._stepper = stepper(self._network, padding.remove(encoded).float(), padding)
        return self._read(self._prompts[sentences])

    @without_autocast
    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        self._stepper.reorder(parents)
        return self._read(tokens[:, None])

    def _read(self, ids: np.ndarray) -> Tensor:
        embedded = self._network.decoder.embed(torch.from_numpy(ids).to(self._device), self._stepper.index.length)
        for column in embedded.unbind(1):  # more than one only for a decoder prompt
            x = self._stepper.run(column)
        return self.predict(self._network.decoder.final(x))
