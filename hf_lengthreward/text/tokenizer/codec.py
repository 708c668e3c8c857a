"""`Codec`: text to tokens and back, on a private copy of the caller's tokenizer."""

import copy
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from hf_lengthreward.core import engine
from hf_lengthreward.core.forks import Lock
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.strategy import Request

from ..language.scripts import SPACED_LETTER, UNSPACED_LETTER
from ..markup.kinds import UNKNOWN
from .codes import ModelCodes

DEFAULT_SOURCE_LIMIT = 4096  # for a model that states none: attention's memory grows with the square of the length
MOST_OVERLAPS = 200  # spellings of one banned word whose first or last token has more than the word
_LOCK = "_hf_lengthreward_lock"  # the attribute of our own copy of a tokenizer
_SUBSTITUTE = "\x1a"  # an unknown token on its way through the tokenizer, which may take only ASCII
_LINE_BREAKS = re.compile(r"(?<!\s)\s*?[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]\s*")


class Codec:
    """Safe from several threads. It never truncates, and leaves the caller's tokenizer as it is.

    A copy of a tokenizer can take seconds and much memory, so a codec that is given another's `tokenizer` shares it.
    """

    own_punctuation_may_go = True  # a quotation mark or a dash that the vocabulary lacks is no loss

    def __init__(self, tokenizer: Any, model_config: Any, codes: ModelCodes, prefix: str) -> None:
        self.source_limit = _source_limit(tokenizer, model_config)
        self.end_id: int = tokenizer.eos_token_id or 0
        self.tokenizer = private_copy(tokenizer, codes)
        self._lock: Lock = getattr(self.tokenizer, _LOCK)
        self._codes = codes
        self._prefix = prefix.removeprefix(codes.tag).lstrip() if codes.tag else prefix
        self._language_ids = frozenset(codes.token_ids.values())
        self.control_tokens = sorted({tokenizer.eos_token, tokenizer.bos_token, tokenizer.pad_token} - {None})
        self.unknown_id: int | None = tokenizer.unk_token_id  # in an output
        self.source_unknown_id = self.unknown_id
        self._lacking: dict[str, bool] = {}
        (self.frame,) = self.encode([""])  # the tokens of the prefix and the special ones

    def __getstate__(self) -> dict[str, Any]:
        """Without the caches, so that `datasets` gives a Translator one fingerprint."""
        cached = ("small_only", "_token_texts", "inside_words")
        return {name: value for name, value in vars(self).items() if name not in cached} | {"_lacking": {}}

    def own_tag(self, text: str) -> str:
        """The language tag that `text` begins with, if any. It overrides the target language."""
        return self._codes.tag_of(text)

    def encode(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        """The encoder's input for each text."""
        return self._tokenize("text", [self._model_input(text) for text in texts])

    def requests(self, model: Any, sources: Sequence[tuple[int, ...]], search: Search) -> list[Request]:
        overrides, positions = dict(self._codes.generate_kwargs), engine.position_limit(model)
        if overrides and positions and self._codes.source != self._codes.target:
            overrides["max_length"] = positions  # NLLB and M2M100 take far longer sources than their max_length of 200
        return engine.requests_for(model, sources, search, overrides)

    def knows_copies(self, model: Any) -> bool:
        """Whether `as_output` works, which needs one vocabulary for both sides."""
        return engine.shares_vocabulary(model.config)

    def as_output(self, source: tuple[int, ...]) -> tuple[int, ...]:
        """The tokens that the model would write to copy this source."""
        return source

    def target_lengths(self, texts: Sequence[str]) -> list[int]:
        """How many tokens the decoder generates to write each text."""
        in_prompt = "decoder_start_token_id" in self._codes.generate_kwargs  # mBART's language is not generated
        return [len(ids) - in_prompt for ids in self._tokenize("text_target", list(map(self._as_text, texts)))]

    def target_ids(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        """The tokens that write each text, with no special ones around them."""
        return self._tokenize("text_target", list(map(self._as_text, texts)), add_special_tokens=False)

    def ending(self) -> tuple[int, ...]:
        """The tokens that follow a whole translation."""
        return (self.end_id,)

    def spellings(self, phrases: Sequence[str]) -> list[tuple[int, ...]]:
        """The ways to write any of `phrases`: as a text's first word, after a space, and in a script without any."""
        lead, *spaced = self.target_ids(["a", *(f"a {phrase}" for phrase in phrases)])
        ways = [*self.target_ids(phrases), *(ids[len(lead) :] for ids in spaced)]
        ways += self._joined([phrase for phrase in phrases if UNSPACED_LETTER.match(phrase)])
        return [ids for ids in dict.fromkeys(ways) if ids and self.unknown_id not in ids]

    def all_spellings(self, words: Sequence[str]) -> list[tuple[int, ...]]:
        """`spellings`, and the ways whose first or last token also has other text, as in a script without spaces."""
        ways = self.spellings(words)
        for word in filter(UNSPACED_LETTER.search, words):
            texts = {token: piece.lstrip("▁") for piece, token in self._vocabulary("text_target").items()}
            ways += [(token,) for token, text in texts.items() if word in text]
            overlaps = list[tuple[int, ...]]()
            for head, tail in ((word[:cut], word[cut:]) for cut in range(1, len(word))):
                before, after = self._joined([head, tail])
                overlaps += [(token, *after) for token, text in texts.items() if text.endswith(head)]
                overlaps += [(*before, token) for token, text in texts.items() if text.startswith(tail)]
            ways += sorted((ids for ids in overlaps if self.unknown_id not in ids), key=max)[:MOST_OVERLAPS]
        return list(dict.fromkeys(ways))

    def _joined(self, phrases: Sequence[str]) -> list[tuple[int, ...]]:
        """Each phrase's tokens with no space before it. A digit before the phrase shares no token with it."""
        lead, *joined = self.target_ids(["1", *(f"1{phrase}" for phrase in phrases)])
        return [ids[len(lead) :] for ids in joined]

    def _vocabulary(self, side: str) -> dict[str, int]:
        with self._lock:
            return self.tokenizer.get_vocab()

    def costs(self, words: Sequence[str], *, target: bool = False) -> list[int]:
        """A measure of how rare each word is: its tokens, of which an unknown one counts as many."""
        encoded = self._tokenize("text_target" if target else "text", list(words), add_special_tokens=False)
        return [len(ids) + 9 * ids.count(self.unknown_id if target else self.source_unknown_id) for ids in encoded]

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of generated tokens, on one line, with `UNKNOWN` for each unknown token."""
        tokens, tokenizer = [t for t in tokens if t not in self._language_ids], self.tokenizer
        with self._lock:
            if self.unknown_id in tokens and self.unknown_id not in (self.end_id, tokenizer.pad_token_id):
                special = set(tokenizer.all_special_ids) - {self.unknown_id}
                parts = filter(None, tokenizer.convert_ids_to_tokens([t for t in tokens if t not in special]))
                text = tokenizer.convert_tokens_to_string(
                    [_SUBSTITUTE if p == tokenizer.unk_token else p for p in parts]
                )
                text = tokenizer.clean_up_tokenization(text) if tokenizer.clean_up_tokenization_spaces else text
                text = text.replace(_SUBSTITUTE, UNKNOWN)
            else:
                text = tokenizer.decode(tokens, skip_special_tokens=True)
        return self._finished(text)

    def _finished(self, text: str) -> str:
        return on_one_line(text)

    def round_trip(self, texts: Sequence[str]) -> list[str]:
        """What a model that copied each text would write."""
        return list(map(self.decode, self._tokenize("text", list(map(self._as_text, texts)), add_special_tokens=False)))

    def lacks(self, character: str) -> bool:
        if character not in self._lacking:
            self._lacking[character] = self.round_trip([character]) == [UNKNOWN]
        return self._lacking[character]

    @cached_property
    def small_only(self) -> list[str]:
        """The small letters whose capitals the model cannot write."""
        letters = [c for c in map(chr, range(0x590)) if c.islower() and c.upper() != c and c.upper().lower() == c]
        small, capital = self.target_ids(letters), self.target_ids([letter.upper() for letter in letters])
        known = zip(letters, small, capital, strict=True)
        return [letter for letter, own, other in known if self.unknown_id not in own and self.unknown_id in other]

    @cached_property
    def inside_words(self) -> list[int]:
        """The tokens that go on with the word before them. None if the vocabulary does not mark where words begin."""
        pieces = self._vocabulary("text_target")
        marked = any(piece[:1] in "▁Ġ" for piece in pieces if piece)
        return [token for piece, token in pieces.items() if marked and SPACED_LETTER.match(piece) and piece[0] != "Ġ"]

    def begins_a_token(self, letters: str) -> bool:
        """Whether some target token starts with these letters, in any letter case."""
        place = bisect_left(self._token_texts, letters := letters.lower())
        return any(text.startswith(letters) for text in self._token_texts[place : place + 1])

    @cached_property
    def _token_texts(self) -> list[str]:
        return sorted(token.lstrip("▁").lower() for token in self._vocabulary("text_target"))

    def cannot_write(self, letter: str) -> bool:
        return self.unknown_id in self.target_ids([letter])[0]

    def has_unknown(self, ids: tuple[int, ...]) -> bool:
        """Whether the text behind `ids`, apart from the prefix, lost characters to the unknown token."""
        return ids.count(self.source_unknown_id) > self.frame.count(self.source_unknown_id)

    def _tokenize(self, side: str, texts: list[str], **options: bool) -> list[tuple[int, ...]]:
        if not texts:
            return []
        options |= {"truncation": False, "return_attention_mask": False, "verbose": False}
        with in_languages(self.tokenizer, self._codes):
            return list(map(tuple, self.tokenizer(**{side: texts}, **options)["input_ids"]))

    def _model_input(self, text: str) -> str:
        own_tag = self.own_tag(text)
        tag = own_tag or self._codes.tag
        return (tag and f"{tag} ") + self._prefix + self._as_text(text.removeprefix(own_tag).strip())

    def _as_text(self, text: str) -> str:
        # A literal </s> must not end the source. split_special_tokens=True cannot see to that where the token is also
        # a piece of the vocabulary, as in T5 and mBART.
        for token in self.control_tokens:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text


def on_one_line(text: str) -> str:
    return _LINE_BREAKS.sub(" ", text).strip()


def private_copy(tokenizer: Any, codes: ModelCodes | None = None) -> Any:
    """A copy that only we use, with a lock. One that is such a copy already is shared."""
    if _LOCK in vars(tokenizer):
        return tokenizer
    if tokenizer.is_fast:  # its backend holds the truncation, padding and language of the last call
        clone = copy.deepcopy(tokenizer)
    else:  # copy.copy would read the SentencePiece files again, and they may be gone
        clone = object.__new__(type(tokenizer))
        vars(clone).update(vars(tokenizer))
    if codes and codes.token_ids:
        clone.src_lang, clone.tgt_lang = codes.source, codes.target
    setattr(clone, _LOCK, Lock())
    return clone


@contextmanager
def in_languages(tokenizer: Any, codes: ModelCodes) -> Iterator[Any]:
    """Have a `private_copy` to oneself, set to these languages."""
    wanted = codes.source, codes.target
    with getattr(tokenizer, _LOCK):
        if not codes.token_ids or (own := (tokenizer.src_lang, tokenizer.tgt_lang)) == wanted:
            yield tokenizer
            return
        try:
            tokenizer.src_lang, tokenizer.tgt_lang = wanted
            yield tokenizer
        finally:
            tokenizer.src_lang, tokenizer.tgt_lang = own


def _source_limit(tokenizer: Any, model_config: Any) -> int:
    encoder = getattr(model_config, "encoder", model_config)
    names = ("max_position_embeddings", "max_encoder_position_embeddings", "n_positions")
    stated = [tokenizer.model_max_length, *(getattr(encoder, name, None) for name in names)]
    # A tokenizer with no limit states 1e30.
    return min((int(limit) for limit in stated if limit and limit < 1e9), default=DEFAULT_SOURCE_LIMIT)


class TokenSizes:
    """The fewest characters that each token adds to an output.

    A token is measured when it is first met, by writing it between two words. Part of a character counts as none.
    """

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        (self._lead,) = codec.target_ids(["a"])
        self._lead_size = self._written(self._lead * 2)
        self._known = np.zeros(0, dtype=np.int64)  # −1 for a token that is yet to be met

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        if (missing := tokens.max(initial=-1) + 1 - len(self._known)) > 0:
            self._known = np.pad(self._known, (0, missing), constant_values=-1)
        for token in set(tokens[self._known[tokens] < 0].tolist()):
            self._known[token] = max(self._written((*self._lead, token, *self._lead)) - self._lead_size, 0)
        return self._known[tokens]

    def _written(self, tokens: tuple[int, ...]) -> int:
        return len(self._codec.decode(tokens).replace(UNKNOWN, ""))
