"""Texts in, translations out: languages, splitting, flags and length budgets."""

from .documents import translate_file
from .identity import settings_identity, weights_identity
from .loading import load_model
from .results import Translation
from .summary import FlagSummary
from .translator import Translator

__all__ = [
    "FlagSummary",
    "Translation",
    "Translator",
    "load_model",
    "settings_identity",
    "translate_file",
    "weights_identity",
]
