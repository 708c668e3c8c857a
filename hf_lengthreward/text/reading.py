"""What the model reads of a piece, and the way back from what it writes."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

import regex

from .breaks import without_breaks, wrapped_like
from .capitals import in_capitals, shouted, usual_case, without_shouting
from .codec import Codec
from .pieces import Piece
from .spans import LITERAL, Span, Swap, covered
from .unknown import unknown_spans

Style = Callable[[int], str]
# Stand-ins that models copy and that leave the sentence's grammar alone, the most reliable first.
STYLES: tuple[Style, ...] = ("X{}".format, "[{}]".format)

_BY_POSITION = re.compile(r"%(?![(%{]|\d+\$|\d$|\w+%)|\{(?:[:!][^}]*)?\}")  # these take their values in their order
# A count gets a numeral: "X1 files" is taken for a kind of file.
_NUMERALS = [str(number) for number in range(62, 100) if number % 10 > 1]
_COUNT = re.compile(
    r"#|%(?:\(\w+\)|\d+\$)?l*[diu]|\W+(?i:n|num|\w*count|num_\w+|total|number|\w+, *number|\w*:,?d)\W+s?"
)
_A_PLURAL = re.compile(r" (?:\w+ ){0,2}(?:\w\w+[^\Wsu]s|people|children)\b")  # a numeral would make one of a singular
_SPACED_LETTER = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{Nd}]")
_ALIKE = {'"': '"“”„', "'": "'’"}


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
    """With stand-ins for what is better not shown to the model at all, and with its entities spelled out."""
    swaps, hidden = [], []
    for span in piece.spans:
        if span.kind == "protected" or (piece.faithful and span.kind in LITERAL):
            hidden.append(span)
        elif piece.faithful and span.kind == "entity":
            if (character := html.unescape(piece[span])).isprintable() and character.strip():
                swaps.append(Swap(span.start, span.end, character))
            else:
                hidden.append(span)
    return with_stand_ins(replace(piece, swaps=tuple(swaps)), hidden) if swaps or hidden else piece


def with_stand_ins(piece: Piece, spans: Iterable[Span], style: Style = STYLES[0]) -> Piece:
    """With stand-ins of `style` for `spans`, and for all that had one. Those that touch share one."""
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

    def named(swap: Swap) -> Swap:
        numeral = _is_a_count(piece, swap) and next(numerals, None)
        return Swap(swap.start, swap.end, numeral or next(names), piece[swap])

    return replace(piece, swaps=tuple(swap if swap.back is None else named(swap) for swap in swaps))


def _is_a_count(piece: Piece, swap: Swap) -> bool:
    alone = piece.text[max(swap.start - 1, 0) : swap.start] in " ("
    return alone and bool(_COUNT.fullmatch(piece[swap]) and _A_PLURAL.match(piece.text, swap.end))


def restored(piece: Piece, output: str) -> str:
    """A translation of the reading, as one of the text."""
    if _is_shouted(piece):
        output = shouted(output, _prose(piece))
    if piece.faithful and "\n" in piece.text:
        output = wrapped_like(covered(piece.text, [swap for swap in piece.swaps if swap.back], "X"), output)
    if not piece.swaps:
        return output
    entities = {swap.reading: piece[swap] for swap in piece.swaps if swap.back is None and piece[swap][0] == "&"}
    escapes = {ord(c): entity for each, entity in entities.items() if len(each) == 1 for c in _ALIKE.get(each, each)}
    stand_ins = {swap.reading: swap for swap in piece.swaps if swap.back is not None}
    by_position = [swap for swap in stand_ins.values() if _BY_POSITION.match(piece[swap])][::-1]
    ordered, parts, done = set(by_position), list[str](), 0
    for match in _STAND_IN.finditer(output):
        swap = stand_ins.get(_name(match))
        if swap is None or (swap in ordered and not (by_position and by_position.pop() is swap)):
            continue  # out of its order it would get another's value, so it counts as lost
        start = match.start() if _is_glued(piece, swap.start - 1) else match.start("name")
        parts += output[done : max(start, done)].translate(escapes), swap.back or ""
        done = match.end("name") + (_is_glued(piece, swap.end) and output.startswith(" ", match.end("name")))
    return "".join(parts) + output[done:].translate(escapes)


_STAND_IN = re.compile(r" ?(?P<name>[Xx] ?\d+|\[ ?\d+ ?\]|(?<!\d)\d\d(?!\d))")


def _name(match: re.Match[str]) -> str:
    return match["name"].replace(" ", "").upper()


def _free_names(piece: Piece, style: Style) -> Iterator[str]:
    taken = set(
        map(
            _name,
            _STAND_IN.finditer(" ".join([piece.text, *(swap.reading for swap in piece.swaps if swap.back is None)])),
        )
    )
    return (name for name in map(style, count(1)) if name not in taken)


def _is_glued(piece: Piece, neighbour: int) -> bool:
    """Whether a stand-in needs a space there, which the text does not have."""
    return neighbour >= 0 and _SPACED_LETTER.match(piece.text[neighbour : neighbour + 1]) is not None


def _is_shouted(piece: Piece) -> bool:
    return piece.faithful and in_capitals(_prose(piece))


def _prose(piece: Piece) -> str:
    return covered(piece.text, [span for span in piece.spans if span.kind in (*LITERAL, "entity")], " ")


def _reading(piece: Piece, codec: Codec) -> str:
    calmed, parts, done = usual_case if _is_shouted(piece) else without_shouting, list[str](), 0
    for swap in [*piece.swaps, Swap(len(piece.text), len(piece.text), "")]:
        prose = piece.text[done : swap.start]
        left, right = (" " * (swap.back is not None and _is_glued(piece, at)) for at in (swap.start - 1, swap.end))
        parts += calmed(without_breaks(prose), codec, not done) if piece.faithful else prose, left, swap.reading, right
        done = swap.end
    return "".join(parts)
