"""Whisper's native decoder. Its prompt may hold hundreds of earlier words, and padding, so it is read in one pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..wrappers import twin_of
from .decoder import Decoder, ModelInput, batched
from .encoder import CrossAttentionCache, Padding, encode
from .generic import GenericDecoder
from .kv_cache import MaskedKVCache
from .native import NativeDecoder, without_autocast


class WhisperDecoder(NativeDecoder):
    @without_autocast
    def listen(self, features: Tensor) -> Tensor:
        """The encoder's output for a batch of spectrograms."""
        real = _all_real(len(features), features.shape[-1] // 2, self._device)
        return encode(self._network.encoder(), features, real).to(self._model.dtype)

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        features, kwargs = batched(inputs, self._model)
        encoded, mask = kwargs.get("encoder_outputs"), kwargs.get("decoder_attention_mask")
        self._encoded = self.listen(features["input_features"]) if encoded is None else encoded[0].to(self._device)
        self._prompts = np.array([each.prompt for each in inputs])
        self._real = np.ones(self._prompts.shape, dtype=bool) if mask is None else mask.bool().cpu().numpy()
        return np.full(len(inputs), self._encoded.shape[1])

    def start(self, sentences: np.ndarray) -> Tensor:
        decoder, encoded = self._network.decoder, self._encoded[torch.from_numpy(sentences).to(self._device)]
        padding = Padding(_all_real(len(encoded), encoded.shape[1], self._device))
        self._source_cache = CrossAttentionCache(decoder, padding.remove(encoded).float(), padding)
        real = self._real[sentences]
        self._lengths, owners, positions = real.sum(1), real.nonzero()[0], real.cumsum(1)[real] - 1
        self._cache, last_rows = MaskedKVCache(self._lengths, self._device, []), real.sum(1).cumsum() - 1
        self._cache.read(owners, positions)
        self._source_cache.reorder(owners)
        x = self._run(self._prompts[sentences][real], positions)
        self._source_cache.reorder(last_rows)
        return self.predict(decoder.final(x[torch.from_numpy(last_rows).to(self._device)]))

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        self._source_cache.reorder(parents)
        self._cache.grow(parents)
        self._lengths = self._lengths[parents] + 1
        return self.predict(self._network.decoder.final(self._run(tokens, self._lengths - 1)))

    def _run(self, tokens: np.ndarray, positions: np.ndarray) -> Tensor:
        decoder = self._network.decoder
        ids, starts = torch.from_numpy(np.stack([tokens, positions])[..., None]).to(self._device)
        return decoder.run(decoder.embed(ids, starts)[:, 0], self._attend, self._source_cache.attend)

    def _attend(self, layer: int, scale: float, projected: Tensor) -> Tensor:
        parts = projected.unflatten(1, (3, self._network.decoder.heads, -1))
        return self._cache.attend(layer, scale, parts[:, 0], parts[:, 1:])


def short_clip(model: Any) -> tuple[list[ModelInput], Callable[[], Decoder]]:
    """An input for the check on first use, and a generic decoder that takes it. A whole window would cost seconds."""

    def generic() -> Decoder:
        encoder, config = model.get_encoder(), twin_of(model.config, max_source_positions=positions)
        table = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions])
        shortened = twin_of(encoder, config=config, embed_positions=table)
        return GenericDecoder(twin_of(model, get_encoder=lambda: shortened))

    positions, bins = min(8, model.config.max_source_positions), model.config.num_mel_bins
    features = torch.arange(bins * 2 * positions).sin().view(1, bins, -1).to(model.device, model.dtype)
    prompt = (model.config.decoder_start_token_id, 1)
    clip = ModelInput(
        source=(), prompt=prompt, features={"input_features": features}, model_kwargs={"use_cache": False}
    )
    return [clip], generic


def _all_real(clips: int, frames: int, device: torch.device) -> Tensor:
    return torch.ones(clips, frames, dtype=torch.bool, device=device)
