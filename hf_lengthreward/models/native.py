"""The native decoder: a model's own weights, laid out for beam search."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import linear
from .families import READERS
from .inputs import ModelInput, batched, source_mask
from .kernel_stack import runs_in_c
from .linear import forget_prepared_weights, forget_replaced_layers
from .network import Network, Product
from .output_layer import OutputLayer
from .source import Padding, encode, trimmed
from .steppers import KernelStepper, TorchStepper


@torch.no_grad()
def read_network(model: Any, *, int8: bool = False, product: Product | None = None) -> Network:
    """Describe `model` as it is now. It must be one that `why_not_native` accepts."""
    if model.device.type != "cpu" or model.dtype != torch.float32:
        forget_prepared_weights(model)  # it may have been a float32 model on the CPU before
    forget_replaced_layers(model)
    network = READERS[type(model).__name__](model, product or partial(linear.product, model, int8=int8))
    if int8:
        weight = model.get_output_embeddings().weight.detach().contiguous()
        network = replace(network, key_type=torch.bfloat16, unrounded_output=weight)
    return replace(network, encoder=cache(network.encoder))


class NativeDecoder:
    def __init__(self, model: Any, network: Network, *, normalize: bool = True) -> None:
        self._model, self._network, self._device, self._normalize = model, network, model.device, normalize
        self._predict = OutputLayer(network, normalize)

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
        stepper = KernelStepper if runs_in_c(self._network.decoder) else TorchStepper
        self._stepper = stepper(self._network, padding.remove(encoded).float(), padding)
        return self._read(self._prompts[sentences])

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        self._stepper.reorder(parents)
        return self._read(tokens[:, None])

    def _read(self, ids: np.ndarray) -> Tensor:
        embedded = self._network.decoder.embed(torch.from_numpy(ids).to(self._device), self._stepper.slots.length)
        for column in embedded.unbind(1):  # more than one only for a decoder prompt
            x = self._stepper.run(column)
        return self._predict(self._network.decoder.final(x))
