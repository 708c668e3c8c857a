"""From a user's texts to the pieces that the model reads."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import InputError
from .codec import Codec
from .splitting import is_blank, pieces_that_fit, sentences

logger = logging.getLogger(__name__)

Source = tuple[int, ...]
LONGEST_PIECE = 128  # tokens in a piece of an over-long sentence; translation models drop text from longer ones


@dataclass(frozen=True)
class Piece:
    text: str
    ids: tuple[int, ...]


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    pieces: tuple[Piece, ...]  # none for a blank line
    too_long: bool = False


def numbered_texts(texts: Iterable[str], numbers: Sequence[int] | None = None) -> list[tuple[int, str]]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"texts must be a list of strings, not one {type(texts).__name__}")
    texts = list(texts)
    numbers = range(1, len(texts) + 1) if numbers is None else list(numbers)
    if len(numbers) != len(texts):
        raise InputError(f"there are {len(numbers)} line numbers for {len(texts)} texts")
    numbered = list(zip(numbers, texts, strict=True))
    for number, text in numbered:
        if not isinstance(text, str):
            raise InputError(f"line {number} must be a string, not {type(text).__name__}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"line {number} is not valid Unicode: it has {text[error.start]!a}") from None
    return numbered


def prepare_lines(texts: list[tuple[int, str]], codec: Codec, language: str | None, split: bool) -> list[Line]:
    """Tokenise each text: whole, or by sentence if `split` is set or the model cannot take it whole."""
    lines = []
    for (number, text), ids in zip(texts, codec.encode([text.strip() for _, text in texts]), strict=True):
        tag = codec.own_tag(text.strip())
        body = text.strip().removeprefix(tag).lstrip()
        if is_blank(body):
            lines.append(Line(number, body, ()))
        elif split or len(ids) > codec.source_limit:
            pieces, halved = _split(body, tag, codec, language)
            too_long = halved or not split
            if too_long:
                message = "line %d has %d tokens and the model takes %d: it is translated in %d pieces"
                logger.warning(message, number, len(ids), codec.source_limit, len(pieces))
            lines.append(Line(number, body, pieces, too_long))
        else:
            lines.append(Line(number, body, (Piece(body, ids),)))
    return lines


def _split(text: str, tag: str, codec: Codec, language: str | None) -> tuple[tuple[Piece, ...], bool]:
    """The pieces, and whether a sentence had to be broken."""
    # Half the room, since the translation has to fit in the decoder too.
    longest = len(codec.frame) + min(LONGEST_PIECE, (codec.source_limit - len(codec.frame)) // 2)

    def encoded(parts: list[str]) -> list[Piece]:
        return list(map(Piece, parts, codec.encode([tag + part for part in parts])))

    pieces, halved = [], False
    for sentence in encoded(sentences(text, language)):
        if len(sentence.ids) <= codec.source_limit:
            pieces.append(sentence)
        else:
            pieces += encoded(pieces_that_fit(sentence.text, lambda part: len(encoded([part])[0].ids) <= longest))
            halved = True
    return tuple(pieces), halved
