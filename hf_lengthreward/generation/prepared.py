"""What `generate()` hands to a decoding loop."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Prepared:
    """All tensors but `source` are repeated for each beam."""

    model: Any
    source: Tensor | None
    prompts: Tensor
    processors: list[Any]
    criteria: list[Any]
    settings: Any  # the GenerationConfig, with every default filled in
    model_kwargs: dict[str, Any]

    @property
    def encoded(self) -> Tensor:
        """[sentences, n, width]. It has no width if `Call` has left the encoding to the native encoder."""
        return self.model_kwargs["encoder_outputs"][0][:: self.settings.num_beams]

    @cached_property
    def source_mask(self) -> Tensor:
        """[sentences, n], true at real tokens."""
        mask, shape = self.model_kwargs.get("attention_mask"), self.encoded.shape[:2]
        if mask is None or mask.shape[1:] != shape[1:]:  # audio and image encoders shorten their input
            return torch.ones(shape, dtype=torch.bool, device=self.encoded.device)
        return mask[:: self.settings.num_beams].bool()

    @property
    def padding(self) -> int:
        """What Transformers pads beam search outputs with: the end token where the padding token is 0 or absent."""
        pad, ends = self.settings._pad_token_tensor, self.settings._eos_token_tensor
        if ends is not None and (pad is None or not pad):
            return int(ends.flatten()[0])
        return 0 if pad is None else int(pad)
