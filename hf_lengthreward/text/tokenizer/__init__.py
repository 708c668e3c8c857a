"""What each kind of tokenizer needs: language codes, prompts, unknown characters, and the two sides of opus-mt."""

from typing import Any

from hf_lengthreward.core.marian import is_marian
from hf_lengthreward.errors import InputError

from .codec import Codec
from .codes import ModelCodes
from .marian import MarianCodec
from .prompts import PromptCodec


def codec_for(model: Any, tokenizer: Any, codes: ModelCodes, task: Any) -> Codec:
    """`task` is a `Task` or a config."""
    if not model.config.is_encoder_decoder:
        return PromptCodec(model, tokenizer, codes, task)
    if task.prompt_template or task.chat or task.stop_string:
        raise InputError("prompt_template, chat and stop_string are for decoder-only models: this one takes a prefix")
    return (MarianCodec if is_marian(tokenizer) else Codec)(tokenizer, model.config, codes, task.prefix)
