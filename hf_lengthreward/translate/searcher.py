"""Requests through the engine: in eval mode, in batches that callers share, and past a sentence that fails."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from .. import engine
from ..candidates import Candidate, Candidates
from ..engine.batches import max_rows
from ..models import is_out_of_memory
from ..options import Search
from ..ranks import Ranks
from ..search import Constraint, Continuations, Request
from ..tokenizer.codec import Codec
from .dispatcher import OnDone, OnStep, Order
from .shared_model import SharedModel

SHORT = 0.25  # of a batch: up to this, an order goes ahead of longer ones
USUAL_TOKENS = 64  # a longer source counts as several


@dataclass(frozen=True)
class Decoded:
    """What became of one request."""

    found: Candidates | None  # of this one sentence, with their texts; None if the search failed
    error: str = ""  # why the first attempt failed


class Searcher:
    """Serves one call of a `Translator`, so that a float32 copy of the model never outlives the weights it copies."""

    def __init__(self, model: Any, codec: Codec, ranks: Ranks) -> None:
        self._model, self._codec, self._ranks, self._shared = model, codec, ranks, SharedModel.of(model)

    def __call__(self, requests: Sequence[Request], search: Search, on_done: OnDone = lambda _: None) -> list[Decoded]:
        with self._ranks.together():
            on_done(())  # what needs no search is done, however long the wait for the model
        results = self._decode(self._model, requests, search, self._ranks, on_done)
        if failed := [place for place, result in enumerate(results) if result.found is None]:
            again = self._ranks.from_first(lambda: self._in_float32([requests[i] for i in failed], search))
            for place, retried in zip(failed, again, strict=False):
                results[place] = replace(results[place], found=retried.found)
        return results

    def log_probs(
        self, requests: Sequence[Request], outputs: Sequence[Sequence[int]], search: Search
    ) -> list[list[float]]:
        def work(pairs: list[Any], on_step: OnStep, on_done: OnDone) -> list[list[float]]:
            requests, outputs = zip(*pairs, strict=True)
            with self._shared.in_eval_mode(self._model):
                return engine.token_log_probs(self._model, requests, outputs, search, self._ranks, on_step, on_done)

        one_row = Search(num_beams=1, int8=search.int8, batch_size=search.batch_size)
        order = _order(self._model, requests, one_row, self._ranks, work)
        return self._shared.dispatcher.run(replace(order, items=[*zip(requests, outputs, strict=True)]))

    def _decode(
        self, model: Any, requests: Sequence[Request], search: Search, ranks: Ranks, on_done: OnDone
    ) -> list[Decoded]:
        def work(requests: list[Request], on_step: OnStep, on_done: OnDone) -> list[Candidates]:
            between = _BetweenSteps(on_step)
            requests = [replace(each, constraints=(between, *each.constraints)) for each in requests]
            with self._shared.in_eval_mode(model):
                found = engine.decode(model, requests, search, ranks=ranks, on_done=on_done, keep_going=True)
            return [found.subset([place]) for place in range(len(found))]

        order = replace(_order(model, requests, search, ranks, work), on_done=on_done)
        return [self._with_texts(found) for found in self._shared.dispatcher.run(order)]

    def _in_float32(self, requests: Sequence[Request], search: Search) -> list[Decoded]:
        """Nothing, where there is no more precision to be had."""
        if self._float32_model is None:
            return []
        try:
            with torch.autocast(self._model.device.type, enabled=False):
                return self._decode(self._float32_model, requests, search, Ranks(), lambda _: None)
        except (MemoryError, RuntimeError) as error:  # the engine splits a batch, and gives up if one sentence fails
            if not is_out_of_memory(error):
                raise
            if len(requests) == 1:
                return [Decoded(None)]
        return [each for request in requests for each in self._in_float32([request], search)]

    @cached_property
    def _float32_model(self) -> Any:
        weights = list(self._model.parameters())
        if not any(weight.dtype in (torch.float16, torch.bfloat16) for weight in weights):
            return self._model if torch.is_autocast_enabled(self._model.device.type) else None
        if getattr(self._model, "is_quantized", False) or len({weight.device for weight in weights}) > 1:
            return None
        try:
            return copy.deepcopy(self._model).float()
        except (MemoryError, RuntimeError):  # a CPU's allocator raises no OutOfMemoryError
            return None

    def _with_texts(self, found: Candidates) -> Decoded:
        (sentence,) = found
        candidates = tuple(map(self._with_text, sentence.candidates))
        named = replace(sentence, candidates=candidates, plain=sentence.plain and self._with_text(sentence.plain))
        return Decoded(replace(found, sentences=(named,)) if candidates else None, sentence.error)

    def _with_text(self, candidate: Candidate) -> Candidate:
        return replace(candidate, text=self._codec.decode(candidate.tokens))


def _order(model: Any, requests: Sequence[Request], search: Search, ranks: Ranks, work: Callable[..., Any]) -> Order:
    room = engine.sentences_per_batch(model, search)
    if ranks.count > 1:  # every rank must make the same batches, whatever its other threads do
        return Order(requests, work, None, room, is_short=False)
    rows = search.num_beams * sum(1 + request.size // USUAL_TOKENS for request in requests)
    is_short = len(requests) <= room and rows <= SHORT * max_rows(model) and not search.certify
    device = model.device.type
    of_thread = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device), torch.get_num_threads()
    return Order(requests, work, (work.__qualname__, id(model), of_thread, search), room, is_short)


class _BetweenSteps(Constraint):
    """Lets other callers have the model, and ends the sentences that nobody waits for any more."""

    only_bans = True

    def __init__(self, on_step: OnStep) -> None:
        self._on_step = on_step

    def stop(self, step: Continuations) -> Continuations:
        if not (unwanted := self._on_step()):
            return step
        return replace(step, ends=step.ends | np.isin(step.beam.batch.places[step.beam.sentences], unwanted)[:, None])
