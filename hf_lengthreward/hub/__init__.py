"""Tuned configs on disk and on the Hub, and their model cards."""

from .card import CardDetails, HeldOutResult
from .custom_generate import generate_with_config
from .loading import ConfigNotFoundError, load_config
from .saving import push_config, save_config

__all__ = [
    "CardDetails",
    "ConfigNotFoundError",
    "HeldOutResult",
    "generate_with_config",
    "load_config",
    "push_config",
    "save_config",
]
