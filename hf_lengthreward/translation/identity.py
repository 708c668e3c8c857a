"""What a model's name does not say: a folder or a Hub repo may have been updated in place."""

import zlib
from typing import Any

import torch

from ..config import GENERATION_CONFIG_KEY

_NOT_DECODING = (GENERATION_CONFIG_KEY, "transformers_version", "_from_model_config", "_commit_hash")


def model_identity(model: Any, tokenizer: Any) -> dict[str, str]:
    """Checksums for a run that may be resumed. The keys are stored, and name the change in the refusal."""
    weights = 0
    for tensor in model.parameters():
        if not tensor.is_meta:
            weights = zlib.crc32(tensor.detach().reshape(-1).view(torch.uint8).cpu().numpy(), weights)
    settings = sorted(item for item in model.generation_config.to_diff_dict().items() if item[0] not in _NOT_DECODING)
    return {
        "weights": f"{weights:08x}",
        "dtype": str(model.dtype).removeprefix("torch."),
        "generation config": _checksum(settings),
        "tokenizer": _checksum(sorted(tokenizer.get_vocab().items())),
    }


def _checksum(value: Any) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"
