"""The constraints that requests have of their own, as constraints of their batch."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np
from torch import Tensor

from .constraint import Constraint, Proposals, joined_proposals
from .hypotheses import Beam, Continuations

_ARRAYS = ("log_probs", "parents", "tokens", "ends", "cut")
_RANKS = "ranks"  # a state that tells where a sentence's constraint has moved its continuations


def of_batch(each_sentences: Sequence[Sequence[Constraint]]) -> list[Constraint]:
    """One constraint for each place in the sentences' lists."""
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
        return joined_proposals(proposed and (proposed[0] + rows.start, proposed[1]) for rows, proposed in found)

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
