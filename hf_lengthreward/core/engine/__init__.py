"""Requests in, candidates out. `generate()` and `Translator` both come here."""

from .decoding import decode, decoder_states, shares_vocabulary, token_log_probs
from .scheduler import sentences_per_batch
from .settings import own_max_length, own_scorer, position_limit, requests_for

__all__ = [
    "decode",
    "decoder_states",
    "own_max_length",
    "own_scorer",
    "position_limit",
    "requests_for",
    "sentences_per_batch",
    "shares_vocabulary",
    "token_log_probs",
]
