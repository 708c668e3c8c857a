"""The codec of opus-mt. Its source and its target each have a segmenter, and may each have a vocabulary."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.strategy import Request

from ..markup.kinds import UNKNOWN
from .codec import Codec, on_one_line
from .codes import ModelCodes

# OPUS turned typographic punctuation into ASCII before training, so the older vocabularies lack it.
_ASCII = {
    **dict.fromkeys("‘’‚‛‹›ʼ´′", "'"),
    **dict.fromkeys("“”„‟«»「」『』《》〈〉″", '"'),
    **dict.fromkeys("‐‑‒–—―−━", "-"),
    **dict(zip("。、【】", ".,[]", strict=True)),
}


def is_marian(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "spm_source")


class MarianCodec(Codec):
    own_punctuation_may_go = False  # what has no ASCII form is flagged

    def __init__(self, tokenizer: Any, model_config: Any, codes: ModelCodes, prefix: str) -> None:
        self._forms: dict[str, dict[int, str]] = {}
        super().__init__(tokenizer, model_config, codes, prefix)
        self.unknown_id = self._vocabulary("text_target").get(tokenizer.unk_token)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_forms": {}}

    def requests(self, model: Any, sources: Sequence[tuple[int, ...]], search: Search) -> list[Request]:
        requests = super().requests(model, sources, search)
        if not search.copy_guard:
            return requests
        return [replace(request, copy=self.as_output(request.source)) for request in requests]

    def knows_copies(self, model: Any) -> bool:
        return True

    def as_output(self, source: tuple[int, ...]) -> tuple[int, ...]:
        """The source is tokenised again, since the target side cuts the same word differently."""
        return (*self.target_ids([self._text(source, "text")])[0], self.end_id)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._text(tokens, "text_target")

    def round_trip(self, texts: Sequence[str]) -> list[str]:
        encoded = self._tokenize("text", list(map(self._as_text, texts)), add_special_tokens=False)
        return [self._text(ids, "text") for ids in encoded]

    def _text(self, tokens: Sequence[int], side: str) -> str:
        """The tokenizer's own `decode` looks tokens up on the wrong side where there are two vocabularies."""
        known, runs = self._pieces[side], [list[str]()]
        for piece in (known.get(token, UNKNOWN) for token in tokens):
            if piece == UNKNOWN:
                runs.append([])
            elif piece:
                runs[-1].append(piece)
        # The "a" keeps the space that a run begins with. The segmenter knows the pieces that stand for bytes.
        spelled = (self.tokenizer.spm_target.decode_pieces(["a", *run])[1:] for run in runs)
        text = UNKNOWN.join(spelled).replace("▁", " ")
        cleans = self.tokenizer.clean_up_tokenization_spaces
        return on_one_line(self.tokenizer.clean_up_tokenization(text) if cleans else text)

    @cached_property
    def _pieces(self) -> dict[str, dict[int, str]]:
        """For each side, each token's text. A special token or a language's tag has none."""
        silent = dict.fromkeys([*self.tokenizer.all_special_tokens, *self._codes.tags.values()], "")
        silent[self.tokenizer.unk_token] = UNKNOWN
        return {
            side: {token: silent.get(piece, piece) for piece, token in self._vocabulary(side).items()}
            for side in ("text", "text_target")
        }

    def _vocabulary(self, side: str) -> dict[str, int]:
        tokenizer = self.tokenizer
        return tokenizer.target_encoder if side != "text" and tokenizer.separate_vocabs else tokenizer.get_vocab()

    def _tokenize(self, side: str, texts: list[str], **options: bool) -> list[tuple[int, ...]]:
        return super()._tokenize(side, [t if t.isascii() else self._as_trained(t, side) for t in texts], **options)

    def _as_trained(self, text: str, side: str) -> str:
        """With ASCII for the punctuation, and nothing for the invisible characters, that this side has no token for."""
        forms = self._forms.setdefault(side, {})
        for character in {*text} - {*map(chr, forms)}:
            form = _ASCII.get(character, "" if unicodedata.category(character) in ("Cf", "Cc") else character)
            forms[ord(character)] = character if form == character or self._knows(character, side) else form
        return text.translate(forms)

    def _knows(self, character: str, side: str) -> bool:
        """A shared vocabulary also has the other side's pieces, which the model never met on this one."""
        segmenter = self.tokenizer.spm_source if side == "text" else self.tokenizer.spm_target
        (ids,) = super()._tokenize(side, [character], add_special_tokens=False)
        return segmenter.unk_id() not in segmenter.encode(character) and UNKNOWN not in self._text(ids, side)

    def _as_text(self, text: str) -> str:
        """The tokenizer takes any >>words<< at the very start for one token, a language's tag."""
        return " " * text.startswith(">>") + super()._as_text(text)
