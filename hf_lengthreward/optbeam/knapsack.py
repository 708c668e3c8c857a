"""Choose one option from each group, within a budget: a best path along a chain with one `≤` row.

This is Optimal Beam Search for that one shape, in NumPy alone. A single multiplier can be found by bisection. The beam
then starts from the relaxed choice and reopens the groups one by one, the closest calls first (the expanding core of
Pisinger 1995), so every hypothesis is a whole choice and the lower bound rises at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .errors import InfeasibleProblemError, MalformedProblemError

_WIDTHS = (64, 1024, 16_384)
_TOLERANCE = 1e-12  # of the sum of the chosen scores' sizes: closer totals are ties
_LARGEST_SCORE = 1e100  # sums must not overflow
_MOST_WORK = 300_000_000  # hypotheses that one pass may look at


@dataclass(frozen=True, eq=False)
class Choice:
    """One index for each group, with the totals. No choice within the budget scores more than `upper_bound`."""

    indices: np.ndarray
    score: float
    upper_bound: float
    cost: int
    certified: bool


@dataclass(frozen=True, eq=False)
class _Options:
    """(groups, most options) arrays. Along a row both cost and score rise; the padding scores -inf."""

    scores: np.ndarray
    costs: np.ndarray
    indices: np.ndarray

    def pick(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return values[np.arange(len(columns)), columns]

    def relaxed(self, multiplier: float) -> np.ndarray:
        return np.argmax(self.scores - multiplier * self.costs, axis=1)

    def cost(self, columns: np.ndarray) -> int:
        return int(self.pick(self.costs, columns).sum())


def choose_within_budget(scores: Sequence[np.ndarray], costs: Sequence[np.ndarray], budget: int) -> Choice:
    """Pick one option a group, with the best total score among the choices that cost at most `budget`.

    Costs are whole numbers of at least 0. An option under -1e100 is never picked. Of a group's options with one
    score, the cheapest and then the first is picked. If the widest beam cannot close the gap, which takes scores that
    are nearly proportional to very large costs, the best choice so far is returned uncertified.

    Raises:
        InfeasibleProblemError: even the cheapest options cost too much. It is an `InputError`.
    """
    if not isinstance(budget, Integral):
        raise MalformedProblemError(f"the budget must be a whole number, not {budget!r}")
    options = _undominated(scores, costs)
    least = int(options.costs[:, 0].sum())
    if least > budget:
        raise InfeasibleProblemError(f"nothing fits a budget of {budget}: the smallest possible total is {least}")
    columns, gap = options.relaxed(0.0), 0.0
    if options.cost(columns) > budget:
        # No total lies between two multiples of the costs' common step, and the bound should not count on one.
        step = int(np.gcd.reduce((options.costs - options.costs[:, :1]).ravel()))
        columns, gap = _search(options, int(budget) - (int(budget) - least) % step)
    score = math.fsum(options.pick(options.scores, columns).tolist())
    return Choice(options.pick(options.indices, columns), score, score + gap, options.cost(columns), gap == 0)


def _undominated(scores: Sequence[np.ndarray], costs: Sequence[np.ndarray]) -> _Options:
    if len(scores) != len(costs):
        raise MalformedProblemError(f"there are scores for {len(scores)} groups, but costs for {len(costs)}")
    groups = [_frontier(group, *pair) for group, pair in enumerate(zip(scores, costs, strict=True))]
    shape = (len(groups), max((len(kept) for _, _, kept in groups), default=1))
    options = _Options(np.full(shape, -np.inf), np.zeros(shape, np.int64), np.zeros(shape, np.int64))
    for row, (score, cost, kept) in enumerate(groups):
        options.costs[row] = cost[0]
        options.scores[row, : len(kept)], options.costs[row, : len(kept)] = score, cost
        options.indices[row, : len(kept)] = kept
    return options


def _frontier(group: int, scores: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    try:
        scores, costs = np.asarray(scores, np.float64), np.asarray(costs, np.float64)
    except (TypeError, ValueError) as error:
        raise MalformedProblemError(f"group {group}: scores and costs must be numbers: {error}") from error
    if scores.ndim != 1 or scores.shape != costs.shape or not scores.size:
        raise MalformedProblemError(f"group {group} needs one score and one cost for each of at least one option")
    if not ((costs >= 0) & (costs < 2**40) & (costs == np.round(costs))).all():
        raise MalformedProblemError(f"group {group}: costs must be whole numbers from 0 to 2^40")
    if not abs(scores.max()) <= _LARGEST_SCORE:
        raise MalformedProblemError(
            f"group {group}: the best score must be finite and within ±1e100, not {scores.max()}"
        )
    kept = _rising(np.where(scores < -_LARGEST_SCORE, -np.inf, scores), costs)
    return scores[kept], costs[kept], kept


def _rising(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The indices, cheapest first, of the entries that score more than everything that costs no more."""
    order = np.lexsort((-scores, costs))
    ordered = scores[order]
    return order[ordered > np.maximum.accumulate(np.concatenate(([-np.inf], ordered[:-1])))]


