"""The decoder for any encoder-decoder model: it calls the model's own `forward`."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import EncoderDecoderCache

CACHE_NAMES = ("cache", "past_key_values")  # the name depends on the version of Transformers


class GenericDecoder:
    def __init__(self, model: Any, model_kwargs: dict[str, Any], rows: np.ndarray, device: torch.device) -> None:
        """Decode the given `rows` of `model_kwargs`, which are as `generate()` prepares them and stay unchanged."""
        self._model, self._device = model, device
        self._kwargs = {
            name: copy.deepcopy(value) if name in CACHE_NAMES else _select(value, torch.from_numpy(rows))
            for name, value in model_kwargs.items()
        }
        self._owners = np.arange(len(rows))  # each row's sentence
        self._first = True

    def step(self, ids: np.ndarray) -> Tensor:
        inputs = self._model.prepare_inputs_for_generation(
            torch.from_numpy(ids).to(self._device),
            next_sequence_length=1 if self._kwargs.get("use_cache") and not self._first else None,
            is_first_iteration=self._first,
            **self._kwargs,
        )
        self._first = False
        outputs = self._model(**inputs, return_dict=True)
        self._kwargs = self._model._update_model_kwargs_for_generation(outputs, self._kwargs, is_encoder_decoder=True)
        return outputs.logits[:, -1].to(self._device, torch.float32).log_softmax(-1)

    def reorder(self, rows: np.ndarray) -> None:
        index, owners = torch.from_numpy(rows.ravel()).to(self._device), self._owners[rows.ravel()]
        # What comes from the encoder is the same in all rows of a sentence, so most steps need not copy it.
        same_layout = np.array_equal(owners, self._owners)
        self._owners = owners
        for name, value in self._kwargs.items():
            if name not in CACHE_NAMES or value is None:
                self._kwargs[name] = value if same_layout else _select(value, index)
            elif hasattr(self._model, "_reorder_cache"):
                self._kwargs[name] = self._model._reorder_cache(value, index)
            elif same_layout and isinstance(value, EncoderDecoderCache):
                value.self_attention_cache.reorder_cache(index)
            else:
                value.reorder_cache(index)


def _select(value: Any, rows: Tensor) -> Any:
    """Take rows of whatever `generate()` repeats for each beam: tensors, and the encoder's output."""
    if isinstance(value, Tensor) and value.dim() > 0:
        return value[rows.to(value.device)]
    if hasattr(value, "to_tuple"):
        selected = copy.copy(value)
        for name, part in value.items():
            selected[name] = _select(part, rows)
        return selected
    return value
