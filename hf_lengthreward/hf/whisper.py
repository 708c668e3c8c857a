"""Whisper's own `generate()`, with each window of audio encoded once."""

import hashlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from ..models import ModelInput, decoder_maker
from ..models.whisper_decoder import WhisperDecoder
from ..wrappers import twin_of


class _RememberingEncoder:
    """Detecting the language, detecting silence, the search and each retry all ask for the same windows."""

    def __init__(self, encoder: Any, listen: Callable[[Tensor], Tensor]) -> None:
        self._encoder, self._listen = encoder, listen
        self._known: dict[bytes, Tensor] = {}  # the windows of the last call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoder, name)

    @torch.no_grad()
    def __call__(self, input_features: Tensor, **_: Any) -> BaseModelOutput:
        config, encoder = self._encoder.config, self._encoder
        if input_features.shape[-1] != config.max_source_positions * encoder.conv1.stride[0] * encoder.conv2.stride[0]:
            return encoder(input_features)  # it has the error to raise
        keys = [hashlib.sha256(x.float().cpu().contiguous().numpy()).digest() for x in input_features.detach()]
        known = {key: self._known[key] for key in keys if key in self._known}
        if new := {key: place for place, key in enumerate(keys) if key not in known}:
            known.update(zip(new, self._listen(input_features[list(new.values())].to(encoder.device)), strict=True))
        self._known = known
        return BaseModelOutput(last_hidden_state=torch.stack([known[key] for key in keys]))


def is_whisper(model: Any) -> bool:
    return type(model).__module__ == "transformers.models.whisper.modeling_whisper" and model.config.is_encoder_decoder


def encoding_once(model: Any, int8: bool | None) -> Any:
    """A twin of a Whisper model for one call, with the native encoder if the model allows it."""
    decoder, own = decoder_maker(model, [ModelInput(source=(), prompt=())], int8=int8)(), model.get_encoder()
    encoder = _RememberingEncoder(own, decoder.listen if isinstance(decoder, WhisperDecoder) else lambda x: own(x)[0])
    return twin_of(model, model=twin_of(model.model, encoder=encoder), get_encoder=lambda modality=None: encoder)