def _relax(options: _Options, budget: int) -> tuple[float, np.ndarray]:
    """The multiplier with the lowest bound, and a choice within the budget that is best under it."""
    best = options.scores.max(axis=1)
    low, high = 0.0, 2 * float((best - options.scores[:, 0]).max())
    while high - low > 1e-14 * high and (middle := (low + high) / 2) > low:
        low, high = (middle, high) if options.cost(options.relaxed(middle)) > budget else (low, middle)
    cheap, dear = options.relaxed(high), options.relaxed(low)
    extra = np.maximum(options.pick(options.costs, dear) - options.pick(options.costs, cheap), 0)
    return high, np.where(np.cumsum(extra) <= budget - options.cost(cheap), dear, cheap)


def _search(options: _Options, budget: int) -> tuple[np.ndarray, float]:
    """The best choice, and how much more the optimum could score."""
    multiplier, base = _relax(options, budget)
    chosen = options.pick(options.scores, base)
    changes = _Options(
        options.scores - chosen[:, None], options.costs - options.pick(options.costs, base)[:, None], options.indices
    )
    slack, tolerance = budget - options.cost(base), _TOLERANCE * float(np.abs(chosen).sum())
    columns, lower, upper = base, 0.0, multiplier * slack
    for width in _WIDTHS:
        if upper <= lower + tolerance:
            break
        beam = _Beam(changes, multiplier, slack, lower, tolerance)
        upper = min(upper, beam.run(width))
        if beam.lower > lower:
            columns, lower = beam.choice(base), beam.lower
    return columns, 0.0 if upper <= lower + tolerance else upper - lower


class _Beam:
    """One pass. Scores and costs are changes from the relaxed choice, which leaves `slack` of the budget unspent."""

    def __init__(self, changes: _Options, multiplier: float, slack: int, lower: float, tolerance: float) -> None:
        self.lower = lower
        self._changes, self._slack, self._tolerance = changes, slack, tolerance
        self._bounds = changes.scores + multiplier * (slack - changes.costs)  # on any choice that uses the option
        self._steps: list[tuple[int, np.ndarray, np.ndarray]] = []  # a group; each hypothesis's column and parent
        self._best = (0, 0, 0, 0)  # the steps before it, its group, column and parent

        with np.errstate(divide="ignore", invalid="ignore"):
            rates = changes.scores / changes.costs
        gains = np.where(changes.costs > 0, rates, 0.0).max(axis=1, initial=0.0)
        losses = np.where((changes.costs < 0) & np.isfinite(rates), rates, np.inf).min(axis=1)
        self._order = np.argsort(np.minimum(multiplier - gains, losses - multiplier), kind="stable")
        # After each group: the most that one more unit of cost can gain, and the least that saving one must lose.
        self._gain = np.maximum.accumulate(np.append(gains[self._order], 0.0)[::-1])[::-1][1:]
        self._loss = np.minimum.accumulate(np.append(losses[self._order], np.inf)[::-1])[::-1][1:]

    def run(self, width: int) -> float:
        """Raise `lower`, and return the best bound of a hypothesis that the beam's width removed."""
        scores, costs, discarded, work = np.zeros(1), np.zeros(1, np.int64), -np.inf, 0
        for group, gain, loss in zip(self._order, self._gain, self._loss, strict=True):
            columns = np.flatnonzero(self._bounds[group] > self.lower)
            if not columns.size or not scores.size:
                break
            parents = len(scores)
            scores = (self._changes.scores[group, columns, None] + scores).ravel()
            costs = (self._changes.costs[group, columns, None] + costs).ravel()
            if (work := work + len(scores)) > _MOST_WORK:
                return np.inf
            spare = self._slack - costs
            fitting = np.where(spare >= 0, scores, -np.inf)
            if fitting[top := int(np.argmax(fitting))] > self.lower:
                self.lower = float(fitting[top])
                self._best = (len(self._steps), group, columns[top // parents], top % parents)
            bounds = scores + spare * np.where(spare >= 0, gain, loss)
            kept = np.flatnonzero(bounds > self.lower + self._tolerance)
            kept = kept[_rising(scores[kept], costs[kept])]
            if len(kept) > width:
                # Among equal bounds, those nearest the budget are the likeliest to fill it exactly.
                kept = kept[np.argsort(self._tolerance * np.abs(spare[kept]) - bounds[kept])]
                kept, discarded = kept[:width], max(discarded, float(bounds[kept[width:]].max()))
            self._steps.append((group, columns[kept // parents].astype(np.int32), (kept % parents).astype(np.int32)))
            scores, costs = scores[kept], costs[kept]
        return discarded

    def choice(self, base: np.ndarray) -> np.ndarray:
        steps, group, column, parent = self._best
        choice = base.copy()
        choice[group] = column
        for group, columns, parents in reversed(self._steps[:steps]):
            choice[group], parent = columns[parent], parents[parent]
        return choice
