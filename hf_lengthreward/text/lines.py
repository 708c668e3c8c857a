"""From a user's texts to the pieces that the model reads."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..errors import InputError
from ..options import Task
from ..terms import Glossary, find_terms
from .codec import Codec
from .invisible import without_invisibles
from .layout import prose_ranges
from .markup import find_pairs, take_out
from .pieces import Piece
from .reading import read, shielded
from .spans import LITERAL, Span, covered, find_spans
from .splitting import break_near_middle, is_blank, sentence_ranges

logger = logging.getLogger(__name__)

Source = tuple[int, ...]
LONGEST_PIECE = 128  # tokens in a piece of an over-long sentence; translation models drop text from longer ones


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    pieces: tuple[Piece, ...]  # none if there is nothing to translate ...
    verbatim: str = ""  # ... and then this is the output
    too_long: bool = False
    limit: int | None = None  # of characters in its translation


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


def prepare_lines(
    texts: list[tuple[int, str]],
    glossaries: Sequence[Sequence[Glossary]],
    codec: Codec,
    language: str | None,
    task: Task,
) -> list[Line]:
    """Tokenise each text: whole, or by sentence if that is asked for or the model cannot take it whole."""
    lines = [_line(*text, own, codec, language, task) for text, own in zip(texts, glossaries, strict=True)]
    pieces = iter(_read([piece for line in lines for piece in line.pieces], codec))
    return [_fitted(replace(line, pieces=tuple(next(pieces) for _ in line.pieces)), codec, language) for line in lines]


def _line(
    number: int, text: str, glossaries: Sequence[Glossary], codec: Codec, language: str | None, task: Task
) -> Line:
    if tag := codec.own_tag(text.strip()):
        text = text.lstrip().removeprefix(tag).lstrip()
    body = without_invisibles(text if task.faithful else text.strip())
    whole = replace(_annotated(body, glossaries, task), language_tag=tag)
    if task.faithful:
        ranges = prose_ranges(whole, language)
    else:
        ranges = [] if is_blank(body) else _sentences(whole, language) if task.split_sentences else [(0, len(body))]
    if not ranges:
        return Line(number, text.strip(), (), text if task.faithful else "")
    return Line(number, text.strip(), tuple(whole.cut(ranges)))


def _annotated(text: str, glossaries: Sequence[Glossary], task: Task) -> Piece:
    pairs, spans = find_pairs(text, find_spans(text, task.protect or ()))
    if task.faithful:
        text, marks, spans = take_out(text, pairs, spans)
    else:
        marks, spans = [], spans + [tag for pair in pairs for tag in pair]
    if glossaries:
        prose = covered(text, [span for span in spans if span.kind != "sign"], "\0")
        terms = [Span(start, end, "term", allowed) for start, end, allowed in find_terms(glossaries, prose)]
        in_terms = covered(text, terms, "\0")
        spans = [span for span in spans if in_terms[span.start] == text[span.start]] + terms
    return Piece(text, tuple(sorted(spans, key=lambda span: span.start)), task.faithful, marks=tuple(marks))


def _shape(piece: Piece) -> str:
    """Its text, with no place to split inside what must stay whole."""
    return covered(
        piece.text,
        [span for span in piece.spans if span.kind in (*LITERAL, "entity", "term") and span.kind != "tag"],
        "X",
    )


def _sentences(piece: Piece, language: str | None) -> list[tuple[int, int]]:
    return sentence_ranges(_shape(piece), language)


def _read(pieces: Sequence[Piece], codec: Codec) -> list[Piece]:
    return read(list(map(shielded, pieces)), codec)


def _fitted(line: Line, codec: Codec, language: str | None) -> Line:
    if all(len(piece.ids) <= codec.source_limit for piece in line.pieces):
        return line
    # Half the room, since the translation has to fit in the decoder too.
    longest = len(codec.frame) + min(LONGEST_PIECE, (codec.source_limit - len(codec.frame)) // 2)
    pieces = []
    for piece in line.pieces:
        fits = len(piece.ids) <= codec.source_limit
        for sentence in [piece] if fits else _read(piece.cut(_sentences(piece, language)), codec):
            pieces += [sentence] if len(sentence.ids) <= codec.source_limit else _halved(sentence, codec, longest)
    size = sum(len(piece.ids) - len(codec.frame) for piece in line.pieces) + len(codec.frame)
    message = "line %d has %d tokens and the model takes %d: it is translated in %d pieces"
    logger.warning(message, line.number, size, codec.source_limit, len(pieces))
    return replace(line, pieces=tuple(pieces), too_long=True)


def _halved(piece: Piece, codec: Codec, longest: int) -> list[Piece]:
    if len(piece.ids) <= longest or len(piece.text) == 1:
        return [piece]
    middle = break_near_middle(_shape(piece))
    for swap in piece.swaps:
        if swap.start < middle < swap.end:
            middle = swap.start or swap.end
    if middle == len(piece.text):
        return [piece]
    ranges = [
        (0, len(piece.text[:middle].rstrip())),
        (len(piece.text) - len(piece.text[middle:].lstrip()), len(piece.text)),
    ]
    return [part for half in _read(piece.cut(ranges), codec) for part in _halved(half, codec, longest)]
