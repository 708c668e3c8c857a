"""Beam search and certified search, over any decoder."""

from .constraint import Constraint, take_logits
from .hypotheses import Beam, Continuations
from .request import Cap, Request
from .strategy import search_batch

__all__ = ["Beam", "Cap", "Constraint", "Continuations", "Request", "search_batch", "take_logits"]
