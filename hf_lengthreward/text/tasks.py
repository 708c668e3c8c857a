"""Which of a config's tunings a call's prefix and languages ask for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hf_lengthreward.core.config.data import SHARED, SIDES
from hf_lengthreward.core.config.length_config import LengthConfig

from .tokenizer.codes import resolve_codes


def for_task(
    config: LengthConfig, options: Mapping[str, Any], tokenizer: Any, generation_config: Any, *, quiet: bool = False
) -> LengthConfig:
    """`LengthConfig.for_task`, for a model: any name of a language stands for the model's own code."""
    given = {name: options[name] for name in SHARED if options.get(name) is not None}
    if not config.tasks or all(value == getattr(config, name) for name, value in given.items()):
        return replace(config, **given)
    asked = replace(config, **given)
    if asked.prefix.startswith((">>", "<2")) and "prefix" in given and "target_lang" not in given:
        asked = replace(asked, target_lang=None)  # the tag names it
    codes = resolve_codes(asked, tokenizer, generation_config)
    known_as = (codes.source if codes.token_ids else None, codes.target if codes.token_ids or codes.tags else None)
    return config.for_task(given, dict(zip(SIDES, known_as, strict=True)), quiet=quiet)
