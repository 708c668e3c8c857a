"""Letter case, quotation marks, line breaks and typography.

Models handle these badly. So a faithful segment is read in its plainest form, and its translation is then given the
source's form again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate

import regex

from .language.language import QUOTATION_MARKS, Language
from .language.sentences import Range
from .markup.kinds import covered
from .segment import Segment
from .tokenizer.codec import Codec


def plain_form(segment: Segment, ranges: Sequence[Range], codec: Codec) -> list[str]:
    """Each range of the text on one line, with shouted words in their usual case."""
    calmed = _usual_case if _in_capitals(segment.prose()) else _without_shouting
    language = segment.languages.source
    return [calmed(_BREAK.sub(" ", segment.text[start:end]), codec, language, not start) for start, end in ranges]


def with_capital(segment: Segment, reading: str) -> str:
    """`reading` with a capital at its start, if the segment is a sentence that lacks one."""
    if not _lacks_capital(segment) or not (first := _SMALL_START.match(reading)):
        return reading
    return reading[: first.start()] + segment.languages.source.capitalized(reading[first.start() :])


def in_source_form(segment: Segment, output: str) -> str:
    """With the source's letter case, quotation marks and line breaks, and in the target language's typography."""
    language = segment.languages.target
    terms = [each for span in segment.terms for each in span.allowed]
    output = typeset(output, language, segment.text, terms)
    if _in_capitals(segment.prose()):
        output = _shouted(output, segment.prose(), language)
    elif _lacks_capital(segment) and not output.startswith(("X", *terms)):
        output = _without_capital(output, segment.text, language)
    if any(segment.quoted):
        output = _requoted(segment, output)
    if "\n" in segment.text:
        output = _wrapped_like(covered(segment.text, [swap for swap in segment.swaps if swap.back], "X"), output)
    return output


# Letter case. Models have hardly seen text in capitals, or sentences that begin with a small letter.

FEWEST_CAPITALS = 4  # in a text with a number, where fewer are more likely a unit
MOST_SMALL = 0.2  # the share of small letters that a text in capitals may have, as in "5 kg" or "iPHONE"
_WORD = regex.compile(r"\w+(?:['’]\w+)*")
_SHOUTED_RUN = regex.compile(r"(?<![\w'’])\p{Lu}[\p{Lu}'’]*+(?:,? \p{Lu}[\p{Lu}'’]*+(?!\w)){2,}")
_SMALL_START = regex.compile(r"""["'\p{Pi}(¿¡]*+\K\p{Ll}(?=[\p{Ll}'’]*+,? (?:\S++ \S|\S+[.!?]))""")
_CAPITAL_START = regex.compile(r"""["'„\p{Pi}(¿¡\s]*+\K\p{Lu}[\p{Ll}\p{M}]*+(?!\w)""")


def _in_capitals(text: str) -> bool:
    capitals, small = sum(map(str.isupper, text)), sum(map(str.islower, text))
    fewest = FEWEST_CAPITALS if any(map(str.isdigit, text)) else 2
    return capitals >= max(fewest, sum(map(str.isalpha, text)) / 2) and small <= MOST_SMALL * (capitals + small)


def _shouted(output: str, source: str, language: Language) -> str:
    """In capitals, but for the words that the source has with small letters. A name stays as the source has it."""
    own = {word.upper(): word for word in _WORD.findall(source)}

    def in_its_case(word: "regex.Match[str]") -> str:
        known = own.get(word[0].upper())
        return known if known in (word[0], word[0].upper()) else language.upper(word[0])

    return _WORD.sub(in_its_case, output)


