"""What the model reads in place of a segment's text, and the way back from what it writes.

A protected part, such as %(name)s, is swapped for a stand-in, such as X1, which the model copies.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from hf_lengthreward.core.callers import check_in

from .formatting import in_source_form, plain_form, with_capital
from .language.scripts import SPACED_LETTER
from .markup.kinds import BARE_AMPERSAND, Carried, Span, Swap
from .markup.patterns import is_count, is_positional
from .segment import Segment
from .tokenizer.codec import Codec
from .unknown_tokens import unknown_spans

Style = Callable[[int], str]
# Stand-ins that models copy and that leave the sentence's grammar alone, the most reliable first.
STYLES: tuple[Style, ...] = ("X{}".format, "[{}]".format)

# A count gets a numeral: "X1 files" is taken for a kind of file.
_NUMERALS = [str(number) for number in range(62, 100) if number % 10 > 1]
_ALIKE = {'"': '"“”„', "'": "'’"}
_SOFT_HYPHEN, _SPACES = "\xad", " \xa0\u2002\u2003\u2007\u2009\u202f"
_MARKED = 0x100000  # the first of the private characters that mark such spaces in an output
_STAND_IN = re.compile(r" ?(?P<name>[Xx] ?\d+|\[ ?\d+ ?\]|(?<!\d)\d\d(?!\d))")


def encoded(segments: Sequence[Segment], codec: Codec) -> list[Segment]:
    """The segments with their readings and tokens."""
    readings = [_reading(segment, codec) for segment in segments]
    sources = codec.encode(
        [segment.language_tag + reading for segment, reading in zip(segments, readings, strict=True)]
    )
    done = []
    for segment, reading, ids in zip(segments, readings, sources, strict=True):
        spans = segment.spans
        if codec.has_unknown(ids):
            spans = tuple(sorted(dict.fromkeys([*spans, *unknown_spans(segment, codec)]), key=lambda span: span.start))
        done.append(replace(segment, spans=spans, reading=reading, ids=ids))
    return done


def _reading(segment: Segment, codec: Codec) -> str:
    check_in()
    between = segment.between(segment.swaps)
    prose = plain_form(segment, between, codec) if segment.faithful else [segment.text[a:b] for a, b in between]
    parts = prose[:1]
    for swap, following in zip(segment.swaps, prose[1:], strict=True):
        left, right = (" " * (swap.back is not None and _is_glued(segment, at)) for at in (swap.start - 1, swap.end))
        parts += left, swap.reading, right, following
    return with_capital(segment, "".join(parts)) if segment.faithful else "".join(parts)


def shielded(segment: Segment) -> Segment:
    """With stand-ins for what the model had better not see, and with its entities and escapes spelled out."""
    swaps, hidden = [], []
    for span in segment.spans:
        if span.kind.is_literal and (segment.faithful or span.kind.always):
            hidden.append(span)
        elif segment.faithful and span.kind.carried is Carried.SPELLED:
            if (character := span.kind.spelled(segment[span])).isprintable() and character.strip():
                swaps.append(Swap(span.start, span.end, character))
            elif character == _SOFT_HYPHEN:
                swaps.append(Swap(span.start, span.end, ""))
            elif character in _SPACES and _parts_two_words(segment, span):
                swaps.append(Swap(span.start, span.end, " "))
            else:
                hidden.append(span)
    return with_stand_ins(replace(segment, swaps=tuple(swaps)), hidden) if swaps or hidden else segment


def _parts_two_words(segment: Segment, span: Span) -> bool:
    """Whether this entity is the only space there. A run of spaces is layout."""
    before, after = segment.text[max(span.start - 10, 0) : span.start], segment.text[span.end : span.end + 10]
    return bool(html.unescape(before)[-1:].strip() and html.unescape(after)[:1].strip())


def with_stand_ins(segment: Segment, spans: Iterable[Span], style: Style = STYLES[0]) -> Segment:
    """With stand-ins of `style` for `spans`, and for all that had one. Those that touch share one.

    A term's stand-in comes back as its translation.
    """
    wanted = [Swap(span.start, span.end, "", "") for span in spans]
    swaps: list[Swap] = []
    for swap in sorted([*segment.swaps, *wanted], key=lambda swap: swap.start):
        last = swaps[-1] if swaps else None
        if last and (swap.start < last.end or (swap.start == last.end and None not in (swap.back, last.back))):
            swaps[-1] = Swap(last.start, max(last.end, swap.end), "", "")
        else:
            swaps.append(swap)
    names = _free_names(segment, style)
    numerals = (numeral for numeral in _NUMERALS if style is STYLES[0] and numeral not in segment.text)

    terms = {(span.start, span.end): segment.translation_of(span) for span in segment.terms}

    def named(swap: Swap) -> Swap:
        numeral = _is_a_count(segment, swap) and next(numerals, None)
        return Swap(swap.start, swap.end, numeral or next(names), terms.get((swap.start, swap.end), segment[swap]))

    return replace(segment, swaps=tuple(swap if swap.back is None else named(swap) for swap in swaps))


def _is_a_count(segment: Segment, swap: Swap) -> bool:
    alone = segment.text[max(swap.start - 1, 0) : swap.start] in " ("
    noun = segment.languages.source.conventions.plural_noun  # a numeral would make a plural of a singular
    return alone and bool(noun and is_count(segment[swap]) and re.compile(f" {noun}").match(segment.text, swap.end))


def restored(segment: Segment, output: str) -> str:
    """`output` with the protected parts in place of their stand-ins, and in the source's form."""
    if segment.faithful and output:
        output = in_source_form(segment, output)
    if not segment.swaps:
        return output
    escapes, output = _escapes(segment), _with_special_spaces(segment, output)
    if ord("…") in escapes:
        output = output.replace("...", "…")
    stand_ins = {swap.reading: swap for swap in segment.stand_ins}
    by_position = [swap for swap in stand_ins.values() if is_positional(segment[swap])][::-1]
    ordered, parts, done = set(by_position), list[str](), 0
    for match in _STAND_IN.finditer(output):
        swap = stand_ins.get(_name(match))
        if swap is None or (swap in ordered and not (by_position and by_position.pop() is swap)):
            continue  # out of its order it would get another's value, so it counts as lost
        start = match.start() if _is_glued(segment, swap.start - 1) else match.start("name")
        parts += output[done : max(start, done)].translate(escapes), swap.back or ""
        done = match.end("name") + (_is_glued(segment, swap.end) and output.startswith(" ", match.end("name")))
    return "".join(parts) + output[done:].translate(escapes)


