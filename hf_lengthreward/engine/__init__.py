"""Requests in, candidates out. `generate()` and `Translator` both come here."""

from .batches import sentences_per_batch
from .limits import own_max_length, position_limit
from .log_probs import token_log_probs
from .refusals import shares_vocabulary
from .searches import decode
from .settings import own_scorer, requests_for

__all__ = [
    "decode",
    "own_max_length",
    "own_scorer",
    "position_limit",
    "requests_for",
    "sentences_per_batch",
    "shares_vocabulary",
    "token_log_probs",
]
