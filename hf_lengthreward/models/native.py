"""The native decoder: a model's own weights, laid out for beam search."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import linear, simd
from .families import READERS
from .history import History
from .inputs import ModelInput, batched, source_mask
from .linear import PreparedProduct, forget_prepared_weights, forget_replaced_layers
from .network import Network, Product
from .panels import Panels
from .source import Padding, encode, memory_of, trimmed

# The C library maps larger blocks afresh at every step, and the page faults then cost a tenth of the time.
_LARGEST_REUSED_BYTES = 30 * 2**20


@torch.no_grad()
def read_network(model: Any, *, int8: bool = False, product: Product | None = None) -> Network:
    """Describe `model` as it is now. It must be one that `why_not_native` accepts."""
    if model.device.type != "cpu" or model.dtype != torch.float32:
        forget_prepared_weights(model)  # it may have been a float32 model on the CPU before
    forget_replaced_layers(model)
    network = READERS[type(model).__name__](model, product or partial(linear.product, model, int8=int8))
    return replace(network, encoder=cache(network.encoder))


class NativeDecoder:
    def __init__(self, model: Any, network: Network, *, normalize: bool = True) -> None:
        self._model, self._network, self._device, self._normalize = model, network, model.device, normalize
        self._log_probs = torch.empty(0, network.vocabulary, dtype=torch.float32, device=self._device)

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
        return self._mask.sum(1).cpu().numpy()

    def start(self, sentences: np.ndarray) -> Tensor:
        rows = torch.from_numpy(sentences).to(self._device)
        encoded, mask = trimmed(self._encoded[rows], self._mask[rows])
        padding = Padding(mask)
        self._memory = memory_of(self._network.decoder, padding.remove(encoded).float(), padding, self._model.dtype)
        self._history = History(self._network.decoder, len(encoded), self._device)
        return self._read(self._prompts[sentences])

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        self._memory.reorder(parents)
        self._history.reorder(parents)
        return self._read(tokens[:, None])

    def _read(self, ids: np.ndarray) -> Tensor:
        embedded = self._network.decoder.embed(torch.from_numpy(ids).to(self._device), self._history.length)
        for column in embedded.unbind(1):  # more than one only for a decoder prompt
            x = self._run_layers(column.contiguous())
        return self._predict(self._network.decoder.final(x))

    def _run_layers(self, x: Tensor) -> Tensor:
        decoder = self._network.decoder
        self._history.extend()
        for index, layer in enumerate(decoder.layers):
            assert layer.cross_attention is not None
            x = decoder.apply(layer.self_attention, x, partial(self._history.attend, index))
            x = decoder.apply(layer.cross_attention, x, partial(self._memory.attend, index))
            x = decoder.apply(layer.feed_forward, x, layer.activation)
        return x

    def _predict(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            logits = self._network.output(x)
            return logits.log_softmax(-1, dtype=torch.float32) if self._normalize else logits.float()
        output = self._network.output
        if isinstance(output, PreparedProduct) and isinstance(output.kernel, Panels):
            logits = output.kernel(x, output.bias, self._scores(len(x)))
            return simd.log_softmax_(logits) if self._normalize else logits
        parts = -(-len(x) // max(64, _LARGEST_REUSED_BYTES // (4 * self._network.vocabulary)))
        if parts == 1 and not self._normalize:
            return output(x).float()
        log_probs = self._scores(len(x))
        for rows, out in zip(x.tensor_split(parts), log_probs.tensor_split(parts), strict=True):
            logits = output(rows).float()
            if self._normalize:
                torch.log_softmax(logits, -1, out=out)
            else:
                out.copy_(logits)
        return log_probs

    def _scores(self, rows: int) -> Tensor:
        if len(self._log_probs) < rows:  # NumPy asks for huge pages, which a product's scattered writes need
            self._log_probs = torch.from_numpy(np.empty((rows, self._network.vocabulary), dtype=np.float32))
        return self._log_probs[:rows]
