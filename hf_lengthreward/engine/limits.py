"""How long a model's outputs can be."""

from typing import Any

TRANSFORMERS_DEFAULT = 20
_NO_LIMIT = 2**20


def position_limit(model: Any) -> int | None:
    """The longest output, prompt included, that the model has positions for."""
    config = getattr(model.config, "decoder", None) or getattr(model.config, "text_config", None) or model.config
    names = ("max_target_positions", "max_decoder_position_embeddings", "max_position_embeddings")
    return min((limit for name in names if (limit := getattr(config, name, None))), default=None)


def own_max_length(model: Any) -> int | None:
    """That of its generation config. Old checkpoints store the library's default, which nobody chose."""
    max_length = model.generation_config.max_length
    return None if max_length == TRANSFORMERS_DEFAULT else max_length


def model_limit(model: Any) -> int:
    return min(position_limit(model) or _NO_LIMIT, own_max_length(model) or _NO_LIMIT)
