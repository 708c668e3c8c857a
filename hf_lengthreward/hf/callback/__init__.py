"""Tuning while a `Trainer` trains."""

from .events import WordRewardCallback

__all__ = ["WordRewardCallback"]
