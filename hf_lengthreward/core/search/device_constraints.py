"""The constraints that need no host, in tensors of fixed shape.

A mask gets the scores [rows, padded vocabulary], the rows' last tokens [rows, any number], which begin with −1 where
there are too few, and how many tokens a row has with its prompt, [1].
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers as tf
from torch import Tensor

from ..decoders.gpu import GpuDecoder, log_softmax_
from .bans import Ban, ForceEnd, Renormalize
from .constraint import Constraint
from .picking import Argmax
from .pruning import Margin, Merging

Mask = Callable[[Tensor, Tensor, Tensor], Tensor]


class NeedsHost(Exception):
    """This search is one for the loop on the host."""


class DeviceChain:
    """What a `Chain` of these constraints does. It raises `NeedsHost` for one that it does not know."""

    def __init__(self, constraints: Sequence[Constraint], decoder: GpuDecoder) -> None:
        self._decoder, self._margin, self._suffix = decoder, math.inf, 0
        self._masks: list[Mask | Renormalize] = []
        self.greedy = self.reads_tokens = False
        # A forced token costs nothing and leaves no choice, so it replaces the result, with no pass over the scores.
        self.forced_first: int | None = None
        self.forced_end: int | None = None
        # These only watch the beams, and can be told afterwards from which ranks each candidate came.
        self.watchers: list[Any] = [each for each in constraints if hasattr(each, "take_ranks")]
        needed = [each for each in constraints if not (each.dispensable or each in self.watchers)]
        for constraint in needed:
            self._add(constraint)
        if self.greedy and self._masks and isinstance(self._masks[-1], Renormalize):
            self._masks.pop()
        self.kind = tuple(each.name for each in needed)

    def _add(self, constraint: Any) -> None:
        kind, forced = type(constraint), {self.forced_first, self.forced_end} - {None}
        if kind is Argmax:
            self.greedy = True
        elif kind is Renormalize:
            self._masks.append(constraint)
        elif kind is Margin:
            self._margin = min(self._margin, constraint.margin)
        elif kind is Merging and not self._suffix:
            self._suffix, self.reads_tokens = constraint.suffix, True
        elif kind is ForceEnd and len(constraint.tokens) == 1:
            self.forced_end = self._known(constraint.tokens)[0]
        elif kind is Ban and forced.isdisjoint(constraint.tokens):
            if tokens := [token for token in constraint.tokens if 0 <= token < self._decoder.vocabulary]:
                self._masks.append(partial(_ban, self._sent(tokens), constraint.until_length))
        elif hasattr(constraint, "processor") and not constraint.foreign and not forced:
            self._add_processor(constraint.processor)
        else:
            raise NeedsHost

    def _add_processor(self, processor: Any) -> None:
        kind = type(processor)
        if kind is tf.ForcedBOSTokenLogitsProcessor:
            self.forced_first = self._known([processor.bos_token_id])[0]
            return
        if kind is tf.NoRepeatNGramLogitsProcessor:
            self._masks.append(partial(_ban_repeats, processor.ngram_size))
        elif kind is tf.RepetitionPenaltyLogitsProcessor and getattr(processor, "prompt_ignore_length", None) is None:
            self._masks.append(partial(_penalize_repeats, processor.penalty))
        elif kind is tf.NoBadWordsLogitsProcessor:
            words = [self._known(word) for word in processor.sequence_bias]
            longest = max(map(len, words))
            self._masks.append(partial(_ban_words, self._sent([[-1] * (longest - len(x)) + x for x in words])))
        else:
            raise NeedsHost
        self.reads_tokens = True

    def _known(self, tokens: Sequence[int]) -> list[int]:
        """On a GPU an index out of range ends the process. The host raises an error for it."""
        if not all(0 <= token < self._decoder.vocabulary for token in tokens):
            raise NeedsHost
        return list(tokens)

    def _sent(self, tokens: Any) -> Tensor:
        return torch.from_numpy(np.array(tokens, dtype=np.int64)).to(self._decoder.device)

    def mask(self, logits: Tensor, totals: Tensor, ids: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the rows' `totals` with −∞ for a row that has no token left."""
        scores = log_softmax_(logits) if self._decoder.normalize else logits
        for mask in self._masks:
            if isinstance(mask, Renormalize):
                all_banned = scores.amax(1) == -torch.inf
                scores[:, 0].masked_fill_(all_banned, 0)  # or the row would turn into NaN
                scores, totals = log_softmax_(scores), torch.where(all_banned.view_as(totals), -torch.inf, totals)
            else:
                scores = mask(scores, ids, length)
        return scores, totals

    def merge(self, live: Tensor, ids: Tensor, parents: Tensor, tokens: Tensor) -> Tensor:
        """`Merging`. `live` has each sentence's continuations, best first, with −∞ for those that end."""
        if not self._suffix:
            return live
        earlier = ids[:, max(0, ids.shape[1] + 1 - self._suffix) :][parents]
        endings = torch.cat([earlier, tokens[..., None]], dim=2)
        alike = (endings[:, :, None] == endings[:, None]).all(3) & (live > -torch.inf)[:, None]
        return torch.where(alike.tril(-1).any(2), -torch.inf, live)

    def within_margin(self, totals: Tensor) -> Tensor:
        """`Margin`, on each sentence's live hypotheses, best first."""
        if self._margin == math.inf:
            return totals
        return torch.where(totals < totals[:, :1] - self._margin, -torch.inf, totals)


def _ban_where(scores: Tensor, tokens: Tensor, banned: Tensor) -> Tensor:
    """A token may come twice in a row of `tokens`. A sum is the same in any order, and a write is not."""
    shape = len(scores), tokens.shape[-1]
    added = torch.where(banned, -torch.inf, 0.0).to(scores.dtype)
    return scores.scatter_add_(1, tokens.expand(shape), added.expand(shape))


def _ban(tokens: Tensor, until_length: float, scores: Tensor, ids: Tensor, length: Tensor) -> Tensor:
    if until_length == math.inf:
        return scores.index_fill_(1, tokens, -torch.inf)
    return _ban_where(scores, tokens, length < until_length)


def _ban_repeats(size: int, scores: Tensor, ids: Tensor, length: Tensor) -> Tensor:
    if size > ids.shape[1]:
        return scores
    runs, begun = ids.unfold(1, size, 1), ids[:, None, ids.shape[1] + 1 - size :]
    return _ban_where(scores, runs[..., -1].clamp_min(0), (runs[..., :-1] == begun).all(2) & (runs[..., 0] >= 0))


def _ban_words(words: Tensor, scores: Tensor, ids: Tensor, length: Tensor) -> Tensor:
    """`words` is [words, the longest], with −1 before the shorter ones."""
    starts = words[:, :-1]
    last = torch.nn.functional.pad(ids, (starts.shape[1], 0), value=-1)[:, None, ids.shape[1] :]
    return _ban_where(scores, words[:, -1], ((last == starts) | (starts < 0)).all(2))


def _penalize_repeats(penalty: float, scores: Tensor, ids: Tensor, length: Tensor) -> Tensor:
    scores, seen = scores.float(), torch.where(ids < 0, ids[:, -1:], ids)
    before = scores.gather(1, seen)
    return scores.scatter_(1, seen, torch.where(before < 0, before * penalty, before / penalty))
