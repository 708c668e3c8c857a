"""`Call`: what one call of a `Translator` works with, and how it runs its attempts."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .. import engine
from ..options import Search
from ..search import Request
from ..tokenizer.codec import Codec
from ..tokenizer.token_sizes import TokenSizes
from .attempts import Attempt
from .searcher import Decoded, Searcher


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
