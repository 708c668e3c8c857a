"""What the model reads of a piece, and the way back from what it writes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, groupby, takewhile

import regex

from . import capitals
from .language.scripts import SPACED_LETTER
from .language.typography import typeset
from .layout import without_breaks, wrapped_like
from .markup.kinds import LACKING, TERM
from .markup.patterns import SIGN, is_count, is_positional
from .markup.spans import UNKNOWN, Carried, Span, Swap, covered
from .quotations import requoted
from .segment import Piece
from .tokenizer.codec import Codec

# Characters that a tokenizer loses, and how the source brings them back.

CONTEXT = 8  # characters that are compared on each side of an unknown token
_CHUNK = regex.compile(r"\S+")
_QUOTE_OR_DASH = regex.compile(r"""[\p{Pi}\p{Pf}\p{Pd}„‚"'¿¡…\p{Cf}\p{Cc}]+""")  # a translation has its own
# Normalisation turns 10⁶ into 106 and ™ into TM, and takes an emoji apart at its joiners.
_RESPELLED = regex.compile(
    rf"(?<![\p{{L}}\p{{N}}])[\p{{L}}\p{{Nd}}]*+[\p{{No}}⁺⁻™℠][\p{{L}}\p{{N}}⁺⁻]*+|{SIGN}", regex.V1
)


def unknown_spans(piece: Piece, codec: Codec) -> Iterator[Span]:
    """Each run of characters that the vocabulary lacks, with the word that it is in where words have spaces."""
    text = covered(piece.text, [*piece.swaps, *(span for span in piece.spans if span.kind is TERM)], " ")
    for start, end in _runs(text, codec):
        is_punctuation = _QUOTE_OR_DASH.fullmatch(run := text[start:end])
        if not (is_punctuation and codec.own_punctuation_may_go):
            while start and not is_punctuation and SPACED_LETTER.match(text, start - 1):
                start -= 1
            while not is_punctuation and SPACED_LETTER.match(text, end):
                end += 1
            yield Span(start, end, LACKING, (run,))


def respeller(piece: Piece, codec: Codec) -> Callable[[str], str]:
    """Gives an output back what the tokenizer took from the source, where the model copied the rest."""
    source = unicodedata.normalize("NFC", piece.reading)
    words = list(dict.fromkeys(_RESPELLED.findall(source))) if not source.isascii() else []
    words += [token for token in codec.control_tokens if token in source]
    spellings = {
        read: word
        for word, read in zip(words, codec.round_trip(words), strict=True)
        if read.strip(UNKNOWN) != "" and read != word and not _whole(read).search(source)
    }
    runs = _runs(source, codec) if codec.has_unknown(piece.ids) else []
    return partial(_respelled, source, spellings, runs)


def _respelled(source: str, spellings: dict[str, str], runs: list[tuple[int, int]], output: str) -> str:
    for read in sorted(spellings, key=len, reverse=True):
        output = spellings[read].join(_whole(read).split(output, maxsplit=source.count(spellings[read])))
    if not runs or UNKNOWN not in output:
        return output
    holes = [at for at, character in enumerate(output) if character == UNKNOWN]
    fits = [(fit, at, run) for at in holes for run in runs if (fit := _fit(output, at, source, *run))]
    characters, used = list(output), set()
    for _, at, run in sorted(fits, key=lambda each: -each[0]):
        if characters[at] == UNKNOWN and run not in used:
            characters[at] = source[run[0] : run[1]]
            used.add(run)
    return "".join(characters)


def _whole(word: str) -> "regex.Pattern[str]":
    return regex.compile(rf"(?<!\w){regex.escape(word)}(?!\w)")


def _runs(text: str, codec: Codec) -> list[tuple[int, int]]:
    chunks = list(_CHUNK.finditer(text))
    runs = []
    for chunk, read in zip(chunks, codec.round_trip([chunk[0] for chunk in chunks]), strict=True):
        at = chunk.start()
        for lacking, group in groupby(chunk[0], codec.lacks) if UNKNOWN in read else ():
            size = len(list(group))
            runs += [(at, at + size)] * lacking
            at += size
    return runs


