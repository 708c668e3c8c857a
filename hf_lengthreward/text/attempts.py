"""`Attempt`, one search for one piece, and `Job`, which runs them."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .. import engine
from ..candidates import Candidate, Candidates
from ..options import Search
from ..search import Cap, Constraint, Request
from .codec import Codec
from .pieces import Piece
from .searcher import Decoded, Searcher
from .spans import Span
from .token_sizes import TokenSizes


@dataclass(frozen=True, eq=False)
class Attempt:
    piece: Piece
    search: Search
    constraints: tuple[Constraint, ...] = ()  # beside those of the model's generation config
    cap: Cap | None = None  # None: the usual one
    pooled: bool = False  # its candidates join those of the attempt before it, which had the same reading
    tried: frozenset[Any] = frozenset()  # the repairs that led here, or came to nothing
    limit: int | None = None  # of characters, for its whole line
    # The outcome:
    request: Request | None = None
    found: Candidates | None = None  # those that lose no more than `best`; None if the search failed
    error: str = ""
    best: Candidate | None = None
    lost: tuple[Span, ...] = ()  # what `best` lacks and should be repaired

    @property
    def text(self) -> str:
        """The best translation, without `piece.frame`."""
        return (self.best and self.best.text) or ""

    def again(self, **changes: Any) -> "Attempt":
        """What a repair returns: the same with another piece, search, constraints or cap."""
        return replace(Attempt(self.piece, self.search, self.constraints, self.cap), **changes)


@dataclass(frozen=True)
class Job:
    """What one call of a `Translator` works with. Every rank must make the same calls of it."""

    model: Any
    codec: Codec
    searcher: Searcher
    search: Search
    overrides: Mapping[str, Any]  # of the model's generation config
    source_language: str | None
    target_language: str | None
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
