"""opus-mt's tokenizer, whose source and target each have a segmenter, and may each have a vocabulary.

The two sides cut the same word differently. So to know a copy of the source when it sees one, the copy guard needs the
source in the target's tokens. A `side` is the tokenizer's keyword for it: "text" or "text_target".
"""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import transformers as tf

from .config.data import warn_once
from .forks import Lock
from .search.strategy import Request

_UNKNOWN = "\ufffd"  # Unicode's replacement character stands for an unknown token
# OPUS turned typographic punctuation into ASCII before training, so the older vocabularies lack it.
_ASCII = {
    **dict.fromkeys("‘’‚‛‹›ʼ´′", "'"),
    **dict.fromkeys("“”„‟«»「」『』《》〈〉″", '"'),
    **dict.fromkeys("‐‑‒–—―−━", "-"),
    **dict(zip("。、【】", ".,[]", strict=True)),
}


def is_marian(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "spm_source")


class MarianSides:
    """Text to tokens and back, on either side."""

    def __init__(self, tokenizer: Any, lock: Lock, tags: Iterable[str] = ()) -> None:
        """All users of `tokenizer` share the `lock`, since a call changes its side. Language `tags` have no text."""
        self._tokenizer, self._lock, self._tags = tokenizer, lock, tuple(tags)
        self._forms: dict[str, dict[int, str]] = {}  # side → character → what it is written as

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what use has added, so that `datasets` gives it one fingerprint."""
        return MarianSides, (self._tokenizer, self._lock, self._tags)

    def vocabulary(self, side: str) -> dict[str, int]:
        tokenizer = self._tokenizer
        return tokenizer.target_encoder if side != "text" and tokenizer.separate_vocabs else tokenizer.get_vocab()

    def text(self, tokens: Sequence[int], side: str) -> str:
        """The tokenizer's own `decode` looks tokens up on the wrong side where there are two vocabularies."""
        tokenizer, known, runs = self._tokenizer, self._pieces[side], [list[str]()]
        for piece in (known.get(token, _UNKNOWN) for token in tokens):
            if piece == _UNKNOWN:
                runs.append([])
            elif piece:
                runs[-1].append(piece)
        # The "a" keeps the space that a run begins with. The segmenter knows the pieces that stand for bytes.
        text = _UNKNOWN.join(tokenizer.spm_target.decode_pieces(["a", *run])[1:] for run in runs).replace("▁", " ")
        return tokenizer.clean_up_tokenization(text) if tokenizer.clean_up_tokenization_spaces else text

    def as_trained(self, text: str, side: str) -> str:
        """With ASCII for the punctuation, and nothing for the invisible characters, that this side has no token for."""
        if text.isascii():
            return text
        forms = self._forms.setdefault(side, {})
        for character in {*text} - {*map(chr, forms)}:
            form = _ASCII.get(character, "" if unicodedata.category(character) in ("Cf", "Cc") else character)
            forms[ord(character)] = character if form == character or self._knows(character, side) else form
        return text.translate(forms)

    def as_output(self, source: tuple[int, ...]) -> tuple[int, ...]:
        """The tokens that the model would write to copy this source."""
        text = without_tag(" ".join(self.text(source, "text").splitlines()).strip())
        return (*self._tokens(self.as_trained(text, "text_target"), "text_target"), self._tokenizer.eos_token_id or 0)

    @cached_property
    def _pieces(self) -> dict[str, dict[int, str]]:
        """For each side, each token's text."""
        silent = dict.fromkeys([*self._tokenizer.all_special_tokens, *self._tags], "")
        silent[self._tokenizer.unk_token] = _UNKNOWN
        return {
            side: {token: silent.get(piece, piece) for piece, token in self.vocabulary(side).items()}
            for side in ("text", "text_target")
        }

    def _tokens(self, text: str, side: str) -> list[int]:
        with self._lock:
            return self._tokenizer(**{side: text}, add_special_tokens=False, verbose=False)["input_ids"]

    def _knows(self, character: str, side: str) -> bool:
        """A shared vocabulary also has the other side's pieces, which the model never met on this one."""
        segmenter = self._tokenizer.spm_source if side == "text" else self._tokenizer.spm_target
        written = self.text(self._tokens(character, side), side)
        return segmenter.unk_id() not in segmenter.encode(character) and _UNKNOWN not in written


def without_tag(text: str) -> str:
    """The tokenizer takes any >>words<< at the very start for one token, a language's tag. A space prevents that."""
    return " " * text.startswith(">>") + text


def with_copies(model: Any, requests: list[Request]) -> list[Request]:
    """Give each request its `copy`. `generate()` gets only tokens, so the tokenizer comes from where the model did."""
    if model.config.model_type != "marian" or not all(request.source for request in requests):
        return requests  # other models write a copy in its source's own tokens
    if (sides := _load_sides(model.config.name_or_path)) is None:
        warn_once(
            "copy_guard will miss most copies, because it found no tokenizer where this Marian model was loaded from. "
            "Save the tokenizer there, or use a Translator"
        )
        return requests
    return [replace(request, copy=sides.as_output(request.source)) for request in requests]


@lru_cache(maxsize=8)
def tokenizer_at(name: str) -> Any:
    """The tokenizer in the place that a model was loaded from, or None."""
    try:
        return tf.AutoTokenizer.from_pretrained(name, trust_remote_code=False) if name else None
    except Exception:  # the Hub and each kind of tokenizer raise errors of their own
        return None


@lru_cache(maxsize=8)
def _load_sides(name: str) -> MarianSides | None:
    tokenizer = tokenizer_at(name)
    return MarianSides(tokenizer, Lock()) if is_marian(tokenizer) else None
