"""Transformers' logits processors and stopping criteria as constraints of a batch that shrinks.

Those that treat all rows alike work on the live rows alone. All others find a row's sentence by its position, so they
get the layout of Transformers' own loop: `num_beams` rows for every sentence of the call, finished or not.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import torch
import transformers as tf
from torch import Tensor

from ..internals import allowed_tokens_function
from ..search.bans import Allow, Ban, ForceEnd, Renormalize
from ..search.constraint import Constraint
from ..search.hypotheses import Beam, Continuations
from .warpers import Warp, is_warper

# Exact types, since a subclass may do anything. The value: whether it may raise a log-probability above 0.
TREATS_ROWS_ALIKE: dict[type, Callable[[Any], bool]] = {
    tf.ExponentialDecayLengthPenalty: lambda _: True,
    tf.ForcedBOSTokenLogitsProcessor: lambda _: False,
    tf.NoBadWordsLogitsProcessor: lambda _: False,
    tf.NoRepeatNGramLogitsProcessor: lambda _: False,
    tf.RepetitionPenaltyLogitsProcessor: lambda _: False,
    tf.SequenceBiasLogitsProcessor: lambda processor: any(bias > 0 for bias in dict(processor.sequence_bias).values()),
    tf.SuppressTokensAtBeginLogitsProcessor: lambda _: False,
    tf.TopHLogitsWarper: lambda _: False,
    tf.WhisperTimeStampLogitsProcessor: lambda _: False,
}
_READ_TOKENS = (tf.NoRepeatNGramLogitsProcessor, tf.RepetitionPenaltyLogitsProcessor, tf.SequenceBiasLogitsProcessor)


@dataclass(frozen=True)
class Layout:
    """Spreads the live sentences' rows over the whole call.

    A finished sentence's rows hold its prompt, or with one beam its output, and then padding. With one beam, each of
    the `copies` that `num_return_sequences` makes of an input counts as a sentence.
    """

    prompts: np.ndarray
    num_beams: int
    padding: int
    device: torch.device
    copies: int = 1
    outputs: dict[int, np.ndarray] = field(default_factory=dict)  # place → ids, of those that have finished
    scores_so_far: list[Tensor] = field(default_factory=list)  # with `output_scores`, those of each step

    def ids(self, beam: Beam, ids: np.ndarray) -> Tensor:
        """`ids` is [sentences of the beam, any width, length]."""
        spread = np.full((len(self.prompts), *ids.shape[1:]), self.padding)
        spread[..., : self.prompts.shape[1]] = self.prompts[:, None]
        for place, output in self.outputs.items():
            spread[place, :, : len(output)] = output
        spread[beam.batch.places[beam.sentences]] = ids
        return torch.from_numpy(spread).flatten(0, 1).to(self.device)

    def scores(self, beam: Beam, log_probs: Tensor, out: Tensor) -> Tensor:
        """Write `log_probs` to their places in `out` [call · num_beams, vocabulary]."""
        rows, filled = beam.padded_rows(self.num_beams)
        places = (beam.batch.places[beam.sentences, None] * self.num_beams + np.arange(self.num_beams)).ravel()
        spread = log_probs if filled.all() else log_probs[rows.ravel()]
        return out.index_copy_(0, torch.from_numpy(places).to(out.device), spread.to(out.dtype))


def as_constraints(
    processors: Iterable[Any], layout: Layout | None, max_length: int, drop_in: bool
) -> list[Constraint]:
    constraints: list[Constraint] = []
    for warps, group in groupby(processors, is_warper):
        run = list(group)
        constraints += [Warp(run)] if warps else [_as_constraint(each, layout, max_length, drop_in) for each in run]
    return constraints


def _as_constraint(processor: Any, layout: Layout | None, max_length: int, drop_in: bool) -> Constraint:
    """The common processors are done in place: Transformers' versions each copy the whole score matrix."""
    kind = type(processor)
    if kind is tf.MinLengthLogitsProcessor:
        return Ban(processor.eos_token_id.flatten().tolist(), processor.min_length)
    if kind is tf.MinNewTokensLengthLogitsProcessor:
        return Ban(
            processor.eos_token_id.flatten().tolist(), processor.prompt_length_to_skip + processor.min_new_tokens
        )
    if kind is tf.SuppressTokensLogitsProcessor:
        return Ban(processor.suppress_tokens.tolist())
    if kind is tf.NoBadWordsLogitsProcessor and all(len(word) == 1 for word in processor.sequence_bias):
        return Ban([word[0] for word in processor.sequence_bias])
    if kind is tf.ForcedEOSTokenLogitsProcessor and processor.max_length == max_length:
        return ForceEnd(processor.eos_token_id.flatten().tolist())
    if kind is tf.PrefixConstrainedLogitsProcessor:
        allowed_after, copies = allowed_tokens_function(processor), layout.copies if layout else 1
        return Allow(lambda place, ids: allowed_after(place // copies, ids), overrules=drop_in)
    if kind is tf.InfNanRemoveLogitsProcessor:
        return _RemoveInvalid()
    if kind is tf.LogitNormalization:
        return Renormalize()
    if kind in TREATS_ROWS_ALIKE and not isinstance(getattr(processor, "prompt_ignore_length", 0), Tensor):
        return _OnLiveRows(processor, TREATS_ROWS_ALIKE[kind](processor))
    return _OnEachRow(processor) if layout is None else _OnWholeBatch(processor, layout)


def after_tokens(constraint: Constraint, earlier: tuple[int, ...]) -> Constraint:
    """For one sentence whose prompt begins with `earlier` tokens that the beam does not hold."""
    if type(constraint) is _OnLiveRows and isinstance(constraint.processor, _READ_TOKENS):
        return _OnLiveRows(constraint.processor, constraint.may_gain, earlier)
    return constraint


class _RemoveInvalid(Constraint):
    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        return log_probs.nan_to_num_(nan=0.0, neginf=-torch.inf)  # a ban must not turn into a mere unlikelihood


class _OnLiveRows(Constraint):
    def __init__(self, processor: Any, may_gain: bool = True, earlier: tuple[int, ...] = ()) -> None:
        self.processor, self.may_gain, self._earlier = processor, may_gain, np.array(earlier, dtype=np.int64)

    @property
    def name(self) -> str:
        return type(self.processor).__name__

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        ids = np.hstack([np.tile(self._earlier, (len(beam.ids), 1)), beam.ids])
        return self.processor(torch.from_numpy(ids).to(log_probs.device), log_probs)


class _OnEachRow(_OnLiveRows):
    """For a processor that was made for a batch of one row."""

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        rows = zip(torch.from_numpy(beam.ids).to(log_probs.device).split(1), log_probs.split(1), strict=True)
        return torch.cat([self.processor(ids, scores) for ids, scores in rows])


class _OnWholeBatch(_OnLiveRows):
    foreign, in_trials = True, False

    def __init__(self, processor: Any, layout: Layout) -> None:
        super().__init__(processor)
        self._layout = layout

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        layout, vocabulary = self._layout, log_probs.shape[1]
        rows, filled = beam.padded_rows(layout.num_beams)
        uniform = log_probs.new_full((len(layout.prompts) * layout.num_beams, vocabulary), -np.log(vocabulary))
        processed = self.processor(layout.ids(beam, beam.ids[rows]), layout.scores(beam, log_probs, uniform)).float()
        places, ranks = filled.nonzero()
        return processed[beam.batch.places[beam.sentences[places]] * layout.num_beams + ranks]


class _Criteria(Constraint):
    name = "your stopping criteria"
    voids_bounds = True
    in_trials = False


class StopsOnWholeBatch(_Criteria):
    foreign = True

    def __init__(self, criteria: Iterable[Any], layout: Layout) -> None:
        self._criteria, self._layout = tf.StoppingCriteriaList(criteria), layout

    def stop(self, step: Continuations) -> Continuations:
        beam, scores = step.beam, tuple(self._layout.scores_so_far) or None
        ids = np.concatenate([beam.ids[step.parents], step.tokens[..., None]], axis=-1)
        stopped = self._criteria(self._layout.ids(beam, ids), scores).view(-1, ids.shape[1]).cpu().numpy()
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
