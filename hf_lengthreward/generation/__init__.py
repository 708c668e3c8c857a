"""All that knows the conventions of Transformers' `generate()`."""

from .batches import sentences_per_batch
from .call import check_is_seq2seq, find_candidates, own_scorer
from .caps import own_max_length, position_limit
from .custom import beam_search
from .enabling import config_for, disable, enable, enabled_config, generate_enabled
from .plan import make_plan
from .processor import WordRewardLogitsProcessor, word_reward_kwargs

__all__ = [
    "WordRewardLogitsProcessor",
    "beam_search",
    "check_is_seq2seq",
    "config_for",
    "disable",
    "enable",
    "enabled_config",
    "find_candidates",
    "generate_enabled",
    "make_plan",
    "own_max_length",
    "own_scorer",
    "position_limit",
    "sentences_per_batch",
    "word_reward_kwargs",
]
