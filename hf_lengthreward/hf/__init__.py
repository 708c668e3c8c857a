"""Adapters to Transformers: `generate()`, the logits processor and the Trainer's callback."""

from .custom_generate import beam_search
from .processor import WordRewardLogitsProcessor, word_reward_kwargs
from .switch import disable, enable, generate_enabled

__all__ = ["WordRewardLogitsProcessor", "beam_search", "disable", "enable", "generate_enabled", "word_reward_kwargs"]
