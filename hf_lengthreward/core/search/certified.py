"""Beam search that proves its result optimal (Rush, Chang and Collins 2013), run on the model itself.

No token raises a log-probability, so a hypothesis can score at most what it would if all its remaining tokens were
certain. One whose bound does not beat the best score so far is dropped for good (the bounding check). If the beam's
width never dropped one whose bound does (the pruning check), the best score is the optimum.

Under a reward the bound grows with each token up to the length cap, so that proof mostly fails. The same argument with
a lower cap L still proves that no output of at most L tokens scores higher.
"""

from bisect import bisect_right
from collections import defaultdict

import numpy as np

from ..candidates import Certificate, SentenceCandidates
from ..decoders.decoder import Decoder
from ..options import DEFAULT_MAX_BEAMS, Search
from ..scorers import BeamScorer, apply_scorer, best_reachable
from .beam import run_search
from .constraint import Chain
from .hypotheses import Batch, Continuations
from .rules import Rule

TOLERANCE = 1e-4  # in the scorer's units: about the rounding of a float32 log-probability
GROWTH = 4


class _BoundingRule(Rule):
    """Lives through all rounds, and so carries the lower bound and the candidates from one to the next."""

    spare_continuations = 1  # the best one that the beam has no room for

    def __init__(self, batch: Batch, num_beams: int, max_beams: int, scorer: BeamScorer) -> None:
        super().__init__(batch, num_beams)
        self.scores_every_ending = len(batch.end_tokens) > 0
        self._scorer, self._max_beams = scorer, max_beams
        self.lower = np.full(len(batch.caps), -np.inf)  # the best score of an output that ended by itself
        self.pruned = np.full(len(batch.caps), -np.inf)  # the highest bound that this round had no room for
        # sentence → beam size → the length and the log-probability of the best hypothesis that a step had no room for
        self._dropped: dict[int, dict[int, list[tuple[int, float]]]] = defaultdict(lambda: defaultdict(list))

    def is_stuck(self, sentence: int) -> bool:
        wider_may_help = self.num_beams < self._max_beams and self.pruned[sentence] > -np.inf
        return super().is_stuck(sentence) and not wider_may_help

    def add_endings(self, endings: Continuations) -> None:
        sentences = endings.beam.sentences
        best = endings.best_of(self._finish(endings, 1) & ~endings.cut)
        scores = apply_scorer(self._scorer, best, endings.length, self.batch.source_lengths[sentences])
        self.lower[sentences] = np.maximum(self.lower[sentences], scores)

    def advance(self, step: Continuations) -> np.ndarray:
        sentences = step.beam.sentences
        self._finish(step, 1)  # at the cap there may be nothing but a cut output
        caps, source_lengths = self.batch.caps[sentences, None], self.batch.source_lengths[sentences, None]
        log_probs = np.where(step.best_live(self.num_beams + 1), step.log_probs, -np.inf)
        bounds = best_reachable(self._scorer, log_probs, step.length + 1, caps, source_lengths)
        in_beam = step.best_live(self.num_beams)
        self.pruned[sentences] = np.maximum(self.pruned[sentences], np.where(in_beam, -np.inf, bounds).max(1))
        for sentence, log_prob in zip(sentences.tolist(), np.where(in_beam, -np.inf, log_probs).max(1), strict=True):
            dropped = self._dropped[sentence][self.num_beams]
            if log_prob > (dropped[-1][1] if dropped else -np.inf):  # else an earlier one's bound covers it
                dropped.append((step.length, log_prob))
        return in_beam & (bounds > self.lower[sentences, None])

    def proved_up_to(self, sentence: int) -> int:
        """The greatest L for which some round dropped nothing that could beat the best score within L tokens."""
        to_beat, source_length = self.lower[sentence] + TOLERANCE, self.batch.source_lengths[sentence]

        def in_doubt(cap: int) -> bool:
            return all(
                any(best_reachable(self._scorer, s, length + 1, cap, source_length) > to_beat for length, s in dropped)
                for dropped in self._dropped[sentence].values()
            )

        caps = range(1, self.batch.caps[sentence] + 1)
        return bisect_right(caps, False, key=in_doubt) if to_beat > -np.inf else 0


def certified_search(
    decoder: Decoder, batch: Batch, constraints: Chain, search: Search, max_rows: int
) -> list[SentenceCandidates]:
    """Widen the beam from `num_beams` to `max_beams` for the sentences that have no certificate yet."""
    sentences, max_beams = np.arange(len(batch.caps)), search.max_beams or DEFAULT_MAX_BEAMS
    rule = _BoundingRule(batch, search.num_beams, max_beams, search.scorer_in_force)
    upper, widest = np.full(len(batch.caps), np.inf), np.zeros(len(batch.caps), dtype=np.int64)
    unproven = sentences
    while len(unproven):
        rule.pruned[unproven], widest[unproven] = -np.inf, rule.num_beams
        size = max(1, max_rows // rule.num_beams)
        for group in np.split(unproven, range(size, len(unproven), size)):
            run_search(decoder, group, [rule], constraints)
        upper[unproven] = np.minimum(upper[unproven], rule.pruned[unproven])
        unproven = unproven[upper[unproven] > rule.lower[unproven] + TOLERANCE]
        if rule.num_beams >= max_beams:
            break
        rule.num_beams = min(rule.num_beams * GROWTH, max_beams)

    results = []
    for sentence in sentences.tolist():
        lower = float(rule.lower[sentence])
        certificate = Certificate(
            lower,
            max(lower, float(upper[sentence])),
            lower > -np.inf and sentence not in unproven,
            int(widest[sentence]),
            rule.proved_up_to(sentence),
        )
        found = rule.candidates(sentence)
        results.append(SentenceCandidates(found, int(batch.source_lengths[sentence]), certificate=certificate))
    return results
