"""The decoder for any encoder-decoder model: it calls the model's own encoder and `forward`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import EncoderDecoderCache

from ..internals import device_of, next_model_kwargs, own_cache_reordering
from ..wrappers import inner_model
from .decoder import CACHE_NAMES, ModelInput, batched, select_rows, source_mask


def learns_prompts(model: Any) -> bool:
    """Whether this is a PeftModel that adds virtual tokens, which the model inside knows nothing of."""
    return hasattr(type(model), "get_base_model") and model.active_peft_config.is_prompt_learning


class GenericDecoder:
    def __init__(self, model: Any, *, normalize: bool = True) -> None:
        self._model, self._normalize = inner_model(model), normalize
        self._adapter = model if learns_prompts(model) else None

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        features, kwargs = batched(inputs, self._model)
        if self._adapter is not None and self._adapter.active_peft_config.peft_type != "PREFIX_TUNING":
            features = _after_virtual_tokens(self._adapter, features)
            kwargs["attention_mask"] = features["attention_mask"]
        if kwargs.get("encoder_outputs") is None:
            kwargs["encoder_outputs"] = self._model.get_encoder()(**features | {"return_dict": True})
        self._prompts, self._encoded = np.array([each.prompt for each in inputs]), kwargs
        return source_mask(kwargs["encoder_outputs"][0], kwargs.get("attention_mask")).sum(1).cpu().numpy()

    def start(self, sentences: np.ndarray) -> Tensor:
        self._kwargs = select_rows(self._encoded, torch.from_numpy(sentences))
        self._kwargs |= {name: copy.deepcopy(self._kwargs[name]) for name in CACHE_NAMES if name in self._kwargs}
        self._ids, self._owners = self._prompts[sentences], sentences
        return self._forward(first=True)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        index, owners = torch.from_numpy(parents).to(device_of(self._model)), self._owners[parents]
        # What comes from the encoder is the same in all rows of a sentence, so most steps need not copy it.
        same_layout = np.array_equal(owners, self._owners)
        self._ids, self._owners = np.column_stack([self._ids[parents], tokens]), owners
        for name, value in self._kwargs.items():
            if name not in CACHE_NAMES or value is None:
                self._kwargs[name] = value if same_layout else select_rows(value, index)
            elif reorder := own_cache_reordering(self._model):
                self._kwargs[name] = reorder(value, index)
            elif same_layout and isinstance(value, EncoderDecoderCache):
                value.self_attention_cache.reorder_cache(index)
            else:
                value.reorder_cache(index)
        return self._forward(first=False)

    def _forward(self, first: bool) -> Tensor:
        model = self._model
        cached = self._kwargs.get("use_cache") and any(self._kwargs.get(name) is not None for name in CACHE_NAMES)
        inputs = (self._adapter or model).prepare_inputs_for_generation(
            torch.from_numpy(self._ids).to(device_of(model)),
            next_sequence_length=1 if cached and not first else None,
            is_first_iteration=first,
            **self._kwargs,
        )
        outputs = model(**inputs, return_dict=True)
        self._kwargs = next_model_kwargs(model, outputs, self._kwargs)
        return last_scores(outputs.logits, device_of(model), self._normalize)


def last_scores(logits: Tensor, device: torch.device, normalize: bool) -> Tensor:
    """What a step returns, from `forward`'s logits [rows, positions, vocabulary]."""
    last = logits[:, -1].to(device, torch.float32)
    return last.log_softmax(-1) if normalize else last.contiguous()


def _after_virtual_tokens(adapter: Any, features: dict[str, Tensor]) -> dict[str, Tensor]:
    words, count = adapter.word_embeddings(features["input_ids"]), adapter.active_peft_config.num_virtual_tokens
    virtual = adapter.get_prompt(len(words))[:, :count].to(words)
    mask = torch.nn.functional.pad(features["attention_mask"], (count, 0), value=1)
    return {"inputs_embeds": torch.cat([virtual, words], dim=1), "attention_mask": mask}
