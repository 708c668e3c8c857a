"""All that knows the conventions of Transformers' `generate()`."""

from .batches import sentences_per_batch
from .call import find_candidates, own_scorer
from .custom import beam_search
from .enabling import disable, enable, enabled_config, generate_enabled, is_enabled
from .processor import WordRewardLogitsProcessor, word_reward_kwargs

__all__ = [
    "WordRewardLogitsProcessor",
    "beam_search",
    "disable",
    "enable",
    "enabled_config",
    "find_candidates",
    "generate_enabled",
    "is_enabled",
    "own_scorer",
    "sentences_per_batch",
    "word_reward_kwargs",
]
