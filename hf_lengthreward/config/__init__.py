"""`LengthConfig`: what it holds, which one is in force, its files, the Hub, and its model card."""

from .card import CardDetails, HeldOutResult
from .data import TuningRecord, changed_options, search_options
from .in_force import config_for, enabled_config, lay_over
from .layout import CONFIG_NAME, GENERATION_CONFIG_KEY
from .length_config import LengthConfig
from .reader import ConfigNotFoundError

__all__ = [
    "CONFIG_NAME",
    "GENERATION_CONFIG_KEY",
    "CardDetails",
    "ConfigNotFoundError",
    "HeldOutResult",
    "LengthConfig",
    "TuningRecord",
    "changed_options",
    "config_for",
    "enabled_config",
    "lay_over",
    "search_options",
]
