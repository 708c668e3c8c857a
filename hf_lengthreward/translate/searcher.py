"""Requests through the engine: in eval mode, one thread at a time, and past a sentence that fails."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .. import engine
from ..candidates import Candidate, Candidates
from ..forks import Lock
from ..options import Search
from ..ranks import Ranks
from ..search import Request
from ..tokenizer.codec import Codec

_locks: "WeakKeyDictionary[Any, Any]" = WeakKeyDictionary()
_locks_lock = Lock()


@dataclass(frozen=True)
class Decoded:
    """What became of one request."""

    found: Candidates | None  # of this one sentence, with their texts; None if the search failed
    error: str = ""  # why the first attempt failed


class Searcher:
    """Serves one call of a `Translator`, so that a float32 copy of the model never outlives the weights it copies."""

    def __init__(self, model: Any, codec: Codec, ranks: Ranks) -> None:
        self._model, self._codec, self._ranks = model, codec, ranks

    def __call__(
        self, requests: Sequence[Request], search: Search, on_done: Callable[[Iterable[int]], None] = lambda _: None
    ) -> list[Decoded]:
        with _borrowed(self._model):
            found = engine.decode(self._model, requests, search, ranks=self._ranks, on_done=on_done, keep_going=True)
            results = self._with_texts(found)
            if failed := [place for place, result in enumerate(results) if result.found is None]:
                again = self._ranks.from_first(lambda: self._in_float32([requests[i] for i in failed], search))
                for place, retried in zip(failed, again, strict=False):
                    results[place] = replace(results[place], found=retried.found)
        return results

    def log_probs(
        self, requests: Sequence[Request], outputs: Sequence[Sequence[int]], search: Search
    ) -> list[list[float]]:
        with _borrowed(self._model):
            return engine.token_log_probs(self._model, requests, outputs, search, self._ranks)

    def _in_float32(self, requests: Sequence[Request], search: Search) -> list[Decoded]:
        """Nothing, where there is no more precision to be had."""
        if self._float32_model is None:
            return []
        try:
            with torch.autocast(self._model.device.type, enabled=False):
                return self._with_texts(engine.decode(self._float32_model, requests, search, keep_going=True))
        except (MemoryError, torch.OutOfMemoryError):  # even after the engine has split the batch down to one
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

    def _with_texts(self, found: Candidates) -> list[Decoded]:
        results = []
        for sentence in found:
            candidates = tuple(map(self._with_text, sentence.candidates))
            named = replace(sentence, candidates=candidates, plain=sentence.plain and self._with_text(sentence.plain))
            results.append(Decoded(replace(found, sentences=(named,)) if candidates else None, sentence.error))
        return results

    def _with_text(self, candidate: Candidate) -> Candidate:
        return replace(candidate, text=self._codec.decode(candidate.tokens))


@contextmanager
def _borrowed(model: Any) -> Iterator[None]:
    """Hold `model` in eval mode, against every other Translator of it, and then give each module its own mode back."""
    with _locks_lock:
        lock = _locks.setdefault(model.get_encoder(), Lock())  # a wrapper has the same encoder
    with lock:
        training = [module for module in model.modules() if module.training]
        for module in training:
            module.training = False
        try:
            yield
        finally:
            for module in training:
                module.training = True
