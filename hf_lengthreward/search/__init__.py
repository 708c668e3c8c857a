"""Beam search and certified search, over any decoder."""

from .beam import run_search
from .certified import certified_search
from .copy_guard import CopyGuard
from .problem import Beam, Problem
from .rules import CompetingRule, PlainRule, Rule, StandardRule

__all__ = [
    "Beam",
    "CompetingRule",
    "CopyGuard",
    "PlainRule",
    "Problem",
    "Rule",
    "StandardRule",
    "certified_search",
    "run_search",
]
