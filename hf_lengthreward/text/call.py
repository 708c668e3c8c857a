"""`Call`: what one call of a `Translator` works with, and how it runs its attempts."""

import copy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hf_lengthreward.core import engine
from hf_lengthreward.core.candidates import Candidate, Candidates
from hf_lengthreward.core.decoders.decoder import is_out_of_memory
from hf_lengthreward.core.engine.scheduler import max_rows
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.search.constraint import Constraint
from hf_lengthreward.core.search.hypotheses import Continuations
from hf_lengthreward.core.search.strategy import Request

from .dispatcher import OnDone, OnStep, Order, SharedModel
from .segment import Attempt
from .tokenizer.codec import Codec, TokenSizes

# Requests through the engine: in eval mode, in batches that callers share, and past a sentence that fails.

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


@dataclass(frozen=True)
class Call:
    """Every rank must use it alike."""

    model: Any
    codec: Codec
    searcher: Searcher
    search: Search
    overrides: Mapping[str, Any]  # of the model's generation config
    plain: bool  # no correction is in force, so the output of Transformers' own search comes first

    @property
    def options_wanted(self) -> int | None:
        """How many of a piece's options the caller may get to see; None for all."""
        return None if self.search.replayable else self.search.n_best

    @property
    def opening(self) -> tuple[int, ...]:
        """The tokens that are generated before any text, such as the target language's."""
        forced = self.overrides.get("forced_bos_token_id", self.model.generation_config.forced_bos_token_id)
        return () if forced is None else (forced,)

    @property
    def longest_output(self) -> int:
        return (engine.position_limit(self.model) or sys.maxsize) - 1

    @cached_property
    def token_sizes(self) -> TokenSizes:
        return TokenSizes(self.codec)

    def requests(self, sources: Sequence[tuple[int, ...]], search: Search) -> list[Request]:
        return self.codec.requests(self.model, sources, search)

    def run(
        self, attempts: Sequence[Attempt], on_done: Callable[[Iterable[tuple[int, ...]]], None] = lambda sources: None
    ) -> list[Attempt]:
        """Search, in one call of the engine for each `Search`. The texts are still as the model wrote them."""
        searches: list[Search] = []
        groups: dict[int, dict[Any, list[int]]] = {}
        for place, attempt in enumerate(attempts):
            if attempt.search not in searches:
                searches.append(attempt.search)
            key = (attempt.piece.ids, attempt.constraints, attempt.cap)
            groups.setdefault(searches.index(attempt.search), {}).setdefault(key, []).append(place)
        done = list(attempts)
        for index, group in groups.items():
            outcomes = self._search([attempts[places[0]] for places in group.values()], searches[index], on_done)
            for places, (request, outcome) in zip(group.values(), outcomes, strict=True):
                for place in places:
                    done[place] = replace(done[place], request=request, found=outcome.found, error=outcome.error)
        return done

    def _search(
        self, attempts: Sequence[Attempt], search: Search, on_done: Callable[[Iterable[tuple[int, ...]]], None]
    ) -> list[tuple[Request, Decoded]]:
        sources = [attempt.piece.ids for attempt in attempts]
        requests = [
            replace(request, constraints=request.constraints + attempt.constraints, cap=attempt.cap or request.cap)
            for request, attempt in zip(self.requests(sources, search), attempts, strict=True)
        ]
        outcomes = self.searcher(requests, search, lambda places: on_done(sources[place] for place in places))
        return list(zip(requests, outcomes, strict=True))

    def log_probs(self, sources: Sequence[tuple[int, ...]], starts: Sequence[tuple[int, ...]]) -> list[list[float]]:
        """The log-probability of each token with which an output might start, as `Codec.target_ids` gives them."""
        if not sources:
            return []
        outputs = [(*self.opening, *tokens, self.codec.end_id) for tokens in starts]
        requests = self.requests([source[: self.codec.source_limit] for source in sources], self.search)
        found = self.searcher.log_probs(requests, [output[: self.longest_output] for output in outputs], self.search)
        return [each[len(self.opening) : len(output) - 1] for each, output in zip(found, outputs, strict=True)]