def _usual_case(text: str, codec: Codec, language: Language, begins: bool) -> str:
    """Each word in its commonest case, which takes the fewest tokens. If it `begins` a sentence, with a capital."""
    words = {word for word in _WORD.findall(text) if word.isupper() and not any(map(str.isdigit, word))}
    forms = [
        (small := language.lower(word), language.capitalized(small), word)
        for word in words.difference(language.conventions.capital_words)
    ]
    costs = iter(codec.costs([form for each in forms for form in each]))
    usual = {each[-1]: min(each, key=lambda _: next(costs)) for each in forms} | {"A": "a"}  # "a" may take two tokens
    text = _WORD.sub(lambda word: usual.get(word[0], word[0]), text)
    return _WORD.sub(lambda word: language.capitalized(word[0]), text, count=1) if begins else text


def _without_shouting(text: str, codec: Codec, language: Language, begins: bool) -> str:
    """With each run of three or more words in capitals in its usual case."""
    return _SHOUTED_RUN.sub(lambda run: _usual_case(run[0], codec, language, begins and not run.start()), text)


def _lacks_capital(segment: Segment) -> bool:
    """Whether this is a sentence, and no mere label, that begins with a small letter."""
    return not segment.is_fragment and _SMALL_START.match(segment.prose("X")) is not None


def _without_capital(output: str, source: str, language: Language) -> str:
    """With a small first letter, unless the first word may be a noun or a name that needs its capital."""
    first, own = _CAPITAL_START.match(output), language.conventions
    if not first or own.capital_nouns or first[0] in (*own.capital_words, *_WORD.findall(source)):
        return output
    return output[: first.start()] + language.lower(first[0]) + output[first.end() :]


# Line breaks inside a sentence, as in a wrapped e-mail.

_WRAPPED = regex.compile(r"(?<=(?:\S{1,40} ){3}\S{0,40}[\p{L},]) ?\r?\n *+(?=\p{Ll})")  # a list has shorter lines
_BREAK = regex.compile(r" ?\r?\n *+")


def unwrapped(text: str) -> str:
    """`text` at the same length, with spaces for the line breaks after which a sentence goes on."""
    return _WRAPPED.sub(lambda found: " " * len(found[0]), text) if "\n" in text else text


