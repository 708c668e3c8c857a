"""`Translator`: texts are split, protected, decoded, checked, repaired where they fail, and joined."""

from .identity import settings_identity, weights_identity
from .model import load_model
from .translator import Translator

__all__ = ["Translator", "load_model", "settings_identity", "weights_identity"]
