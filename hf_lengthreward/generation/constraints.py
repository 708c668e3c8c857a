"""Transformers' logits processors and stopping criteria, applied to a batch that shrinks.

Those that treat all rows alike work on the live rows alone. All others find a row's sentence by its position, so they
get the layout of Transformers' own loop: `num_beams` rows for every sentence of the batch, finished or not.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers as tf
from torch import Tensor

from ..search import Beam
from .processor import WordRewardLogitsProcessor

Constraint = Callable[[Beam, Tensor], Tensor]

# Exact types, since a subclass may do anything. The value: whether it keeps log-probabilities at or below 0.
_TREATS_ROWS_ALIKE: dict[type, Callable[[Any], bool]] = {
    tf.ExponentialDecayLengthPenalty: lambda _: False,
    tf.ForcedBOSTokenLogitsProcessor: lambda _: True,
    tf.NoBadWordsLogitsProcessor: lambda _: True,
    tf.NoRepeatNGramLogitsProcessor: lambda _: True,
    tf.RepetitionPenaltyLogitsProcessor: lambda _: True,
    tf.SequenceBiasLogitsProcessor: lambda processor: all(bias <= 0 for bias in dict(processor.sequence_bias).values()),
    tf.SuppressTokensAtBeginLogitsProcessor: lambda _: True,
    WordRewardLogitsProcessor: lambda _: False,
}


class Layout:
    """Spreads the live sentences' rows over the whole batch. A finished sentence's rows hold its prompt and padding."""

    def __init__(self, prompts: np.ndarray, num_beams: int, padding: int, device: torch.device) -> None:
        self.prompts, self.num_beams, self.padding, self.device = prompts, num_beams, padding, device

    def ids(self, sentences: np.ndarray, ids: np.ndarray) -> Tensor:
        spread = np.full((len(self.prompts), *ids.shape[1:]), self.padding)
        spread[..., : self.prompts.shape[1]] = self.prompts[:, None]
        spread[sentences] = ids
        return torch.from_numpy(spread).flatten(0, 1).to(self.device)

    def slots(self, beam: Beam) -> np.ndarray:
        """For each of `num_beams` rows, the slot that it shows. A narrower beam repeats its best hypothesis."""
        slots = np.arange(self.num_beams)
        return np.where(slots < beam.ids.shape[1], slots, 0)

    def scores(self, beam: Beam, log_probs: Tensor, out: Tensor) -> Tensor:
        """Write `log_probs` to their places in `out` [batch · num_beams, vocabulary]."""
        rows = log_probs.unflatten(0, beam.log_probs.shape)[:, self.slots(beam)]
        out.unflatten(0, (-1, self.num_beams))[beam.sentences] = rows
        return out


class Constraints:
    """A call's logits processors as one function of the live beam."""

    def __init__(
        self, processors: Iterable[Any], layout: Layout, caps: np.ndarray, max_length: int, drop_in: bool
    ) -> None:
        self._layout, self._caps, self._max_length, self._drop_in = layout, caps, max_length, drop_in
        self.forced_end = False
        self.positional: list[Any] = []  # the processors that need the whole batch's layout
        self.unbounded: list[str] = []  # those that may raise a log-probability above 0
        self._steps = [(processor, self._adapt(processor)) for processor in processors]

    @property
    def take_logits(self) -> bool:
        """Whether logits give the same result as log-probabilities: bans, then normalisation, as opus-mt has."""
        functions = [getattr(step, "func", step) for _, step in self._steps]
        return functions[-1:] == [_renormalize] and all(f in (_ban, self._force_end) for f in functions[:-1])

    def __call__(self, beam: Beam, log_probs: Tensor) -> Tensor:
        for _, step in self._steps:
            log_probs = step(beam, log_probs)
        return log_probs

    def built_in(self, beam: Beam, log_probs: Tensor) -> Tensor:
        """The same without the positional processors."""
        for processor, step in self._steps:
            log_probs = log_probs if processor in self.positional else step(beam, log_probs)
        return log_probs

    def _adapt(self, processor: Any) -> Constraint:
        """The common processors are done in place: Transformers' versions each copy the whole score matrix."""
        kind = type(processor)
        if kind is tf.MinLengthLogitsProcessor:
            return partial(_ban, processor.eos_token_id.flatten().tolist(), processor.min_length)
        if kind is tf.MinNewTokensLengthLogitsProcessor:
            until = processor.prompt_length_to_skip + processor.min_new_tokens
            return partial(_ban, processor.eos_token_id.flatten().tolist(), until)
        if kind is tf.SuppressTokensLogitsProcessor:
            return partial(_ban, processor.suppress_tokens.tolist(), np.inf)
        if kind is tf.NoBadWordsLogitsProcessor and all(len(word) == 1 for word in processor.sequence_bias):
            return partial(_ban, [word[0] for word in processor.sequence_bias], np.inf)
        if kind is tf.ForcedEOSTokenLogitsProcessor and processor.max_length == self._max_length:
            self.forced_end = True
            return partial(self._force_end, processor.eos_token_id.flatten().tolist())
        if kind is tf.PrefixConstrainedLogitsProcessor:
            return partial(_allow, processor._prefix_allowed_tokens_fn, self._drop_in)
        if kind is tf.InfNanRemoveLogitsProcessor:  # a banned token must not turn into a merely unlikely one
            return lambda beam, log_probs: log_probs.nan_to_num_(nan=0.0, neginf=-torch.inf)
        if kind is tf.LogitNormalization:
            return _renormalize
        alike = kind in _TREATS_ROWS_ALIKE and not isinstance(getattr(processor, "prompt_ignore_length", 0), Tensor)
        if not (alike and _TREATS_ROWS_ALIKE[kind](processor)):
            self.unbounded.append(kind.__name__)
        self.positional += [] if alike else [processor]
        return partial(_on_live_rows if alike else self._on_whole_batch, processor)

    def _force_end(self, tokens: list[int], beam: Beam, log_probs: Tensor) -> Tensor:
        """Force the end at each sentence's own cap."""
        at_cap = self._caps[beam.sentences] == beam.ids.shape[-1] + 1 - self._layout.prompts.shape[1]
        if at_cap.any():
            forced = torch.full_like(log_probs[0], -torch.inf)
            forced[tokens] = 0
            log_probs[np.flatnonzero(at_cap.repeat(beam.ids.shape[1]))] = forced
        return log_probs

    def _on_whole_batch(self, processor: Any, beam: Beam, log_probs: Tensor) -> Tensor:
        layout, vocabulary = self._layout, log_probs.shape[1]
        uniform = log_probs.new_full((len(layout.prompts) * layout.num_beams, vocabulary), -np.log(vocabulary))
        ids = layout.ids(beam.sentences, beam.ids[:, layout.slots(beam)])
        processed = processor(ids, layout.scores(beam, log_probs, uniform)).float()
        return processed.unflatten(0, (-1, layout.num_beams))[beam.sentences, : beam.ids.shape[1]].flatten(0, 1)


