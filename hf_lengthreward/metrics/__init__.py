"""Lengths, BLEU and chrF as sacreBLEU computes them, significance, and metrics from `evaluate`."""

from .changes import largest_changes
from .corpus import make_compute_metrics, score_corpus
from .extra import load_metric
from .significance import Gain, paired_bootstrap
from .statistics import References, corpus_value, reference_lists
from .tokenization import Tokenization

__all__ = [
    "Gain",
    "References",
    "Tokenization",
    "corpus_value",
    "largest_changes",
    "load_metric",
    "make_compute_metrics",
    "paired_bootstrap",
    "reference_lists",
    "score_corpus",
]
