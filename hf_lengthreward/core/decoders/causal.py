"""The decoders of decoder-only models, and which models they can run.

`GenericCausalDecoder` calls the model's own `forward`; `NativeCausalDecoder` is for the Llama family. Both read once
the tokens that all prompts begin with, such as an instruction and its examples.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from ..internals import device_of, has_dynamic_cache
from ..models.families import is_replaced
from ..models.llama import RotaryNetwork, Rotation
from ..wrappers import inner_model
from .decoder import CACHE_NAMES, Decoder, ModelInput
from .generic import last_scores, learns_prompts
from .kv_cache import MaskedKVCache
from .native import NativeDecoder

Tokens = tuple[int, ...]
Keys = list[Tensor]  # keys and values, layer by layer, each [..., tokens, head width]; empty for no tokens

_TOKENS_AT_ONCE = 512  # prompts are read in parts of this size, which bounds the memory of their attention
SHORT_PROMPT = ModelInput(source=(), prompt=(), context=(3, 2, 1, 3, 3, 2))  # for the checks on first use
_agrees: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


class SharedPrefix:
    """Serves all the batches of one call, so that each reads only what the one before it did not."""

    def __init__(self) -> None:
        self._tokens: Tokens = ()
        self._keys: Keys = []

    def read(self, contexts: Sequence[Tokens], extend: Callable[[Keys, Tokens], Keys]) -> tuple[int, Keys]:
        """The length and the keys of the prefix, which leaves each context a token of its own.

        `extend(keys, tokens)` returns the keys of `tokens`, given those of the first few.
        """
        tokens = contexts[0][: _shared_length([context[:-1] for context in contexts])]
        known = _shared_length([tokens, self._tokens])
        keys = [each[..., :known, :] for each in self._keys] if known else []
        if known < len(tokens):
            self._tokens, self._keys = tokens, (keys := extend(keys, tokens))
        return len(tokens), keys


def _shared_length(sequences: Sequence[Tokens]) -> int:
    columns = zip(min(sequences), max(sequences), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], columns))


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
    def __init__(self, model: Any, prefix: SharedPrefix, *, normalize: bool = True) -> None:
        self._model, self._prefix, self._device, self._normalize = model, prefix, device_of(model), normalize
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
        return last_scores(logits, self._device, self._normalize)


def _cache_of(keys: Keys) -> Cache:
    """Its layers keep every token. A model with a sliding window masks those outside it."""
    return DynamicCache(list(zip(keys[::2], keys[1::2], strict=True)))


class NativeCausalDecoder(NativeDecoder):
    _network: RotaryNetwork

    def __init__(self, model: Any, network: RotaryNetwork, prefix: SharedPrefix, *, normalize: bool = True) -> None:
        super().__init__(model, network, normalize=normalize)
        self._prefix = prefix

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        contexts = [each.context for each in inputs]
        shared, keys = self._prefix.read(contexts, self._extend)
        self._prompt_cache, self._last = self._read_prompts([context[shared:] for context in contexts], keys)
        self._lengths = np.array([len(context) for context in contexts])
        return np.array([len(each.source) for each in inputs])

    def start(self, sentences: np.ndarray) -> Tensor:
        self._cache, self._positions = self._prompt_cache.branched(sentences), self._lengths[sentences]
        return self.predict(self._network.decoder.final(self._last[torch.from_numpy(sentences).to(self._device)]))

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        self._cache.grow(parents)
        self._positions = self._positions[parents] + 1
        return self.predict(self._network.decoder.final(self._run(self._cache, tokens, self._positions - 1)))

    def _extend(self, keys: Keys, tokens: Tokens) -> Keys:
        cache, _ = self._read_prompts([tokens[_length(keys) :]], keys)
        added = [layer[:, :, 0] for layer in cache.layers]
        return [torch.cat(both, dim=-2) for both in zip(keys, added, strict=True)] if keys else added

    def _read_prompts(self, prompts: list[Tokens], shared: Keys) -> tuple[MaskedKVCache, Tensor]:
        """Their keys, and the state at the last token of each."""
        lengths = np.array([len(prompt) for prompt in prompts])
        cache = MaskedKVCache(lengths, self._device, shared)
        ids = np.array([prompt + (0,) * (lengths.max() - len(prompt)) for prompt in prompts])
        last: dict[int, Tensor] = {}
        columns = max(1, _TOKENS_AT_ONCE // len(prompts))
        for first in range(0, lengths.max(), columns):
            sentences, entries = (np.arange(first, first + columns) < lengths[:, None]).nonzero()
            cache.read(sentences, entries := entries + first)
            x = self._run(cache, ids[sentences, entries], entries + _length(shared))
            last |= {sentences[row]: x[row].clone() for row in np.flatnonzero(entries == lengths[sentences] - 1)}
        return cache, torch.stack([last[sentence] for sentence in range(len(prompts))])

    def _run(self, cache: MaskedKVCache, tokens: np.ndarray, positions: np.ndarray) -> Tensor:
        ids, places = torch.from_numpy(np.stack([tokens, positions])).to(self._device)
        decoder, rotation = self._network.decoder, self._network.rotation(places)
        return decoder.run(decoder.embed(ids[:, None], 0)[:, 0], partial(self._attend, cache, rotation))

    def _attend(self, cache: MaskedKVCache, rotation: Rotation, layer: int, scale: float, projected: Tensor) -> Tensor:
        return cache.attend(layer, scale, *self._network.splitters[layer](projected, rotation))


def _length(keys: Keys) -> int:
    return keys[0].shape[-2] if keys else 0


def has_window(model: Any) -> bool:
    return DynamicSlidingWindowLayer in _cache_kinds(model)


def _cache_kinds(model: Any) -> set[type]:
    return {type(layer) for layer in DynamicCache(config=model.config.get_text_config(decoder=True)).layers}


def why_not_causal(wrapped: Any) -> str | None:
    """None if one of our decoders can run this decoder-only model."""
    model = inner_model(wrapped)
    name, config = type(model).__name__, model.config.get_text_config(decoder=True)
    # While it generates, a PeftModel with virtual tokens shows only in this method of the model inside.
    if learns_prompts(wrapped) or is_replaced(model, "prepare_inputs_for_generation"):
        return "it has a prompt-learning adapter, or its prepare_inputs_for_generation is replaced"
    if model.training:
        return "it is in training mode: call model.eval()"
    if not has_dynamic_cache(model) or _cache_kinds(model) - {DynamicLayer, DynamicSlidingWindowLayer}:
        return f"{name} keeps another state than a cache of keys and values"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope":
        return f"{name} encodes positions in a way that changes with the length (longrope)"
    if model not in _agrees:
        _agrees[model] = _agrees_with_forward(GenericCausalDecoder(model, SharedPrefix()), model)
    return None if _agrees[model] else f"{name} gives other scores with a cache and padding than without them"


@torch.inference_mode()
def _agrees_with_forward(decoder: Decoder, model: Any) -> bool:
    """Try a step after prompts of two lengths that share a prefix."""
    contexts, token = [SHORT_PROMPT.context, (3, 2, 1, 2)], 3
    try:
        decoder.encode([ModelInput(source=(), prompt=(), context=context) for context in contexts])
        decoder.start(np.arange(2))
        found = decoder.step(np.array([token]), np.array([1]))[0]
    except torch.OutOfMemoryError:
        raise
    except (AttributeError, LookupError, RuntimeError, StopIteration, TypeError, ValueError):
        return False  # its forward is of another kind
    ids = torch.tensor([[*contexts[1], token]], device=device_of(model))
    output = model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False, return_dict=True)
    expected = output.logits[0, -1].to(found).log_softmax(-1)
    exact = model.dtype == torch.float32 and not getattr(model, "is_quantized", False)
    tolerance = 0.01 if exact and not torch.is_autocast_enabled(device_of(model).type) else 0.2
    return not (found - expected).std() > tolerance * expected.std()  # the search reports NaN itself
