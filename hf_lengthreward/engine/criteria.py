"""Transformers' stopping criteria as constraints."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers as tf

from ..search import Constraint, Continuations
from .processors import Layout


class _Criteria(Constraint):
    name = "your stopping criteria"
    voids_bounds = True
    in_trials = False


class StopsOnWholeBatch(_Criteria):
    foreign = True

    def __init__(self, criteria: Iterable[Any], layout: Layout) -> None:
        self._criteria, self._layout = tf.StoppingCriteriaList(criteria), layout

    def stop(self, step: Continuations) -> Continuations:
        beam = step.beam
        ids = np.concatenate([beam.ids[step.parents], step.tokens[..., None]], axis=-1)
        stopped = self._criteria(self._layout.ids(beam, ids), None).view(-1, ids.shape[1]).cpu().numpy()
        stopped = stopped[beam.batch.places[beam.sentences]]
        forced = np.isin(step.tokens, beam.batch.end_tokens)  # an end token is cut only if it was forced
        return replace(step, ends=step.ends | stopped, cut=step.cut & (forced | ~stopped))


class OutOfTime(_Criteria):
    """Cuts every hypothesis, as the cap does."""

    def __init__(self, clocks: Iterable[Any], foreign: bool) -> None:
        self._clocks, self.foreign = list(clocks), foreign

    def stop(self, step: Continuations) -> Continuations:
        if not any(clock(torch.zeros(1, 1), None).item() for clock in self._clocks):
            return step
        return replace(step, ends=np.ones_like(step.ends), cut=step.cut | ~step.ends)
