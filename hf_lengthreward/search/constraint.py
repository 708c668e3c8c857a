"""A rule of the search: it may mask tokens, propose tokens, keep a state for each hypothesis, end it, and prune it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from torch import Tensor

from .hypotheses import Beam, Continuations

Proposals = tuple[np.ndarray, np.ndarray]  # rows of the beam, and a token for each


class Constraint:
    """Override what is needed; a step calls the methods in this order. None may look at a scorer, or replay breaks."""

    only_bans = False  # `mask` does nothing but rule tokens out, so it can work on logits as well
    normalizes = False  # `mask` turns logits into log-probabilities
    may_gain = False  # `mask` may raise a log-probability above 0
    foreign = False  # the caller's own code: it may keep state, so it sees one search over the whole call, in order
    in_trials = True  # whether it also applies to a side search, such as the copy guard's greedy one

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def voids_bounds(self) -> bool:
        """Whether a certificate could be false under it."""
        return self.may_gain

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        """Change the next-token log-probabilities [rows, vocabulary], in place or not."""
        return log_probs

    def propose(self, beam: Beam, log_probs: Tensor) -> Proposals | None:
        """Continuations to consider, however low they rank."""
        return None

    def advance(self, step: Continuations) -> np.ndarray | None:
        """Each continuation's state, from `step.beam.state(self)[step.parents]` and `step.tokens`."""
        return None

    def stop(self, step: Continuations) -> Continuations:
        """Mark more continuations as ending, or as cut. Called once a step."""
        return step

    def prune(self, step: Continuations) -> Continuations:
        """Drop continuations, or put some first. Also called on each hypothesis's best ending, if a style wants it."""
        return step


class Chain:
    """The constraints of one search, in order."""

    def __init__(self, constraints: Iterable[Constraint] = ()) -> None:
        self.constraints = tuple(constraints)

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        for constraint in self.constraints:
            log_probs = constraint.mask(beam, log_probs)
        return log_probs

    def propose(self, beam: Beam, log_probs: Tensor) -> Proposals | None:
        return joined_proposals(constraint.propose(beam, log_probs) for constraint in self.constraints)

    def judge(self, step: Continuations, *, stops: bool = True) -> Continuations:
        states = {each: state for each in self.constraints if (state := each.advance(step)) is not None}
        step = replace(step, states=states) if states else step
        for constraint in self.constraints if stops else ():
            step = constraint.stop(step)
        for constraint in self.constraints:
            step = constraint.prune(step)
        return step


def joined_proposals(proposals: Iterable[Proposals | None]) -> Proposals | None:
    found = [each for each in proposals if each is not None]
    return (
        (np.concatenate([rows for rows, _ in found]), np.concatenate([tokens for _, tokens in found]))
        if found
        else None
    )


def take_logits(constraints: Iterable[Constraint]) -> bool:
    """Whether logits give the same result as log-probabilities: bans, then normalisation, as opus-mt has."""
    return next((each.normalizes for each in constraints if not each.only_bans), False)
