"""One batch of sources through the search: in eval mode, one thread at a time, and past a row that fails."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .. import generation
from ..candidates import Candidate, Candidates
from ..config import LengthConfig
from ..errors import DecodingError
from .batching import Batch
from .codec import Codec

_locks: "WeakKeyDictionary[Any, Any]" = WeakKeyDictionary()
_locks_lock = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    """What became of one source."""

    found: Candidates | None  # of this one sentence, with their texts; None if the search failed
    error: str = ""  # why the first attempt failed


class Searcher:
    """Serves one call of a `Translator`, so that a float32 copy of the model never outlives the weights it copies."""

    def __init__(self, model: Any, codec: Codec, config: LengthConfig, **options: Any) -> None:
        self._model, self._codec, self._config, self._options = model, codec, config, options

    def __call__(self, batch: Batch) -> list[Outcome]:
        with _borrowed(self._model):
            outcomes = self._search_past_failures(self._model, batch)
            failed = [row for row, outcome in enumerate(outcomes) if outcome.found is None]
            for row, retried in zip(failed, self._retry_in_float32([batch[row] for row in failed]), strict=False):
                outcomes[row] = replace(outcomes[row], found=retried.found)
        return outcomes

    def _search_past_failures(self, model: Any, batch: Batch) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        while rows := [row for row in range(len(batch)) if row not in outcomes]:
            try:
                outcomes.update(zip(rows, self._search(model, [batch[row] for row in rows]), strict=True))
            except DecodingError as error:
                if not error.sentences:
                    raise
                outcomes.update({rows[place]: Outcome(None, str(error)) for place in error.sentences})
        return [outcomes[row] for row in range(len(batch))]

    def _retry_in_float32(self, batch: Batch) -> list[Outcome]:
        """Nothing, where there is no more precision to be had."""
        if not batch or self._float32_model is None:
            return []
        try:
            with torch.autocast(self._model.device.type, enabled=False):
                return self._search_past_failures(self._float32_model, batch)
        except torch.OutOfMemoryError:
            return []

    @cached_property
    def _float32_model(self) -> Any:
        weights = list(self._model.parameters())
        if not any(weight.dtype in (torch.float16, torch.bfloat16) for weight in weights):
            return self._model if torch.is_autocast_enabled(self._model.device.type) else None
        if getattr(self._model, "is_quantized", False) or len({weight.device for weight in weights}) > 1:
            return None
        try:
            return copy.deepcopy(self._model).float()
        except torch.OutOfMemoryError:
            return None

    def _search(self, model: Any, batch: Batch) -> list[Outcome]:
        width = max(map(len, batch))
        ids = torch.tensor([source + (self._codec.pad_id,) * (width - len(source)) for source in batch])
        mask = (torch.arange(width) < torch.tensor([len(source) for source in batch])[:, None]).long()
        inputs = {"input_ids": ids.to(model.device), "attention_mask": mask.to(model.device)}
        found = generation.find_candidates(model, inputs, self._config, **self._options)
        outcomes = []
        for sentence in found:
            candidates = tuple(map(self._with_text, sentence.candidates))
            plain = sentence.plain and self._with_text(sentence.plain)
            outcomes.append(Outcome(replace(found, sentences=(replace(sentence, candidates=candidates, plain=plain),))))
        return outcomes

    def _with_text(self, candidate: Candidate) -> Candidate:
        return replace(candidate, text=self._codec.decode(candidate.tokens))


@contextmanager
def _borrowed(model: Any) -> Iterator[None]:
    """Hold `model` in eval mode, against every other Translator of it, and then give each module its own mode back."""
    with _locks_lock:
        lock = _locks.setdefault(model.get_encoder(), threading.RLock())  # a wrapper has the same encoder
    with lock:
        training = [module for module in model.modules() if module.training]
        for module in training:
            module.training = False
        try:
            yield
        finally:
            for module in training:
                module.training = True
