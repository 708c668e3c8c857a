"""Adapters to Transformers: `generate()`, the logits processor and the Trainer's callback."""

from .custom_generate import beam_search
from .enabling import disable, enable, generate_enabled
from .processor import WordRewardLogitsProcessor, word_reward_kwargs

__all__ = ["WordRewardLogitsProcessor", "beam_search", "disable", "enable", "generate_enabled", "word_reward_kwargs"]