def stops(criteria: Iterable[Any], layout: Layout, sentences: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Which continuations the caller's own stopping criteria end."""
    stopped = tf.StoppingCriteriaList(criteria)(layout.ids(sentences, ids), None)
    return stopped.view(-1, ids.shape[1]).cpu().numpy()[sentences]


def out_of_time(clocks: Iterable[Any]) -> bool:
    return any(clock(torch.zeros(1, 1), None).item() for clock in clocks)


def _on_live_rows(processor: Any, beam: Beam, log_probs: Tensor) -> Tensor:
    return processor(torch.from_numpy(beam.ids).flatten(0, 1).to(log_probs.device), log_probs)


def _ban(tokens: list[int], until_length: float, beam: Beam, log_probs: Tensor) -> Tensor:
    if beam.ids.shape[-1] < until_length:
        known = [token for token in tokens if 0 <= token < log_probs.shape[1]]
        log_probs[:, known[0] if len(known) == 1 else known] = -torch.inf  # a GPU must wait for a list
    return log_probs


def _allow(allowed_after: Callable[[int, Tensor], Any], overrules: bool, beam: Beam, log_probs: Tensor) -> Tensor:
    """Ask about real hypotheses only, so that the function never meets a prefix that it has ruled out.

    If it `overrules`, as in Transformers, a sentence whose allowed tokens are all banned gets them for free.
    """
    ids, width = torch.from_numpy(beam.ids).to(log_probs.device), beam.ids.shape[1]
    for row, sentence in enumerate(beam.sentences.tolist()):
        slots = np.flatnonzero(beam.log_probs[row] > -np.inf).tolist()
        allowed = [torch.as_tensor(allowed_after(sentence, ids[row, slot]), dtype=torch.int64) for slot in slots]
        kept = [log_probs[row * width + slot, tokens] for slot, tokens in zip(slots, allowed, strict=True)]
        free = overrules and bool(torch.cat(kept).isneginf().all())
        for slot, tokens, scores in zip(slots, allowed, kept, strict=True):
            log_probs[row * width + slot].fill_(-torch.inf)[tokens] = 0 if free else scores
    return log_probs


def _renormalize(beam: Beam, log_probs: Tensor) -> Tensor:
    all_banned = log_probs.amax(-1, keepdim=True) == -torch.inf  # these would turn into NaN
    if log_probs.is_cpu and not all_banned.any():  # a GPU would have to wait for the answer
        return torch.log_softmax(log_probs, -1, out=log_probs)
    return log_probs.log_softmax(-1).masked_fill_(all_banned, -torch.inf)
