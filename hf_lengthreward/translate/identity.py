"""What a model's name does not say: a folder or a Hub repo may have been updated in place."""

import zlib
from contextlib import suppress
from typing import Any

import torch

from ..config import GENERATION_CONFIG_KEY

_NOT_DECODING = (GENERATION_CONFIG_KEY, "transformers_version", "_from_model_config", "_commit_hash")


def weights_identity(model: Any) -> str:
    """The dtype and a checksum. Offloaded weights, and quantised ones that have no plain bytes, are left out."""
    checksum = 0
    for tensor in model.parameters():
        with suppress(RuntimeError, TypeError):
            checksum = zlib.crc32(tensor.detach().reshape(-1).view(torch.uint8).cpu().numpy(), checksum)
    return f"{str(model.dtype).removeprefix('torch.')}:{checksum:08x}"


def settings_identity(model: Any, tokenizer: Any) -> dict[str, str]:
    """The rest that a resumed run must agree on. The keys are stored, and name the change in a refusal."""
    settings = sorted(item for item in model.generation_config.to_diff_dict().items() if item[0] not in _NOT_DECODING)
    return {"generation_config": _checksum(settings), "tokenizer": _checksum(sorted(tokenizer.get_vocab().items()))}


def _checksum(value: Any) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"
