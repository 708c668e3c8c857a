"""The perceptron of Murray and Chiang (2018), and what to keep when it does not settle."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hf_lengthreward.core.scorers import BeamScorer, WordRewardScorer

from .replay import ALL, Lines, Replay
from .setting import Setting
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


@dataclass
class Perceptron:
    replay: Replay
    length_ratio: float = 1.0
    initial_reward: float = START

    def __call__(self, lines: Lines = ALL) -> Setting:
        """Tune on some of the sentences.

        If the whole set cannot reach the references' length, it is tuned for BLEU. Its folds must then be tuned for
        BLEU too, or the held-out gain would say nothing about the reward that is saved.
        """
        if self.replay.decode_again and lines is not ALL:
            # In the competing style each γ costs a decode, so a fold reuses those that the whole set tried.
            tried = {reward: self._shortfall(reward, lines) for reward in self._whole_set}
        else:
            tried = self._whole_set if lines is ALL else self._passes(lines)
        if self._aims_at_bleu or not _reached(tried):
            return self._fall_back(tried, lines)
        nearest = min(tried, key=lambda reward: abs(tried[reward]))
        if abs(tried[nearest]) < CLOSE_ENOUGH:
            return Setting(self.replay, WordRewardScorer(nearest), passes=len(tried))
        note = "No reward gives exactly the length that is wanted, so the tuned reward is the one that comes nearest."
        return Setting(self.replay, WordRewardScorer(nearest), False, len(tried), note=note)

    @cached_property
    def _whole_set(self) -> dict[float, float]:
        return self._passes(ALL)

    @property
    def _aims_at_bleu(self) -> bool:
        """Whether no reward reached the references' length, and the user asked for no other length."""
        return bool(self.replay.pairs.references) and self.length_ratio == 1 and not _reached(self._whole_set)

    def _shortfall(self, reward: float, lines: Lines) -> float:
        output, reference = self.replay.statistics("length_ratio", WordRewardScorer(reward))[lines].T
        return float(np.mean(self.length_ratio * reference - output)) * self.replay.unit_size

    def _passes(self, lines: Lines) -> dict[float, float]:
        """Run the perceptron. On long texts one update can jump over the target length, so bisect afterwards."""
        tried = perceptron(lambda reward: self._shortfall(reward, lines), self.initial_reward)
        for _ in range(5):
            short, long = ([reward for reward in tried if sign * tried[reward] > 0] for sign in (1, -1))
            if not short or not long or min(map(abs, tried.values())) < CLOSE_ENOUGH:
                break
            middle = round((max(short) + min(long)) / 2, 4)
            tried[middle] = self._shortfall(middle, lines)
        return tried

    def _fall_back(self, tried: dict[float, float], lines: Lines) -> Setting:
        """Choose a γ when the outputs were too short in every pass, or too long in every pass."""
        replay, scorers = self.replay, [WordRewardScorer(reward) for reward in tried]
        scorer: BeamScorer
        if not self._aims_at_bleu:
            least = min(map(abs, tried.values())) + CLOSE_ENOUGH
            scorer = next(s for s in scorers if abs(tried[s.reward]) <= least)
            kept = "The tuned reward comes about as close as any that was tried."
        else:
            kept = "The tuned reward is the one with the best BLEU instead."
            if replay.decode_again:
                scorer = max(scorers, key=lambda s: replay.value("bleu", s, lines))
            else:
                scorer = self._sweep.best(lines)
        if not replay.decode_again:
            scorers += [WordRewardScorer(-_ENDLESS), WordRewardScorer(_ENDLESS)]
        ratios = [replay.value("length_ratio", s, lines) for s in scorers]
        if min(ratios) <= self.length_ratio <= max(ratios):
            note = f"{MAX_PASSES} passes did not bring the length ratio to {self.length_ratio:g}. {kept}"
            return Setting(replay, scorer, False, len(tried), note=note)
        note = (
            f"No reward gives a length ratio of {self.length_ratio:g}. Even extreme rewards give only ratios from "
            f"{min(ratios):.3f} to {max(ratios):.3f}. {kept} A wider beam would offer more lengths."
        )
        return Setting(replay, scorer, False, len(tried), (min(ratios), max(ratios)), note)

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep.exact(self.replay, "bleu", WordRewardScorer, REWARDS)
