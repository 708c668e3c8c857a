"""Whether one system is really better than another, and on which lines they differ."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .statistics import References, corpus_value


@dataclass(frozen=True)
class Gain:
    """A system's score minus a baseline's, with a confidence interval."""

    metric: str
    value: float
    low: float
    high: float
    confidence: float
    changed: int  # the sentences that the two score differently

    @property
    def _enough_changed(self) -> bool:
        """Whether a sign test could pass. If only a few lines changed, all may have got better by chance."""
        return 0.5**self.changed <= (1 - self.confidence) / 2

    @property
    def reliable(self) -> bool:
        return self.low > 0 and self._enough_changed

    @property
    def verdict(self) -> str:
        if self.low <= 0 <= self.high:
            return "no reliable gain"
        kind = "gain" if self.low > 0 else "loss"
        if self._enough_changed:
            return f"a reliable {kind}"
        return f"a {kind} on only {self.changed} changed line{'s' * (self.changed != 1)}, too few to rely on"

    @property
    def metric_name(self) -> str:
        return {"bleu": "BLEU", "chrf": "chrF", "rouge": "ROUGE"}.get(self.metric, self.metric)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"reliable": self.reliable, "verdict": self.verdict}

    def __str__(self) -> str:
        interval = f"{100 * self.confidence:.3g}% interval {_bound(self.low)} to {_bound(self.high)}"
        return f"{self.value:+.2f} {self.metric_name} ({interval})"


def _bound(value: float) -> str:
    """The verdict hangs on a bound's sign, so rounding must neither hide it nor give zero one."""
    return "0.00" if value == 0 else f"{value:+.2f}" if abs(value) >= 0.005 else f"{value:+.1g}"


def paired_bootstrap(
    metric: str, system: np.ndarray, baseline: np.ndarray, *, confidence: float = 0.95, samples: int = 2000
) -> Gain:
    """Resample the sentences, the same ones for both systems (Koehn 2004). The arrays are [sentences, statistics].

    The generator is seeded and private: every rank gets the same interval, and training's random state is untouched.
    """
    count, random = len(system), np.random.default_rng(0)
    both = np.hstack([system, baseline])
    block = max(200_000 // count, 1)  # samples drawn at once
    sums = np.vstack([_draws(random, min(block, samples - done), count) @ both for done in range(0, samples, block)])
    ours, theirs = (corpus_value(metric, half) for half in np.hsplit(sums, 2))
    low, high = np.quantile(ours - theirs, [(1 - confidence) / 2, (1 + confidence) / 2])
    value = corpus_value(metric, system.sum(0)) - corpus_value(metric, baseline.sum(0))
    return Gain(metric, float(value), float(low), float(high), confidence, int((system != baseline).any(1).sum()))


def _draws(random: np.random.Generator, samples: int, count: int) -> np.ndarray:
    """How often each sentence is drawn into each sample: [samples, sentences]."""
    drawn = random.integers(count, size=(samples, count)) + count * np.arange(samples)[:, None]
    return np.bincount(drawn.ravel(), minlength=samples * count).reshape(samples, count).astype(np.float64)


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
