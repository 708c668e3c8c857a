"""Each sentence's own length cap, for calls that give no length."""

from typing import Any

import numpy as np

CAP_RATIO, CAP_MARGIN = 3, 10
TRANSFORMERS_DEFAULT = 20
_NO_LIMIT = 2**20


def model_limit(model: Any) -> int:
    """The longest output, prompt included, that the model's positions and its generation config allow."""
    config, max_length = getattr(model.config, "decoder", model.config), model.generation_config.max_length
    names = ("max_target_positions", "max_decoder_position_embeddings", "max_position_embeddings")
    limits = [getattr(config, name, None) for name in names]
    if max_length != TRANSFORMERS_DEFAULT:  # old checkpoints store the library's default, which nobody chose
        limits.append(max_length)
    return min((limit for limit in limits if limit), default=_NO_LIMIT)


def own_caps(source_lengths: np.ndarray, least: int, most: int) -> np.ndarray:
    """The most tokens to generate for each sentence, where outputs must have `least` and may have `most`."""
    return np.minimum(np.maximum(CAP_RATIO * source_lengths, least) + CAP_MARGIN, most)
