"""Constraints that rule tokens out or end hypotheses, and the normalisation that may follow them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..decoders.gpu import log_softmax_
from ..kernels import simd
from .constraint import Constraint
from .hypotheses import Beam, Continuations


class _ByValue(Constraint):
    """A constraint without state. Requests that have equal ones share one, which then sees their whole batch."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))


class Ban(_ByValue):
    """Rules `tokens` out while a hypothesis, with its prompt, is shorter than `until_length`."""

    only_bans = True

    def __init__(self, tokens: Sequence[int], until_length: float = math.inf) -> None:
        self.tokens, self.until_length = tokens, until_length

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        if beam.ids.shape[1] < self.until_length:
            known = [token for token in self.tokens if 0 <= token < log_probs.shape[1]]
            log_probs[:, known[0] if len(known) == 1 else known] = -torch.inf  # a GPU must wait for a list
        return log_probs


class ForceEnd(_ByValue):
    """At each sentence's own cap, an end token costs nothing and nothing else is allowed. Such an output is cut."""

    only_bans = True

    def __init__(self, tokens: list[int]) -> None:
        self.tokens = tokens

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        if (at_cap := _at_cap(beam)).any():
            forced = torch.full_like(log_probs[0], -torch.inf)
            forced[self.tokens] = 0
            log_probs[np.flatnonzero(at_cap.repeat(beam.widths))] = forced
        return log_probs

    def prune(self, step: Continuations) -> Continuations:
        at_cap = _at_cap(step.beam)
        return replace(step, cut=step.cut | at_cap[:, None]) if at_cap.any() else step


def _at_cap(beam: Beam) -> np.ndarray:
    return beam.batch.caps[beam.sentences] == beam.generated.shape[1] + 1


class Allow(Constraint):
    """Asks a function, of a sentence's place in the call and a prefix, which tokens may follow.

    It is asked about real hypotheses only, so it never meets a prefix that it has ruled out. If it `overrules`, as in
    Transformers, a sentence whose allowed tokens are all banned gets them for free.
    """

    def __init__(self, allowed_after: Callable[[int, Tensor], Any], overrules: bool = False) -> None:
        self._allowed_after, self._overrules = allowed_after, overrules

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        ids, places = torch.from_numpy(beam.ids).to(log_probs.device), beam.batch.places[beam.sentences].tolist()
        for place, start, width in zip(places, beam.starts.tolist(), beam.widths.tolist(), strict=True):
            rows = range(start, start + width)
            allowed = [torch.as_tensor(self._allowed_after(place, ids[row]), dtype=torch.int64) for row in rows]
            kept = [log_probs[row, tokens] for row, tokens in zip(rows, allowed, strict=True)]
            free = self._overrules and bool(torch.cat(kept).isneginf().all())
            for row, tokens, scores in zip(rows, allowed, kept, strict=True):
                log_probs[row].fill_(-torch.inf)[tokens] = 0 if free else scores
        return log_probs


class Renormalize(_ByValue):
    normalizes = True

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        if simd.takes(log_probs):
            return simd.log_softmax_(log_probs, keep_banned=True)
        all_banned = log_probs.amax(-1, keepdim=True) == -torch.inf  # these would turn into NaN
        if log_probs.is_cpu and not all_banned.any():  # a GPU would have to wait for the answer
            return log_softmax_(log_probs)
        return log_softmax_(log_probs).masked_fill_(all_banned, -torch.inf)


class OneOfThese(Constraint):
    """Allows only `outputs`, which have no end token. Ending costs nothing, so an output may be just a prefix."""

    def __init__(self, outputs: Iterable[tuple[int, ...]]) -> None:
        self._outputs = set(outputs)
        self._next: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for output in self._outputs:
            for length, token in enumerate(output):
                self._next[output[:length]].append(token)

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        masked = torch.full_like(log_probs, -torch.inf)
        for row, start in enumerate(map(tuple, beam.generated.tolist())):
            masked[row, self._next[start]] = log_probs[row, self._next[start]]
            if start in self._outputs:
                masked[row, int(beam.batch.end_tokens[0])] = 0
        return masked


class StopString(Constraint):
    """Ends a hypothesis once its text holds a stop string, however the tokens spell it."""

    name = "a stop string"
    voids_bounds = True  # the bounds know only of endings by an end token

    def __init__(self, stop: str, text_of: Callable[[Sequence[int]], str]) -> None:
        self._stop, self._text_of = stop, text_of
        self._completes: dict[int, bool] = {}

    def stop(self, step: Continuations) -> Continuations:
        suspects = [token for token in np.unique(step.tokens).tolist() if self._may_complete(token)]
        stopped, reach = np.zeros_like(step.ends), len(self._stop.encode()) + 1  # a token has at least a byte
        for place, rank in np.argwhere(np.isin(step.tokens, suspects) & step.possible).tolist():
            tail = step.beam.generated[step.parents[place, rank], -reach:].tolist()
            stopped[place, rank] = self._stop in self._text_of([*tail, int(step.tokens[place, rank])])
        return replace(step, ends=step.ends | stopped, cut=step.cut & ~stopped)

    def _may_complete(self, token: int) -> bool:
        if token not in self._completes:
            text = self._text_of([token, token])  # a first token may lose its space
            self._completes[token] = self._stop[-1] in text or not text.isascii()
        return self._completes[token]
