"""Tune a length correction on a development set, by replaying scorers over one decode."""

from .api import tune, tune_from_file
from .methods import METHODS
from .result import TuneResult

__all__ = ["METHODS", "TuneResult", "tune", "tune_from_file"]