def _escapes(segment: Segment) -> dict[int, str]:
    """A character that the source writes as an entity or an escape is written so in the translation too."""
    spelled = {span.start for span in segment.spans if span.kind.carried is Carried.SPELLED}
    written = {swap.reading: segment[swap] for swap in segment.swaps if swap.back is None and swap.start in spelled}
    if written.get("'") == "\\'":  # Android's, where the other mark needs its escape too
        written.setdefault('"', '\\"')
    if any(form[0] == "&" for form in written.values()) and not BARE_AMPERSAND.search(segment.prose()):
        written.setdefault("&", "&amp;")  # the model may write one for "and"
    written.pop(" ", None)
    escapes = {ord(c): form for each, form in written.items() if len(each) == 1 for c in _ALIKE.get(each, each)}
    return escapes | {_MARKED + n: segment[swap] for n, swap in enumerate(_special_spaces(segment))}


def _special_spaces(segment: Segment) -> list[Swap]:
    return [swap for swap in segment.swaps if swap.back is None and swap.reading == " "]


def _with_special_spaces(segment: Segment, output: str) -> str:
    """With a mark for each space that the source has as an entity, such as &nbsp;.

    It goes beside the same word as in the source, or else in the space that is about as far into the text.
    """
    for n, swap in enumerate(_special_spaces(segment)):
        before, after = segment.text[max(swap.start - 40, 0) : swap.start], segment.text[swap.end : swap.end + 40]
        left, right = html.unescape(before).split()[-1], html.unescape(after).split()[0]
        aim = swap.start * len(output) / len(segment.text)
        places = [
            (-output.endswith(left, 0, at) - output.startswith(right, at + 1), abs(at - aim), at)
            for at in (space.start() for space in re.finditer("[ \xa0]", output))
        ]
        if places:
            at = min(places)[-1]
            output = output[:at] + chr(_MARKED + n) + output[at + 1 :]
    return output


def _name(match: re.Match[str]) -> str:
    return match["name"].replace(" ", "").upper()


def _free_names(segment: Segment, style: Style) -> Iterator[str]:
    shown = " ".join([segment.text, *(swap.reading for swap in segment.swaps if swap.back is None)])
    taken = set(map(_name, _STAND_IN.finditer(shown)))
    return (name for name in map(style, count(1)) if name not in taken)


def _is_glued(segment: Segment, neighbour: int) -> bool:
    """Whether the character at `neighbour` is a letter, from which a stand-in must be parted by a space."""
    return neighbour >= 0 and SPACED_LETTER.match(segment.text, neighbour) is not None
