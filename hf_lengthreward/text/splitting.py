"""From a user's texts to the pieces that the model reads."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hf_lengthreward.core.options import Task
from hf_lengthreward.errors import InputError

from .language.language import Language, Languages
from .language.scripts import without_invisibles
from .language.sentences import Range, is_blank, line_breaks, sentence_ranges
from .layout import prose_ranges
from .markup.kinds import SIGN, TAG, TERM, find_spans
from .markup.pairs import find_pairs, take_out
from .markup.rewrite import with_edges
from .markup.spans import Span, covered
from .memory import TranslationMemory
from .model_input import read, shielded
from .quotations import with_quotations
from .segment import Piece
from .terms import Glossary, find_terms
from .tokenizer.codec import Codec

logger = logging.getLogger(__name__)

Source = tuple[int, ...]
_PAUSES = (re.compile(r"[.!?]\s|[。！？]"), re.compile(r"[,;:،]\s|[，、；：]"), re.compile(r"\s"))  # the best first
LONGEST_PIECE = 128  # tokens in a piece of an over-long sentence; translation models drop text from longer ones


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    pieces: tuple[Piece, ...]  # none if there is nothing to translate ...
    verbatim: str = ""  # ... and then this is the output
    too_long: bool = False
    limit: int | None = None  # of characters in its translation
    from_memory: bool = False  # then `verbatim` is from there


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


def remembered_lines(
    texts: Sequence[tuple[int, str]],
    memories: Sequence[TranslationMemory],
    contexts: Sequence[str] | None,
    faithful: bool,
) -> list[Line | None]:
    """A line with nothing to translate for each text that a memory has."""
    if contexts is not None and (isinstance(contexts, str) or len(contexts) != len(texts)):
        raise InputError(f"contexts must be a list with a string for each of the {len(texts)} texts")
    lines: list[Line | None] = []
    for (number, text), context in zip(texts, contexts or [""] * len(texts), strict=True):
        if found := next(filter(None, (memory.get(text, context or "") for memory in memories)), None):
            lines.append(
                Line(number, text.strip(), (), with_edges(text, found) if faithful else found, from_memory=True)
            )
        else:
            lines.append(None)
    return lines


def prepare_lines(
    texts: list[tuple[int, str]],
    glossaries: Sequence[Sequence[Glossary]],
    codec: Codec,
    languages: Languages,
    task: Task,
) -> list[Line]:
    """Tokenise each text: whole, or by sentence if that is asked for or the model cannot take it whole."""
    lines = [_line(*text, own, codec, languages, task) for text, own in zip(texts, glossaries, strict=True)]
    pieces = iter(_read([piece for line in lines for piece in line.pieces], codec))
    return [_fitted(replace(line, pieces=tuple(next(pieces) for _ in line.pieces)), codec) for line in lines]


def _line(
    number: int, text: str, glossaries: Sequence[Glossary], codec: Codec, languages: Languages, task: Task
) -> Line:
    if tag := codec.own_tag(text.strip()):
        text = text.lstrip().removeprefix(tag).lstrip()
        languages = languages._replace(target=Language.of(tag))
    body = without_invisibles(text if task.faithful else text.strip())
    whole = replace(_annotated(body, glossaries, languages, task), language_tag=tag)
    if task.faithful:
        ranges = prose_ranges(whole)
    else:
        ranges = [] if is_blank(body) else _sentences(whole) if task.split_sentences else [(0, len(body))]
    if not ranges:
        return Line(number, text.strip(), (), text if task.faithful else "")
    pieces = whole.cut(ranges)
    return Line(number, text.strip(), tuple(with_quotations(pieces) if task.faithful else pieces))


def _annotated(text: str, glossaries: Sequence[Glossary], languages: Languages, task: Task) -> Piece:
    pairs, spans = find_pairs(text, find_spans(text, languages.source, task.protect or ()))
    if task.faithful:
        text, marks, spans = take_out(text, pairs, spans)
    else:
        marks, spans = [], spans + [tag for pair in pairs for tag in pair]
    if glossaries:
        prose = covered(text, [span for span in spans if span.kind is not SIGN], "\0")
        terms = [Span(start, end, TERM, allowed) for start, end, allowed in find_terms(glossaries, prose)]
        in_terms = covered(text, terms, "\0")
        spans = [span for span in spans if in_terms[span.start] == text[span.start]] + terms
    return Piece(text, tuple(sorted(spans, key=lambda span: span.start)), task.faithful, languages, marks=tuple(marks))


def _shape(piece: Piece) -> str:
    """Its text, with no place to split inside what must stay whole."""
    whole = [span for span in piece.spans if (span.kind.is_markup or span.kind is TERM) and span.kind is not TAG]
    return covered(piece.text, whole, "X")


def _sentences(piece: Piece) -> list[Range]:
    return sentence_ranges(_shape(piece), piece.languages.source)


def _read(pieces: Sequence[Piece], codec: Codec) -> list[Piece]:
    return read(list(map(shielded, pieces)), codec)


def _fitted(line: Line, codec: Codec) -> Line:
    if all(len(piece.ids) <= codec.source_limit for piece in line.pieces):
        return line
    # Half the room, since the translation has to fit in the decoder too.
    longest = len(codec.frame) + min(LONGEST_PIECE, (codec.source_limit - len(codec.frame)) // 2)
    pieces = []
    for piece in line.pieces:
        fits = len(piece.ids) <= codec.source_limit
        for sentence in [piece] if fits else _read(piece.cut(_sentences(piece)), codec):
            pieces += [sentence] if len(sentence.ids) <= codec.source_limit else _halved(sentence, codec, longest)
    size = sum(len(piece.ids) - len(codec.frame) for piece in line.pieces) + len(codec.frame)
    message = "line %d has %d tokens and the model takes %d: it is translated in %d pieces"
    logger.warning(message, line.number, size, codec.source_limit, len(pieces))
    return replace(line, pieces=tuple(pieces), too_long=True)


def _halved(piece: Piece, codec: Codec, longest: int) -> list[Piece]:
    if len(piece.ids) <= longest or len(piece.text) == 1:
        return [piece]
    middle = _middle(_shape(piece), piece.languages.source)
    for swap in piece.swaps:
        if swap.start < middle < swap.end:
            middle = swap.start or swap.end
    if middle == len(piece.text):
        return [piece]
    ranges = [
        (0, len(piece.text[:middle].rstrip())),
        (len(piece.text) - len(piece.text[middle:].lstrip()), len(piece.text)),
    ]
    return [part for half in _read(piece.cut(ranges, sentences=False), codec) for part in _halved(half, codec, longest)]


def _middle(text: str, language: Language) -> int:
    """Where to halve `text`: at punctuation, or else between words, or else anywhere."""
    start, end = len(text) // 4, len(text) - len(text) // 4 - 1
    pauses = ([found.end() for found in pattern.finditer(text, start, end)] for pattern in _PAUSES)
    places = next(filter(None, pauses), None) or [start + at for at in line_breaks(text[start:end], language)]
    return min(places, key=lambda place: abs(2 * place - len(text)), default=len(text) // 2)