def _wrapped_like(source: str, output: str) -> str:
    """Each break of `source` replaces the space that is about as far into `output`, or else goes at its end."""
    parts, done = list[str](), 0
    *ends, size = accumulate(len(line) + 1 for line in _BREAK.split(source))
    for line_break, end in zip(_BREAK.findall(source), ends, strict=True) if output else ():
        aim = max(done, (end - 1) * len(output) // size)
        spaces = [at for at in (output.rfind(" ", done, aim), output.find(" ", aim)) if at >= 0]
        at = min(spaces, key=lambda at: abs(at - aim), default=len(output))
        parts += output[done:at], line_break
        done = at + 1
    return "".join(parts) + output[done:]


# Quotations of several sentences. The model sees only one of their marks, and adds or drops the other at will.

# A mark includes the space that French puts beside it. A single one counts only where it cannot be an apostrophe.
_QUOTE = regex.compile(r"""«\s?|(?<![\d\\])["“”„「」]|\s?»|(?<![^\s(:])['‘‚](?=\p{Lu})|(?<=[.,!?…])['’‘](?!\w)""")
_OPENS_HERE = regex.compile(r"""(?<![^\s(\[:：—–-]).\S|[„「]""")
_PAUSE = regex.compile(r"[:：]\s*|[,，、]\s*")
_FINAL = " \xa0.!?…。！？"


def with_quotations(segments: Sequence[Segment]) -> list[Segment]:
    """The segments of a line, each knowing whether it begins and ends inside a quotation that another one shares."""
    quoted, opened = [[False, False] for _ in segments], list[int]()
    for place, segment in enumerate(segments if len(segments) > 1 else ()):
        for mark in _QUOTE.finditer(prose := segment.prose("x")):
            if mark[0].startswith("«") or (_OPENS_HERE.match(prose, mark.start()) and not mark[0].startswith(" ")):
                opened.append(place)
            elif opened:
                for inside in range(opened.pop(), place):
                    quoted[inside][1] = quoted[inside + 1][0] = True
    return [replace(segment, quoted=(own[0], own[1])) for segment, own in zip(segments, quoted, strict=True)]


def _requoted(segment: Segment, output: str) -> str:
    """`output` with just the marks of a shared quotation that the segment has, so that they match the others'."""
    prose, (begins_inside, ends_inside) = segment.prose("x"), segment.quoted
    own = list(_QUOTE.finditer(prose))
    closes, opens = begins_inside and bool(own), ends_inside and len(own) > begins_inside
    if begins_inside and not (own and own[0].start() == 0) and (first := _QUOTE.match(output)):
        output = output[first.end() :]
    marks = list(_QUOTE.finditer(output))
    if ends_inside and marks and not output[marks[-1].end() :].strip(_FINAL) and len(marks) > len(own) - opens:
        last = marks.pop()
        output = (output[: last.start()].rstrip() + output[last.end() :]).replace("..", ".")
    written, missing = _quotation_marks(segment.languages.target), len(own) - len(marks)
    if opens:
        has_it = marks and (missing < 1 or (missing == 1 and closes and len(marks) % 2))
        start, end = marks.pop().span() if has_it else (_place_like(own[-1].start(), prose, output, opens=True),) * 2
        output = output[:start] + (written[0] if written else own[-1][0]) + output[end:].lstrip()
        missing -= not has_it
    if closes:
        start, end = marks[0].span() if marks and missing < 1 else (_place_like(own[0].end(), prose, output),) * 2
        output = output[:start].rstrip() + (written[1] if written else own[0][0]) + output[end:]
    return output


def _place_like(at: int, source: str, output: str, *, opens: bool = False) -> int:
    """Where the source's mark at `at` goes: at the same edge of the output, or at a pause about as far into it."""
    edge = 0 if opens else len(output)
    if not any(map(str.isalnum, source[:at] if opens else source[at:])):
        return edge
    pauses = [pause.end() if opens else pause.start() for pause in _PAUSE.finditer(output)]
    return min(pauses, key=lambda place: abs(place - at * len(output) / len(source)), default=edge)


def _quotation_marks(language: Language) -> tuple[str, str] | None:
    """The opening and the closing one, with any space that belongs to it. None if they are not known."""
    for name in (language.tag, language.code):
        for (opening, closing), codes in QUOTATION_MARKS.items():
            if name in codes.split():
                space = NO_BREAK_SPACE * (closing in language.conventions.spaced_marks)
                return opening + space, space + closing
    return None


# Typography: the letters and spaces that a language's readers expect, and that models often get wrong.

NO_BREAK_SPACE = "\xa0"


def typeset(text: str, language: Language, source: str, kept: Iterable[str] = ()) -> str:
    """`text` with the language's own letters and spaces. Words from `source`, and the `kept` phrases, stay."""
    own = language.conventions
    if not (own.misspelled[0] or own.spaced_marks):
        return text
    letters = str.maketrans(*own.misspelled)
    fixed = {at for phrase in kept for each in regex.finditer(regex.escape(phrase), text) for at in range(*each.span())}

    def mended(found: "regex.Match[str]") -> str:
        if found.start() in fixed or (found["word"] and found[0] in source):
            return found[0]
        if found[0] == "«":
            return found[0] + NO_BREAK_SPACE
        return found[0].translate(letters) if found["word"] else NO_BREAK_SPACE + found[0]

    return _faults(language).sub(mended, text)


@cache
def _faults(language: Language) -> "regex.Pattern[str]":
    """A word that has a wrong letter, or marks that lack their space. Those inside 10:30 or a?b=c need none."""
    wrong, marks = language.conventions.misspelled[0], language.conventions.spaced_marks
    word = rf"\b(?=\w*?[{wrong}])\w++" if wrong else "(?!)"
    unspaced = rf"""(?<=[^\s(\[{marks}]|»)[{marks}]++(?![^\s"'”’),.\]])""" if marks else "(?!)"
    return regex.compile(f"(?P<word>{word})|{unspaced}" + r"|«(?=\S)" * ("»" in marks))
