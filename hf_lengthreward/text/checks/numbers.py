"""Numbers whose value is not in the translation. Their form may change: 1,000 to 1.000, or 3 pm to 15 Uhr."""

import re
import unicodedata
from collections.abc import Iterator

import regex

from ..pieces import Piece
from ..spans import Span, covered

_NUMBER = regex.compile(r"\d++(?:[.,'’:٫٬]\d++|[ \xa0\u202f\u2009]\d{3}(?!\d))*+[\p{No}⁺⁻]*+|\p{No}++")
_GROUPED = re.compile(r"(\d{1,3}([.,' ])(?:\d{2,3}\2)*\d{3}|\d+)(?:(?!\2)[.,](\d+))?")
_DECIMAL = re.compile(r"(\d+)[.,](\d+)")
_HALF_DAY = re.compile(r" ?[ap]\.? ?m\b", re.IGNORECASE)
_DECADE = re.compile(r"\d\d(\d0)['’]?s")
_NEGATIVE = re.compile(r"(?:^|[ (])[-−]$")
_STEM = re.compile(r"[A-Za-z]*\Z")  # as in A4
_MYRIADS = re.compile("[万萬億亿만억]")  # these count in ten thousands, so only the digits stay
_SEPARATORS = str.maketrans("’٫٬\xa0\u202f\u2009", "'.,   ")
_LONGEST = 40  # characters; more, or leading zeros, make a code, which has only one form


def lost_numbers(piece: Piece, output: str) -> Iterator[Span]:
    text = covered(piece.text, [span for span in piece.spans if span.kind != "unknown"], "\0")
    if not (numbers := list(_NUMBER.finditer(text))):
        return
    written = list(_NUMBER.finditer(output))
    present = {value for number in written for each in _readings(number) for value in each}
    if "/" in output or "^" in output:
        present.update(re.findall(r"(?<!\d)\d+[/^]-?\d+", output))
    digits = {_significant(number) for number in written} if _MYRIADS.search(text + output) else set()
    for number in numbers:
        negative = _NEGATIVE.search(text[max(number.start() - 2, 0) : number.start()]) and number.start() > 0
        if negative and not re.search(r"[-−–]|(?i:minus|moins|menos)", output):
            yield Span(number.start() - 1, number.end(), "number")
        elif not any(each <= present for each in _readings(number)) and _significant(number) not in digits:
            stem = _STEM.search(text, max(number.start() - 20, 0), number.start())
            yield Span(number.start() - (len(stem[0]) if stem else 0), number.end(), "number")


def _readings(number: "regex.Match[str]") -> list[set[str]]:
    """The values that it may stand for: several at once for a time, a date or a list."""
    text = "".join(str(unicodedata.decimal(each, each)) for each in number[0]).translate(_SEPARATORS)
    if not text.isascii():  # a fraction or a power
        spelled = unicodedata.normalize("NFKC", re.sub("(?<=[0-9])(?=[^0-9.,])", "^", text, count=1))
        return [{text}, {spelled.replace("⁄", "/").replace("−", "-")}]
    if len(text) > _LONGEST or re.fullmatch(r"0\d{3,}", text):
        return [{text}]
    readings = [{_value(whole[1], whole[3])}] if (whole := _GROUPED.fullmatch(text)) else []
    if decimal := _DECIMAL.fullmatch(text):
        readings.append({_value(*decimal.groups())})
    first, *rest = parts = [_value(part, None) for part in re.split(r"\D", text)]
    after = number.string[number.end() : number.end() + 6]
    if not readings or (" " in text and " 0" not in text) or re.fullmatch(r"[0-2]?\d\.[0-5]\d", text):
        readings.append(set(parts) - {"0"} or {"0"})
    if _HALF_DAY.match(after) and int(first) <= 12:
        readings.append({str(int(first) % 12 + 12 * ("p" in after[:2].lower())), *(set(rest) - {"0"})})
    if decade := _DECADE.match(text + after):
        readings.append({_value(decade[1], None)})
    return readings


def _value(whole: str, fraction: str | None) -> str:
    return f"{int(re.sub('[^0-9]', '', whole))}.{fraction or ''}".rstrip("0").rstrip(".")


def _significant(number: "regex.Match[str]") -> str:
    return "".join(str(unicodedata.decimal(each, "")) for each in number[0]).strip("0")
