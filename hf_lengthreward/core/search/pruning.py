"""Constraints that decide which hypotheses deserve a place in the beam. Each can lose the best output."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .constraint import Constraint
from .hypotheses import Beam, Continuations

# A copy has at least this many pairs of adjacent source tokens that greedy search did not keep ...
LEAST_PAIRS = 4
LEAST_SHARE = 0.25  # ... and they make up this much of it
_BASE = 2**21  # above any vocabulary


class Margin(Constraint):
    """A live hypothesis must be within `margin` of its sentence's best live one (Freitag and Al-Onaizan 2017).

    One that has paid for a forced phrase is not held against one that has not, so only equal states are compared.
    """

    def __init__(self, margin: float) -> None:
        self.margin = margin

    def prune(self, step: Continuations) -> Continuations:
        live = step.possible & ~step.ends
        best = step.log_probs.ravel()[step.first_alike(live)] if step.states else step.best_of(live)[:, None]
        return step.without(live & (step.log_probs < best - self.margin))


class Merging(Constraint):
    """Recombination: of a sentence's live hypotheses with the same last `suffix` tokens and states, the best stays."""

    def __init__(self, suffix: int) -> None:
        self.suffix = suffix

    def prune(self, step: Continuations) -> Continuations:
        if step.length <= self.suffix or len(step.beam.ids) == len(step.beam.sentences):
            return step  # they all differ within the suffix
        live = step.possible & ~step.ends
        earlier = step.beam.generated[:, step.length - self.suffix :].T[:, step.parents]
        first = step.first_alike(live, *earlier, step.tokens)
        return step.without(live & (first != np.arange(first.size).reshape(first.shape)))


class CopyGuard(Constraint):
    """Prunes untranslated copies of the source (Ott et al. 2018).

    A copy pays once, for an unlikely start, and then runs almost free, so it takes a wide beam to find one. Greedy
    search does not, but it does keep the names, numbers and URLs that should stay as they are. So its output says which
    parts of the source may be copied, and a hypothesis is pruned when it has copied too much of the rest.
    """

    needs_beam = True

    def __init__(self, sources: Sequence[Sequence[int]], greedy_outputs: Sequence[Sequence[int]]) -> None:
        """Both have each sentence's token ids, in one vocabulary. With one of each, it may be a request's own."""
        self._count = len(sources)
        in_sources, kept = (
            np.concatenate([_pairs(np.array(sentence), np.array(ids)) for sentence, ids in enumerate(texts)])
            for texts in (sources, greedy_outputs)
        )
        self._suspect = np.setdiff1d(in_sources, kept)

    def prune(self, step: Continuations) -> Continuations:
        pruned = self._is_copy(step)
        pruned[~(step.possible & ~pruned).any(1)] = False  # a sentence must keep something
        return step.without(pruned).closed_up()

    def _is_copy(self, step: Continuations) -> np.ndarray:
        beam = step.beam
        so_far = np.isin(_pairs(beam.owners % self._count, beam.generated), self._suspect).sum(-1)
        last = np.stack([beam.ids[step.parents, -1], step.tokens], axis=-1)
        copied = so_far[step.parents] + np.isin(_pairs(beam.sentences % self._count, last)[..., 0], self._suspect)
        return copied >= max(LEAST_PAIRS, LEAST_SHARE * step.length)


def _pairs(sentences: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One number for each sentence and pair of adjacent tokens."""
    return (sentences.reshape(-1, *[1] * (ids.ndim - 1)) * _BASE + ids[..., :-1]) * _BASE + ids[..., 1:]


@dataclass(frozen=True)
class SizeLimit(Constraint):
    """Prunes a hypothesis once the sizes of its tokens exceed `limit`, so the beam is spent on those that may fit.

    It never forces an end, which would make fragments. It keeps no state, since a margin and merging compare only
    hypotheses whose states are equal.
    """

    limit: int
    sizes: Callable[[np.ndarray], np.ndarray]  # of tokens, in any shape
    floor: float = -math.inf  # a log-probability under which a hypothesis is of no use, even if it fits

    in_trials, needs_beam = False, True

    def stop(self, step: Continuations) -> Continuations:
        """A sentence must keep something, so where nothing fits, its best continuation ends as a cut one."""
        last = ~(step.possible & ~self._over(step)).any(1, keepdims=True) & (np.arange(step.tokens.shape[1]) == 0)
        return replace(step, ends=step.ends | last, cut=step.cut | last)

    def prune(self, step: Continuations) -> Continuations:
        return step.without(self._over(step) & ~step.cut)

    def _over(self, step: Continuations) -> np.ndarray:
        sizes = self.sizes(step.beam.generated).sum(1)[step.parents] + self.sizes(step.tokens)
        return (sizes > self.limit) | (step.log_probs < self.floor)


class Diversity(Constraint):
    """Diverse beam search (Vijayakumar et al. 2016).

    Charges `penalty` for a token, for each hypothesis of an earlier group that took it at the same step.
    A group depends only on the groups before it, so they are searched one after another, each as a narrow beam.
    One object serves all the groups of a batch, as the last of their constraints.
    """

    def __init__(self, penalty: float) -> None:
        self._penalty = penalty
        self._taken: dict[tuple[int, int], list[int]] = defaultdict(list)  # (sentence, step) → tokens

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        step = beam.generated.shape[1]
        pairs = [(row, token) for row, owner in enumerate(beam.owners.tolist()) for token in self._taken[owner, step]]
        if pairs:
            rows, tokens = torch.tensor(pairs, device=log_probs.device).T
            log_probs.index_put_((rows, tokens), log_probs.new_tensor(-self._penalty), accumulate=True)
        return log_probs

    def stop(self, step: Continuations) -> Continuations:
        """Only watches. Unlike `prune`, this is called once a step."""
        words = step.possible & ~np.isin(step.tokens, step.beam.batch.end_tokens)
        for sentence, tokens, chosen in zip(step.beam.sentences.tolist(), step.tokens, words, strict=True):
            self._taken[sentence, step.length - 1] += tokens[chosen][: step.beam.batch.num_beams].tolist()
        return step
