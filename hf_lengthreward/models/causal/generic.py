"""The decoder for any causal model with an ordinary cache: it calls the model's own `forward`."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

from ..inputs import CACHE_NAMES, ModelInput
from .prefix import Keys, SharedPrefix, Tokens


class _AfterPrompts(DynamicLayer):
    """Its own keys are those of generated tokens. The prompts' are spread over the rows only while the layer runs."""

    def __init__(self, prompt_keys: Tensor, prompt_values: Tensor, owners: Tensor) -> None:
        super().__init__()
        self._prompts, self._owners = (prompt_keys, prompt_values), owners

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        owners, generated = self._owners.to(key_states.device), super().update(key_states, value_states)
        return tuple(torch.cat([x[owners], y], dim=-2) for x, y in zip(self._prompts, generated, strict=True))

    def get_seq_length(self) -> int:
        return self._prompts[0].shape[-2] + super().get_seq_length()

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self._owners = self._owners[beam_idx]
        if self.is_initialized:
            super().reorder_cache(beam_idx)


class GenericCausalDecoder:
    def __init__(self, model: Any, prefix: SharedPrefix) -> None:
        self._model, self._prefix, self._device = model, prefix, model.device
        self._accepted = inspect.signature(type(model).forward).parameters

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        contexts = [each.context for each in inputs]
        shared, keys = self._prefix.read(contexts, self._extend)
        width = max(map(len, contexts))
        ids = torch.tensor([(0,) * (width - len(context)) + context for context in contexts], device=self._device)
        paddings = torch.tensor([width - len(context) for context in contexts], device=self._device)
        places = torch.arange(width, device=self._device) - paddings[:, None]
        # Padding stays on the left, where sliding windows expect it, so each row has the prefix shifted by its own.
        shifted = places[:, :shared].clamp_min(0)
        keys = [each[0][:, shifted.to(each.device)].transpose(0, 1) for each in keys]
        cache, self._prompt_mask = _cache_of(keys), (places >= 0).long()
        self._first = self._forward(ids[:, shared:], self._prompt_mask, cache)
        self._prompt_keys = [(layer.keys, layer.values) for layer in cache.layers]
        return np.array([len(each.source) for each in inputs])

    def start(self, sentences: np.ndarray) -> Tensor:
        owners = torch.from_numpy(sentences).to(self._device)
        self._cache = Cache(layers=[_AfterPrompts(*both, owners) for both in self._prompt_keys])
        self._mask = self._prompt_mask[owners]
        return self._first[owners]

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        ids, rows = torch.from_numpy(np.stack([tokens, parents])).to(self._device)
        self._cache.reorder_cache(rows)
        self._mask = F.pad(self._mask[rows], (0, 1), value=1)
        return self._forward(ids[:, None], self._mask, self._cache)

    def _extend(self, keys: Keys, tokens: Tokens) -> Keys:
        cache, ids = _cache_of(keys), torch.tensor([tokens], device=self._device)
        self._forward(ids[:, cache.get_seq_length() :], torch.ones_like(ids), cache)
        return [each for layer in cache.layers for each in (layer.keys, layer.values)]

    def _forward(self, ids: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        optional = {"position_ids": (mask.cumsum(1) - 1).clamp_min(0)[:, -ids.shape[1] :], "logits_to_keep": 1}
        kwargs = {name: value for name, value in optional.items() if name in self._accepted}
        kwargs[next(name for name in CACHE_NAMES if name in self._accepted)] = cache
        logits = self._model(input_ids=ids, attention_mask=mask, use_cache=True, return_dict=True, **kwargs).logits
        return logits[:, -1].to(self._device, torch.float32).log_softmax(-1)


def _cache_of(keys: Keys) -> Cache:
    """Its layers keep every token. A model with a sliding window masks those outside it."""
    return DynamicCache(list(zip(keys[::2], keys[1::2], strict=True)))
