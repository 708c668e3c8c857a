"""How torch and its libraries say that they found no memory."""

import torch

from ..errors import DecodingError

_MESSAGES = ("can't allocate memory", "not enough memory", "out of memory", "_STATUS_ALLOC_FAILED")


def is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    plain = isinstance(error, RuntimeError) and not isinstance(error, DecodingError)
    return plain and any(message in str(error) for message in _MESSAGES)
