"""Which lines differ between two systems, and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .statistics import References, corpus_value


@dataclass(frozen=True)
class Change:
    index: int
    before: str
    after: str
    chrf_change: float  # of this line alone


def largest_changes(references: References, before: Sequence[str], after: Sequence[str]) -> list[Change]:
    """Every line that changed, for better or worse, the largest change first."""
    old, new = (corpus_value("chrf", references.statistics("chrf", texts)) for texts in (before, after))
    order = np.argsort(-abs(new - old), kind="stable").tolist()
    return [Change(i, before[i], after[i], float(new[i] - old[i])) for i in order if before[i] != after[i]]
