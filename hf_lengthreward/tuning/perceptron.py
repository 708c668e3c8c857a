"""The perceptron of Murray and Chiang (2018), and what to keep when it does not settle."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..scorers import BeamScorer, WordRewardScorer
from .replay import ALL, Lines, Replay
from .sweep import Extent, Sweep

START, RATE, CLIP, SMALLEST_UPDATE, MAX_PASSES = 0.2, 0.2, 0.5, 0.03, 25
CLOSE_ENOUGH = SMALLEST_UPDATE / RATE  # words a sentence
REWARDS = Extent(-1.0, 4.0, START)
_ENDLESS = 1e6  # a reward that picks each sentence's longest candidate


def perceptron(shortfall: Callable[[float], float], reward: float = START) -> dict[float, float]:
    """γ ← γ + η · clip(mean(|reference| − |output|), ±0.5), until an update is under 0.03.

    `shortfall(γ)` is that mean. Returns each γ that was tried with its shortfall, in order.
    """
    tried: dict[float, float] = {}
    while len(tried) < MAX_PASSES and reward not in tried:  # a γ that comes back would only repeat a cycle
        tried[reward] = shortfall(reward)
        update = RATE * min(max(tried[reward], -CLIP), CLIP)
        if abs(update) < SMALLEST_UPDATE:
            break
        reward = round(reward + update, 4)
    return tried


def _reached(tried: dict[float, float]) -> bool:
    """Whether a pass came close enough to the length, or two lie on either side of it."""
    return min(tried.values()) < CLOSE_ENOUGH and max(tried.values()) > -CLOSE_ENOUGH


@dataclass(frozen=True)
class Fit:
    """What a tuner found."""

    scorer: BeamScorer | None  # None: plain generate()
    converged: bool = True
    passes: int = 0
    reachable: tuple[float, float] | None = None  # the length ratios on offer, if the one aimed at is not among them
    note: str = ""


@dataclass
class Perceptron:
    replay: Replay
    length_ratio: float = 1.0
    initial_reward: float = START

    def __call__(self, lines: Lines = ALL) -> Fit:
        """Tune on some of the sentences. A fold aims at what the whole set aims at: the length, or else BLEU.

        Otherwise the held-out gain could be that of another tuner than the one whose reward is saved.
        """
        if self.replay.decode_again and lines is not ALL:
            # A pass costs a decode here, so a fold chooses among the passes that the whole set made.
            tried = {reward: self._shortfall(reward, lines) for reward in self._whole_set}
        else:
            tried = self._whole_set if lines is ALL else self._passes(lines)
        if self._aims_at_bleu or not _reached(tried):
            return self._fall_back(tried, lines)
        nearest = min(tried, key=lambda reward: abs(tried[reward]))
        if abs(tried[nearest]) < CLOSE_ENOUGH:
            return Fit(WordRewardScorer(nearest), passes=len(tried))
        note = "The length jumps past its target as the reward grows, so the nearest pass was kept."
        return Fit(WordRewardScorer(nearest), False, len(tried), note=note)

    @cached_property
    def _whole_set(self) -> dict[float, float]:
        return self._passes(ALL)

    @property
    def _aims_at_bleu(self) -> bool:
        """Only when the length is missed, and it is not a length that the user asked for."""
        return bool(self.replay.pairs.references) and self.length_ratio == 1 and not _reached(self._whole_set)

    def _shortfall(self, reward: float, lines: Lines) -> float:
        output, reference = self.replay.statistics("length_ratio", WordRewardScorer(reward))[lines].T
        return float(np.mean(self.length_ratio * reference - output)) * self.replay.unit_size

    def _passes(self, lines: Lines) -> dict[float, float]:
        """On long texts one step of γ can move the length by more than its error: then halve the gap."""
        tried = perceptron(lambda reward: self._shortfall(reward, lines), self.initial_reward)
        for _ in range(5):
            short, long = ([reward for reward in tried if sign * tried[reward] > 0] for sign in (1, -1))
            if not short or not long or min(map(abs, tried.values())) < CLOSE_ENOUGH:
                break
            middle = round((max(short) + min(long)) / 2, 4)
            tried[middle] = self._shortfall(middle, lines)
        return tried

    def _fall_back(self, tried: dict[float, float], lines: Lines) -> Fit:
        """Every pass erred the same way. The last γ is only where it had run to, so keep the one that scored best."""
        replay, scorers = self.replay, [WordRewardScorer(reward) for reward in tried]
        scorer: BeamScorer
        if not self._aims_at_bleu:
            least = min(map(abs, tried.values())) + CLOSE_ENOUGH
            scorer = next(s for s in scorers if abs(tried[s.reward]) <= least)
            kept = "the first reward that came about as close as any"
        else:
            kept = "the reward with the best BLEU"
            if replay.decode_again:
                scorer = max(scorers, key=lambda s: replay.value("bleu", s, lines))
            else:
                scorer = self._sweep.best(lines)
        if not replay.decode_again:
            scorers += [WordRewardScorer(-_ENDLESS), WordRewardScorer(_ENDLESS)]
        ratios = [replay.value("length_ratio", s, lines) for s in scorers]
        if min(ratios) <= self.length_ratio <= max(ratios):
            note = f"{MAX_PASSES} passes did not bring the length ratio to {self.length_ratio:g}, so {kept} was kept."
            return Fit(scorer, False, len(tried), note=note)
        note = (
            f"A length ratio of {self.length_ratio:g} is out of reach: rewards give {min(ratios):.3f} to "
            f"{max(ratios):.3f}, so {kept} was kept. A wider beam offers more lengths."
        )
        return Fit(scorer, False, len(tried), (min(ratios), max(ratios)), note)

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep.exact(self.replay, "bleu", WordRewardScorer, REWARDS)
