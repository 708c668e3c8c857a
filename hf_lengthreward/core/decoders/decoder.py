"""All that the search knows of a model: `Decoder`, what it reads for one sentence, and how it runs out of memory."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from hf_lengthreward.errors import DecodingError

from ..internals import device_of

CACHE_NAMES = ("cache", "past_key_values")  # the name depends on the version of Transformers
_FRAMES_PER_TOKEN = 4  # in sizing a batch, an audio frame counts for less: a token also makes the output longer
# How torch and its libraries say that they found no memory.
_MESSAGES = ("can't allocate memory", "not enough memory", "out of memory", "_STATUS_ALLOC_FAILED")


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelInput:
    """The tensors in the mappings are batches of one, with the same shapes in all the sentences of a call."""

    source: tuple[int, ...]  # without padding; empty where the source is not tokens
    prompt: tuple[int, ...]  # what the decoder has read before the first generated token
    context: tuple[int, ...] = ()  # all that a decoder-only model reads: no padding, and ends as `prompt` does
    features: Mapping[str, Any] | None = None  # the encoder's arguments, where `source` does not say them all
    model_kwargs: Mapping[str, Any] = field(default_factory=dict)  # more for `forward`; may hold `encoder_outputs`

    @property
    def size(self) -> int:
        """The source's tokens or frames, as far as that is known before it is encoded."""
        if self.context or self.source:
            return len(self.context or self.source)
        if (encoded := self.model_kwargs.get("encoder_outputs")) is not None:
            return -(-encoded[0].shape[1] // _FRAMES_PER_TOKEN)
        return max((max(x.shape) for x in (self.features or {}).values() if isinstance(x, Tensor)), default=1)


def batched(inputs: Sequence[ModelInput], model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of the encoder, and the others of `forward`."""
    model_kwargs = _joined([each.model_kwargs for each in inputs])
    if inputs[0].features is not None:
        return _joined([each.features for each in inputs]), model_kwargs
    width, pad = max(len(each.source) for each in inputs), getattr(model.config, "pad_token_id", None) or 0
    ids = torch.tensor([each.source + (pad,) * (width - len(each.source)) for each in inputs])
    lengths = torch.tensor([len(each.source) for each in inputs])
    mask = (torch.arange(width) < lengths[:, None]).long().to(device_of(model))
    return {"input_ids": ids.to(device_of(model)), "attention_mask": mask}, model_kwargs | {"attention_mask": mask}


def source_mask(source: Tensor, mask: Tensor | None) -> Tensor:
    """[sentences, n], true at the real tokens of `source`: ids, or an encoder's output."""
    if mask is None or mask.shape[1:] != source.shape[1:2]:  # audio and image encoders shorten their input
        return torch.ones(source.shape[:2], dtype=torch.bool, device=source.device)
    return mask.bool()


def sentence_spans(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sentence's first row and its number of rows, given each row's sentence."""
    starts = np.flatnonzero(np.concatenate([[True], owners[1:] != owners[:-1]]))
    return starts, np.concatenate([starts[1:], [len(owners)]]) - starts


def select_rows(value: Any, rows: Tensor | slice) -> Any:
    """Take rows of whatever has one for each sentence: tensors, alone or in a mapping such as an encoder's output."""
    return _map_tensors([value], lambda parts: parts[0][rows if isinstance(rows, slice) else rows.to(parts[0].device)])


def _joined(values: Sequence[Any]) -> Any:
    return _map_tensors(values, torch.cat)


def _map_tensors(values: Sequence[Any], function: Callable[[list[Tensor]], Tensor]) -> Any:
    first = values[0]
    if isinstance(first, Tensor) and first.dim() > 0:
        return function(list(values))
    if not isinstance(first, dict):
        return first
    mapped = copy.copy(first)
    for name in first:
        mapped[name] = _map_tensors([value[name] for value in values], function)
    return mapped


class Decoder(Protocol):
    """Knows no scorer and no option. A row is one hypothesis; a sentence's rows are adjacent, and may be any number.

    `start` and `step` return next-token log-probabilities [rows, vocabulary] in float32, or the model's logits if it
    was made with `normalize=False`. The caller may change them in place, and the next step may overwrite them.
    """

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        """Read a batch, once for all the searches over it, and return the length of each source."""

    def start(self, sentences: np.ndarray) -> Tensor:
        """Begin a search with one row, its prompt, for each of these places in the batch."""

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        """Go on with new rows: row `parents[i]` of the last step, followed by `tokens[i]`."""


def is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    plain = isinstance(error, RuntimeError) and not isinstance(error, DecodingError)
    return plain and any(message in str(error) for message in _MESSAGES)
