"""What the copy guard needs in `generate()`, which gets only tokens: each source as opus-mt would write it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import transformers as tf

from ..config.data import warn_once
from ..search import Request
from ..tokenizer import ModelCodes
from ..tokenizer.marian import MarianCodec, is_marian


def with_copies(model: Any, requests: Sequence[Request]) -> list[Request]:
    """The tokenizer comes from where the model was loaded. Other models write a copy in its source's own tokens."""
    if model.config.model_type != "marian" or not all(request.source for request in requests):
        return list(requests)
    if (codec := _codec(model.config.name_or_path)) is None:
        warn_once(
            "copy_guard will miss most copies, because it found no tokenizer where this Marian model was loaded from. "
            "Save the tokenizer there, or use a Translator"
        )
        return list(requests)
    return [replace(request, copy=codec.as_output(request.source)) for request in requests]


@lru_cache(maxsize=8)
def _codec(name: str) -> MarianCodec | None:
    try:
        tokenizer = name and tf.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception:  # the Hub and each kind of tokenizer raise errors of their own
        return None
    return MarianCodec(tokenizer, None, ModelCodes(None, None), "") if is_marian(tokenizer) else None
