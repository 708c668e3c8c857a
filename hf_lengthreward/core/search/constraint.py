"""`Constraint`, the one way to steer the search, and how those of single sentences combine into those of a batch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from torch import Tensor

from .hypotheses import Beam, Continuations

Proposals = tuple[np.ndarray, np.ndarray]  # rows of the beam, and a token for each

_ARRAYS = ("log_probs", "parents", "tokens", "ends", "cut")
_RANKS = "ranks"  # a state that tells where a sentence's constraint has moved its continuations


class Constraint:
    """Override what is needed; a step calls the methods in this order. None may look at a scorer, or replay breaks."""

    only_bans = False  # `mask` does nothing but rule tokens out, so it can work on logits as well
    normalizes = False  # `mask` turns logits into log-probabilities
    needs_logits = False  # the decoder must not normalise, so all the masks before it see logits too
    needs_beam = False  # it chooses among continuations, which a single sample does not offer
    may_gain = False  # `mask` may raise a log-probability above 0
    foreign = False  # the caller's own code: it may keep state, so it sees one search over the whole call, in order
    in_trials = True  # whether it also applies to a side search, such as the copy guard's greedy one
    dispensable = False  # it changes no result that is wanted, so the search on a device leaves it out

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

    def pick(self, beam: Beam, log_probs: Tensor) -> Continuations | None:
        """The only continuations to consider, in place of the best ones. All requests must share this object."""
        return None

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

    def pick(self, beam: Beam, log_probs: Tensor) -> Continuations | None:
        return next(filter(None, (constraint.pick(beam, log_probs) for constraint in self.constraints)), None)

    def propose(self, beam: Beam, log_probs: Tensor) -> Proposals | None:
        return _joined(constraint.propose(beam, log_probs) for constraint in self.constraints)

    def judge(self, step: Continuations, *, stops: bool = True) -> Continuations:
        states = {each: state for each in self.constraints if (state := each.advance(step)) is not None}
        step = replace(step, states=states) if states else step
        for constraint in self.constraints if stops else ():
            step = constraint.stop(step)
        for constraint in self.constraints:
            step = constraint.prune(step)
        return step


def _joined(proposals: Iterable[Proposals | None]) -> Proposals | None:
    found = [each for each in proposals if each is not None]
    if not found:
        return None
    return np.concatenate([rows for rows, _ in found]), np.concatenate([tokens for _, tokens in found])


def take_logits(constraints: Sequence[Constraint]) -> bool:
    """Whether they need logits, or make the same of them: bans, then normalisation, as opus-mt has."""
    if any(each.needs_logits for each in constraints):
        return True
    return next((each.normalizes for each in constraints if not each.only_bans), False)


def of_batch(each_sentences: Sequence[Sequence[Constraint]]) -> list[Constraint]:
    """The constraints of a batch: each sentence's first ones as one, then each sentence's second ones, and so on."""
    columns = zip_longest(*each_sentences)
    return [column[0] if all(each == column[0] for each in column) else PerSentence(column) for column in columns]


class PerSentence(Constraint):
    """Shows each sentence's constraint a beam of that sentence alone."""

    def __init__(self, constraints: Sequence[Constraint | None]) -> None:
        self._constraints = constraints

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        for _, rows, constraint, own in self._parts(beam, "mask"):
            scores = log_probs[rows]
            if (masked := constraint.mask(own, scores)) is not scores:
                scores.copy_(masked)
        return log_probs

    def propose(self, beam: Beam, log_probs: Tensor) -> Proposals | None:
        found = ((rows, each.propose(own, log_probs[rows])) for _, rows, each, own in self._parts(beam, "propose"))
        return _joined(proposed and (proposed[0] + rows.start, proposed[1]) for rows, proposed in found)

    def advance(self, step: Continuations) -> np.ndarray | None:
        states = None
        for place, _, constraint, own in self._steps(step, "advance"):
            if (state := constraint.advance(own)) is not None:
                states = np.zeros_like(step.tokens) if states is None else states
                states[place] = state[0]
        return states

    def stop(self, step: Continuations) -> Continuations:
        return self._changed(step, "stop")

    def prune(self, step: Continuations) -> Continuations:
        return self._changed(step, "prune")

    def _changed(self, step: Continuations, method: str) -> Continuations:
        changes = [(place, getattr(each, method)(own)) for place, _, each, own in self._steps(step, method)]
        if not changes:
            return step
        order = np.tile(np.arange(step.tokens.shape[1]), (len(step.tokens), 1))
        for place, own in changes:
            order[place] = own.states[_RANKS][0]
        step = step.in_order(order)  # a copy, in which the other constraints' states have moved along
        for place, own in changes:
            step.log_probs[place], step.ends[place], step.cut[place] = own.log_probs[0], own.ends[0], own.cut[0]
        return step

    def _parts(self, beam: Beam, method: str) -> Iterator[tuple[int, slice, Constraint, Beam]]:
        """The sentences whose constraint has its own `method`."""
        for place, sentence in enumerate(beam.sentences.tolist()):
            constraint = self._constraints[sentence]
            if constraint is not None and getattr(type(constraint), method) is not getattr(Constraint, method):
                one, rows = slice(place, place + 1), slice(beam.starts[place], beam.starts[place] + beam.widths[place])
                states = {constraint: beam.state(self)[rows]}
                own = Beam(
                    beam.batch, beam.sentences[one], beam.widths[one], beam.ids[rows], beam.log_probs[rows], states
                )
                yield place, rows, constraint, own

    def _steps(self, step: Continuations, method: str) -> Iterator[tuple[int, slice, Constraint, Continuations]]:
        for place, rows, constraint, beam in self._parts(step.beam, method):
            arrays = {name: getattr(step, name)[place : place + 1] for name in _ARRAYS}
            arrays["parents"] = arrays["parents"] - rows.start
            states: dict[object, np.ndarray] = {_RANKS: np.arange(step.tokens.shape[1])[None]}
            if self in step.states:
                states[constraint] = step.states[self][place : place + 1]
            yield place, rows, constraint, Continuations(beam, **arrays, states=states)