def _fit(output: str, at: int, source: str, start: int, end: int) -> int:
    """How well a run of the source explains an unknown token; 0 if it does not."""
    sides = [
        (output[max(at - CONTEXT, 0) : at][::-1], source[max(start - CONTEXT, 0) : start][::-1]),
        (output[at + 1 : at + 1 + CONTEXT], source[end : end + CONTEXT]),
    ]
    shared = [_common_start(ours.lower(), theirs.lower()) for ours, theirs in sides]
    ours, theirs = ([side[i][:1].isalnum() for side in sides] for i in (0, 1))
    in_the_same_word = any(each[:1].isalnum() for each in shared)
    if source[start].isalpha():  # else it would take the place of any letter that the model lacks
        explains = in_the_same_word or not any(ours + theirs)
    else:
        explains = in_the_same_word or ours == theirs or not any(side[:1].isalpha() for side, _ in sides)
    return explains * (1 + (ours == theirs) + sum(map(len, shared)))


def _common_start(one: str, other: str) -> str:
    return "".join(a for a, _ in takewhile(lambda both: both[0] == both[1], zip(one, other, strict=False)))


Style = Callable[[int], str]
# Stand-ins that models copy and that leave the sentence's grammar alone, the most reliable first.
STYLES: tuple[Style, ...] = ("X{}".format, "[{}]".format)

# A count gets a numeral: "X1 files" is taken for a kind of file.
_NUMERALS = [str(number) for number in range(62, 100) if number % 10 > 1]
_ALIKE = {'"': '"“”„', "'": "'’"}
_STAND_IN = re.compile(r" ?(?P<name>[Xx] ?\d+|\[ ?\d+ ?\]|(?<!\d)\d\d(?!\d))")


def read(pieces: Sequence[Piece], codec: Codec) -> list[Piece]:
    """The pieces with their readings and tokens."""
    readings = [_reading(piece, codec) for piece in pieces]
    encoded = codec.encode([piece.language_tag + reading for piece, reading in zip(pieces, readings, strict=True)])
    done = []
    for piece, reading, ids in zip(pieces, readings, encoded, strict=True):
        spans = piece.spans
        if codec.has_unknown(ids):
            spans = tuple(sorted(dict.fromkeys([*spans, *unknown_spans(piece, codec)]), key=lambda span: span.start))
        done.append(replace(piece, spans=spans, reading=reading, ids=ids))
    return done


def shielded(piece: Piece) -> Piece:
    """With stand-ins for what the model had better not see, and with its entities and escapes spelled out."""
    swaps, hidden = [], []
    for span in piece.spans:
        if span.kind.is_literal and (piece.faithful or span.kind.always):
            hidden.append(span)
        elif piece.faithful and span.kind.carried is Carried.SPELLED:
            if (character := span.kind.spelled(piece[span])).isprintable() and character.strip():
                swaps.append(Swap(span.start, span.end, character))
            else:
                hidden.append(span)
    return with_stand_ins(replace(piece, swaps=tuple(swaps)), hidden) if swaps or hidden else piece


def with_stand_ins(piece: Piece, spans: Iterable[Span], style: Style = STYLES[0]) -> Piece:
    """With stand-ins of `style` for `spans`, and for all that had one. Those that touch share one.

    A term's stand-in comes back as its translation.
    """
    wanted = [Swap(span.start, span.end, "", "") for span in spans]
    swaps: list[Swap] = []
    for swap in sorted([*piece.swaps, *wanted], key=lambda swap: swap.start):
        last = swaps[-1] if swaps else None
        if last and (swap.start < last.end or (swap.start == last.end and None not in (swap.back, last.back))):
            swaps[-1] = Swap(last.start, max(last.end, swap.end), "", "")
        else:
            swaps.append(swap)
    names = _free_names(piece, style)
    numerals = (numeral for numeral in _NUMERALS if style is STYLES[0] and numeral not in piece.text)

    terms = {(span.start, span.end): piece.translation_of(span) for span in piece.spans if span.kind is TERM}

    def named(swap: Swap) -> Swap:
        numeral = _is_a_count(piece, swap) and next(numerals, None)
        return Swap(swap.start, swap.end, numeral or next(names), terms.get((swap.start, swap.end), piece[swap]))

    return replace(piece, swaps=tuple(swap if swap.back is None else named(swap) for swap in swaps))


