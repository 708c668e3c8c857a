"""From a caller's texts to the segments that the model reads.

Of a faithful line, the model reads only the prose. All else is kept as layout: edges, tabs, line breaks, bullets and
lone signs. Prose is cut into sentences if `split_sentences` is set, or if it is longer than the model takes.
"""

import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import regex

from hf_lengthreward.core.options import Task
from hf_lengthreward.errors import InputError

from .formatting import unwrapped, with_quotations
from .language.language import Language, Languages
from .language.scripts import without_invisibles
from .language.sentences import Range, is_blank, line_breaks, sentence_ranges
from .markup.kinds import PLACEHOLDER, SIGN, SYNTAX, TAG, TERM, Carried, Span, covered, find_spans
from .markup.pairs import BLOCK_TAG, find_pairs, take_out
from .markup.rewrite import with_edges
from .memory import TranslationMemory
from .model_input import encoded, shielded
from .options import for_each_text
from .segment import Line, Segment
from .terms import Glossary, find_terms
from .tokenizer.codec import Codec

logger = logging.getLogger(__name__)


def numbered_lines(texts: Iterable[str], numbers: Sequence[int] | None = None) -> list[Line]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"texts must be a list of strings, not one {type(texts).__name__}")
    texts = list(texts)
    numbers = range(1, len(texts) + 1) if numbers is None else for_each_text("line_numbers", numbers, len(texts))
    for number, text in zip(numbers, texts, strict=True):
        if not isinstance(text, str):
            raise InputError(f"line {number} must be a string, not {type(text).__name__}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"line {number} is not valid Unicode: it has {text[error.start]!a}") from None
    return list(map(Line, numbers, texts))


def remembered(line: Line, context: str | None, memories: Sequence[TranslationMemory], faithful: bool) -> Line:
    """The line with its translation from the first memory that has one."""
    for memory in memories:
        if found := memory.get(line.text, context or ""):
            return replace(line, verbatim=with_edges(line.text, found) if faithful else found, from_memory=True)
    return line


def prepare_lines(
    lines: Sequence[Line], glossaries: Sequence[Sequence[Glossary]], codec: Codec, languages: Languages, task: Task
) -> list[Line]:
    """The lines with their encoded segments. Each line has its own list of glossaries."""
    lines = [_split(line, own, codec, languages, task) for line, own in zip(lines, glossaries, strict=True)]
    segments = iter(_encoded([segment for line in lines for segment in line.segments], codec))
    return [replace(line, segments=tuple(next(segments) for _ in line.segments)) for line in lines]


def _split(line: Line, glossaries: Sequence[Glossary], codec: Codec, languages: Languages, task: Task) -> Line:
    text = line.text
    if tag := codec.own_tag(text.strip()):
        text = text.lstrip().removeprefix(tag).lstrip()
        languages = languages._replace(target=Language.of(tag))
    body = without_invisibles(text if task.faithful else text.strip())
    whole = replace(_annotated(body, glossaries, languages, task), language_tag=tag)
    if task.faithful:
        ranges = _prose_ranges(whole, bool(task.split_sentences))
    else:
        ranges = [] if is_blank(body) else _sentences(whole) if task.split_sentences else [(0, len(body))]
    if not ranges:
        return replace(line, text=text, verbatim=text if task.faithful else "")
    segments = whole.cut(ranges)
    return replace(line, text=text, segments=tuple(with_quotations(segments) if task.faithful else segments))


def _annotated(text: str, glossaries: Sequence[Glossary], languages: Languages, task: Task) -> Segment:
    """The whole text as one segment, with its protected parts, terms and tags."""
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
    spans.sort(key=lambda span: span.start)
    return Segment(text, tuple(spans), bool(task.faithful), languages, marks=tuple(marks))


def _unbreakable(segment: Segment) -> str:
    """The text with X all over its markup and terms, so that nothing is split inside them."""
    whole = [span for span in segment.spans if (span.kind.is_markup or span.kind is TERM) and span.kind is not TAG]
    return covered(segment.text, whole, "X")


def _sentences(segment: Segment) -> list[Range]:
    return sentence_ranges(_unbreakable(segment), segment.languages.source)


def _encoded(segments: Sequence[Segment], codec: Codec) -> list[Segment]:
    return encoded(list(map(shielded, segments)), codec)


# The layout of a faithful line.

# To find the sentences, each span is covered with a character that says what it is to them.
_BORDER = "\n"  # it parts two texts, as </p> does
_ASIDE = "\1"  # it is no part of the sentence that it begins or ends, like an icon
_CHARACTER = "\2"  # it stands for one, as &amp; does
_WORD = "\0"  # it acts as one, as a placeholder does
_AS_TEXT = str.maketrans({_WORD: "X", _ASIDE: " ", _CHARACTER: "x"})
_BLOCK = regex.compile(r"[^\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_BULLET = regex.compile(r"\s*+(?:(?:[-*+•‣◦–—]|#{1,6}|>++|\d{1,2}\)|\[[ xX]\])\s++)*+")
_OUTSIDE = regex.compile(r"\{\\|</|\[/|\[\^|\\label|<[^>]*[=/]|<(?:b|i|u|s|em|strong|span|a|font|v|c)\b")
_LETTER = regex.compile(r"\p{L}")
_EDGE = regex.compile(r"[\s\x01\u200b\ufeff]*+")


def _prose_ranges(segment: Segment, by_sentence: bool) -> list[Range]:
    """The runs of prose in `segment`. None reaches over a tab, a block's tag or the end of an item."""
    shape = unwrapped(segment.text)
    for filler in (_BORDER, _ASIDE, _CHARACTER, _WORD):
        shape = covered(shape, [span for span in segment.spans if _filler(segment, span) == filler], filler)
    ranges, (read, places) = [], _as_read(shape, segment)
    for block in _BLOCK.finditer(read):
        start = _BULLET.match(read, *block.span()).end()
        words = read[start : block.end()].translate(_AS_TEXT)
        inside = sentence_ranges(words, segment.languages.source) if by_sentence else [(0, len(words))]
        ranges += [(places[start + a], places[start + b]) for a, b in inside]
    joints = _joints(segment)
    for_each = (
        pairwise([start, *joints[bisect_right(joints, start) : bisect_left(joints, end)], end]) for start, end in ranges
    )
    return worded(shape, chain.from_iterable(for_each))


def _as_read(shape: str, segment: Segment) -> tuple[str, Sequence[int]]:
    """`shape` with the character that each entity stands for. Also where each of its places is in `shape`."""
    if _CHARACTER not in shape:
        return shape, range(len(shape) + 1)
    characters = list(shape)
    for span in segment.spans:
        if _filler(segment, span) == _CHARACTER:
            characters[span.start : span.end] = [""] * (span.end - span.start)
            characters[span.start] = span.kind.spelled(segment[span])[:1] or _CHARACTER
    return "".join(characters), [*(at for at, character in enumerate(characters) if character), len(shape)]


def _joints(segment: Segment) -> list[int]:
    """Where only tags part two items, as in <a>Home</a><a>Contact</a>."""
    touching = [b.at for a, b in pairwise(segment.marks) if a.at == b.at and b.opens and not a.opens]
    return [at for at in touching if segment.text[at - 1 : at].islower() and segment.text[at : at + 1].isupper()]


def worded(text: str, ranges: Iterable[Range]) -> list[Range]:
    """The ranges that have a letter, without the spaces at their edges."""
    return [
        (_EDGE.match(text, start, end).end(), end - _EDGE.match(text[start:end][::-1]).end())
        for start, end in ranges
        if _LETTER.search(text, start, end)
    ]


def _filler(segment: Segment, span: Span) -> str | None:
    is_tag = span.kind in (TAG, PLACEHOLDER) or segment[span][0] in "\\["
    if span.kind is SYNTAX or (is_tag and BLOCK_TAG.match(segment[span])):
        return _BORDER
    if span.kind is SIGN or span.kind.spelled(segment[span]).isspace() or (is_tag and _OUTSIDE.match(segment[span])):
        return _ASIDE
    return {Carried.SPELLED: _CHARACTER, Carried.HIDDEN: _WORD}.get(span.kind.carried)


# Sentences that are longer than the model takes.

_PAUSES = (re.compile(r"[.!?]\s|[。！？]"), re.compile(r"[,;:،]\s|[，、；：]"), re.compile(r"\s"))  # the best first
LONGEST_SEGMENT = 128  # tokens in a segment of an over-long sentence; translation models drop text from longer ones


def fitted(line: Line, codec: Codec) -> Line:
    """The line with segments that the model takes."""
    if all(len(segment.ids) <= codec.source_limit for segment in line.segments):
        return line
    # Half the room, since the translation has to fit in the decoder too.
    longest = len(codec.frame) + min(LONGEST_SEGMENT, (codec.source_limit - len(codec.frame)) // 2)
    segments = []
    for segment in line.segments:
        fits = len(segment.ids) <= codec.source_limit
        for sentence in [segment] if fits else _encoded(segment.cut(_sentences(segment)), codec):
            segments += [sentence] if len(sentence.ids) <= codec.source_limit else _halved(sentence, codec, longest)
    size = sum(len(segment.ids) - len(codec.frame) for segment in line.segments) + len(codec.frame)
    message = "line %d has %d tokens and the model takes %d: it is translated in %d pieces"
    logger.warning(message, line.number, size, codec.source_limit, len(segments))
    return replace(line, segments=tuple(segments), flags=line.flags | {"split"})


def _halved(segment: Segment, codec: Codec, longest: int) -> list[Segment]:
    if len(segment.ids) <= longest or len(segment.text) == 1:
        return [segment]
    middle = _middle(_unbreakable(segment), segment.languages.source)
    for swap in segment.swaps:
        if swap.start < middle < swap.end:
            middle = swap.start or swap.end
    if middle == len(segment.text):
        return [segment]
    ranges = [
        (0, len(segment.text[:middle].rstrip())),
        (len(segment.text) - len(segment.text[middle:].lstrip()), len(segment.text)),
    ]
    return [
        part for half in _encoded(segment.cut(ranges, sentences=False), codec) for part in _halved(half, codec, longest)
    ]


def _middle(text: str, language: Language) -> int:
    """Where to halve `text`: at punctuation, or else between words, or else anywhere."""
    start, end = len(text) // 4, len(text) - len(text) // 4 - 1
    pauses = ([found.end() for found in pattern.finditer(text, start, end)] for pattern in _PAUSES)
    places = next(filter(None, pauses), None) or [start + at for at in line_breaks(text[start:end], language)]
    return min(places, key=lambda place: abs(2 * place - len(text)), default=len(text) // 2)
