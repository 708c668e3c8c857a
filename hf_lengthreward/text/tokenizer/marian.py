"""The codec of opus-mt. Its source and its target each have a segmenter, and may each have a vocabulary."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from hf_lengthreward.core.marian import MarianSides, without_tag
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.strategy import Request

from .codec import Codec, on_one_line
from .codes import ModelCodes


class MarianCodec(Codec):
    own_punctuation_may_go = False  # what has no ASCII form is flagged

    def __init__(self, tokenizer: Any, model_config: Any, codes: ModelCodes, prefix: str) -> None:
        super().__init__(tokenizer, model_config, codes, prefix)
        self.unknown_id = self._vocabulary("text_target").get(tokenizer.unk_token)

    @cached_property
    def _sides(self) -> MarianSides:
        return MarianSides(self.tokenizer, self._lock, self._codes.tags.values())

    def requests(self, model: Any, sources: Sequence[tuple[int, ...]], search: Search) -> list[Request]:
        requests = super().requests(model, sources, search)
        if not search.copy_guard:
            return requests
        return [replace(request, copy=self.as_output(request.source)) for request in requests]

    def knows_copies(self, model: Any) -> bool:
        return True

    def as_output(self, source: tuple[int, ...]) -> tuple[int, ...]:
        return self._sides.as_output(source)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._text(tokens, "text_target")

    def round_trip(self, texts: Sequence[str]) -> list[str]:
        encoded = self._tokenize("text", list(map(self._as_text, texts)), add_special_tokens=False)
        return [self._text(ids, "text") for ids in encoded]

    def _text(self, tokens: Sequence[int], side: str) -> str:
        return on_one_line(self._sides.text(tokens, side))

    def _vocabulary(self, side: str) -> dict[str, int]:
        return self._sides.vocabulary(side)

    def _tokenize(self, side: str, texts: list[str], **options: bool) -> list[tuple[int, ...]]:
        return super()._tokenize(side, [self._sides.as_trained(text, side) for text in texts], **options)

    def _as_text(self, text: str) -> str:
        return without_tag(super()._as_text(text))