def _is_a_count(piece: Piece, swap: Swap) -> bool:
    alone = piece.text[max(swap.start - 1, 0) : swap.start] in " ("
    noun = piece.languages.source.conventions.plural_noun  # a numeral would make a plural of a singular
    return alone and bool(noun and is_count(piece[swap]) and re.compile(f" {noun}").match(piece.text, swap.end))


def restored(piece: Piece, output: str) -> str:
    """A translation of the reading, as one of the text."""
    if piece.faithful and output:
        output = _in_the_sources_form(piece, output)
    if not piece.swaps:
        return output
    escapes = _escapes(piece)
    stand_ins = {swap.reading: swap for swap in piece.swaps if swap.back is not None}
    by_position = [swap for swap in stand_ins.values() if is_positional(piece[swap])][::-1]
    ordered, parts, done = set(by_position), list[str](), 0
    for match in _STAND_IN.finditer(output):
        swap = stand_ins.get(_name(match))
        if swap is None or (swap in ordered and not (by_position and by_position.pop() is swap)):
            continue  # out of its order it would get another's value, so it counts as lost
        start = match.start() if _is_glued(piece, swap.start - 1) else match.start("name")
        parts += output[done : max(start, done)].translate(escapes), swap.back or ""
        done = match.end("name") + (_is_glued(piece, swap.end) and output.startswith(" ", match.end("name")))
    return "".join(parts) + output[done:].translate(escapes)


def _in_the_sources_form(piece: Piece, output: str) -> str:
    """With its letter case, quotation marks and line breaks, and in the target language's typography."""
    language = piece.languages.target
    terms = [each for span in piece.spans if span.kind is TERM for each in span.allowed]
    output = typeset(output, language, piece.text, terms)
    if _is_shouted(piece):
        output = capitals.shouted(output, piece.prose(), language)
    elif _lacks_capital(piece) and not output.startswith(("X", *terms)):
        output = capitals.without_capital(output, piece.text, language)
    if any(piece.quoted):
        output = requoted(piece, output)
    if "\n" in piece.text:
        output = wrapped_like(covered(piece.text, [swap for swap in piece.swaps if swap.back], "X"), output)
    return output


def _escapes(piece: Piece) -> dict[int, str]:
    """A character that the source writes as an entity or an escape is written so in the translation too."""
    spelled = {span.start for span in piece.spans if span.kind.carried is Carried.SPELLED}
    written = {swap.reading: piece[swap] for swap in piece.swaps if swap.back is None and swap.start in spelled}
    if written.get("'") == "\\'":  # Android's, where the other mark needs its escape too
        written.setdefault('"', '\\"')
    return {ord(c): form for each, form in written.items() if len(each) == 1 for c in _ALIKE.get(each, each)}


def _name(match: re.Match[str]) -> str:
    return match["name"].replace(" ", "").upper()


def _free_names(piece: Piece, style: Style) -> Iterator[str]:
    shown = " ".join([piece.text, *(swap.reading for swap in piece.swaps if swap.back is None)])
    taken = set(map(_name, _STAND_IN.finditer(shown)))
    return (name for name in map(style, count(1)) if name not in taken)


def _is_glued(piece: Piece, neighbour: int) -> bool:
    """Whether a stand-in needs a space there, which the text does not have."""
    return neighbour >= 0 and SPACED_LETTER.match(piece.text, neighbour) is not None


def _is_shouted(piece: Piece) -> bool:
    return piece.faithful and capitals.in_capitals(piece.prose())


def _lacks_capital(piece: Piece) -> bool:
    return piece.faithful and not piece.is_fragment and capitals.begins_small(piece.prose("X"))


def _reading(piece: Piece, codec: Codec) -> str:
    calmed = capitals.usual_case if _is_shouted(piece) else capitals.without_shouting
    language, parts, done = piece.languages.source, list[str](), 0
    for swap in [*piece.swaps, Swap(len(piece.text), len(piece.text), "")]:
        prose = piece.text[done : swap.start]
        prose = calmed(without_breaks(prose), codec, language, not done) if piece.faithful else prose
        left, right = (" " * (swap.back is not None and _is_glued(piece, at)) for at in (swap.start - 1, swap.end))
        parts += prose, left, swap.reading, right
        done = swap.end
    return capitals.with_capital("".join(parts), language) if _lacks_capital(piece) else "".join(parts)
