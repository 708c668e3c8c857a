"""Texts in, translations out: batches, ranks, languages, flags and length budgets."""

from .loading import load_model
from .results import Alternative, Translation
from .summary import FlagSummary
from .translator import Translator

__all__ = ["Alternative", "FlagSummary", "Translation", "Translator", "load_model"]
