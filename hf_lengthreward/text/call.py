"""`Call`: what one call of a `Translator` works with, and how it has the engine search for its attempts."""

import copy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from hf_lengthreward.core import engine
from hf_lengthreward.core.callers import check_in
from hf_lengthreward.core.candidates import Candidate, Candidates
from hf_lengthreward.core.internals import device_of
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.search.strategy import Request

from .segment import Attempt
from .tokenizer.codec import Codec, TokenSizes

OnDone = Callable[[Iterable[tuple[int, ...]]], None]  # hears the sources that are decoded, perhaps more than once


@dataclass(frozen=True)
class Call:
    """Every rank must use it alike. It ends with the call, so a float32 copy never outlives the weights it copies."""

    model: Any
    codec: Codec
    ranks: Ranks
    search: Search
    overrides: Mapping[str, Any]  # of the model's generation config
    plain: bool  # no correction is in force, so the output of Transformers' own search comes first

    @property
    def options_wanted(self) -> int | None:
        """How many of a segment's options the caller may get to see; None for all."""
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

    def run(self, attempts: Sequence[Attempt], on_done: OnDone = lambda sources: None) -> list[Attempt]:
        """Search, in one call of the engine for each `Search`. The texts are still as the model wrote them."""
        searches: list[Search] = []
        groups: dict[int, dict[Any, list[int]]] = {}  # for each search, the places of the attempts that are alike
        for place, attempt in enumerate(attempts):
            if attempt.search not in searches:
                searches.append(attempt.search)
            key = (attempt.segment.ids, attempt.constraints, attempt.cap, place if attempt.search.do_sample else None)
            groups.setdefault(searches.index(attempt.search), {}).setdefault(key, []).append(place)
        done = list(attempts)
        for index, group in groups.items():
            firsts = self._search([attempts[places[0]] for places in group.values()], searches[index], on_done)
            for places, first in zip(group.values(), firsts, strict=True):
                for place in places:
                    done[place] = replace(done[place], request=first.request, found=first.found, error=first.error)
        return done

    def log_probs(self, sources: Sequence[tuple[int, ...]], starts: Sequence[tuple[int, ...]]) -> list[list[float]]:
        """The log-probability of each token with which an output might start, as `Codec.target_ids` gives them."""
        if not sources:
            return []
        outputs = [(*self.opening, *tokens, self.codec.end_id) for tokens in starts]
        requests = self.requests([source[: self.codec.source_limit] for source in sources], self.search)
        fitting = [output[: self.longest_output] for output in outputs]
        found = engine.token_log_probs(self.model, requests, fitting, self.search, self.ranks)
        return [each[len(self.opening) : len(output) - 1] for each, output in zip(found, outputs, strict=True)]

    def _search(self, attempts: Sequence[Attempt], search: Search, on_done: OnDone) -> list[Attempt]:
        """One that fails is tried again in float32, and keeps the error of its first try."""
        sources = [attempt.segment.ids for attempt in attempts]
        requests = [
            replace(request, constraints=request.constraints + attempt.constraints, cap=attempt.cap or request.cap)
            for request, attempt in zip(self.requests(sources, search), attempts, strict=True)
        ]

        def report(places: Iterable[int]) -> None:
            on_done(sources[place] for place in places)

        first = engine.decode(self.model, requests, search, ranks=self.ranks, on_done=report, shared=True)
        found = self._with_texts(first)
        if failed := [place for place, each in enumerate(found) if each is None]:
            again = self.ranks.from_first(lambda: self._in_float32([requests[place] for place in failed], search))
            for place, each in zip(failed, again, strict=True):
                found[place] = each
        return [
            replace(attempt, request=request, found=each, error=sentence.error)
            for attempt, request, each, sentence in zip(attempts, requests, found, first, strict=True)
        ]

    def _in_float32(self, requests: Sequence[Request], search: Search) -> list[Candidates | None]:
        if self._float32_model is None:
            return [None] * len(requests)
        try:
            with torch.autocast(device_of(self.model).type, enabled=False):
                return self._with_texts(engine.decode(self._float32_model, requests, search, shared=True))
        except MemoryError:  # one sentence does not fit on its own, but the others may
            if len(requests) == 1:
                return [None]
        return [each for request in requests for each in self._in_float32([request], search)]

    @cached_property
    def _float32_model(self) -> Any:
        """None, where there is no more precision to be had."""
        weights = list(self.model.parameters())
        if not any(weight.dtype in (torch.float16, torch.bfloat16) for weight in weights):
            return self.model if torch.is_autocast_enabled(device_of(self.model).type) else None
        if getattr(self.model, "is_quantized", False) or len({weight.device for weight in weights}) > 1:
            return None
        try:
            return copy.deepcopy(self.model).float()
        except (MemoryError, RuntimeError):  # a CPU's allocator raises no OutOfMemoryError
            return None

    def _with_texts(self, found: Candidates) -> list[Candidates | None]:
        """Each sentence's candidates apart, or None where the search failed."""

        def with_text(candidate: Candidate) -> Candidate:
            check_in()
            return replace(candidate, text=self.codec.decode(candidate.tokens))

        sentences = (
            replace(each, candidates=tuple(map(with_text, each.candidates)), plain=each.plain and with_text(each.plain))
            for each in found
        )
        return [replace(found, sentences=(each,)) if each.candidates else None for each in sentences]
