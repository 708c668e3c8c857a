"""Cutting a subtitle's text at natural places: among cues, and into lines."""

import html
import re
import unicodedata
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate

TAG = r"</?[A-Za-z\d][^<>\n]*>|\{\\[^{}\n]*\}"  # HTML's kind, WebVTT's times, and SubStation's as in {\an8}
UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef"  # Chinese and Japanese
_TAG = re.compile(TAG)
_ENTITY = re.compile(r"&#?\w+;")
_CLOSERS = "、。，．！？：；」』）】…ーぁぃぅぇぉっゃゅょァィゥェォッャュョ"  # no line starts with one
_WORD = re.compile(
    rf"(?:{TAG}|[「『（【])*[{UNSPACED}](?:[{_CLOSERS},.!?]|</[^<>]*>)* *"
    rf"|(?:{TAG}|[^ {UNSPACED}])+(?: [!?:;»]+(?!\w))*[{_CLOSERS}]* *| +"
)
_SENTENCE_END = re.compile(r"""[.!?…。！？؟।]["'”’»“」』)\]]*$""")
_CLAUSE_END = re.compile(r"""[,;:–—、，；：،]["'”’»“」』)\]]*$""")
_ABBREVIATION = re.compile(r"(?:Mrs?|Ms|Mme|Dr|Prof|St|Sra?|M)\.")  # titles, which go before a name
_NEAR = 12  # words on each side of an even cut that are looked at


def visible(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), _TAG.sub("", text))


def width(text: str) -> int:
    """The characters that a viewer sees. Marks that sit on a letter take no room."""
    shown = visible(text).strip(" ")
    return len(shown) if shown.isascii() else sum(unicodedata.category(each) not in ("Mn", "Cf") for each in shown)


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-20:])) and not _ABBREVIATION.fullmatch(text.rpartition(" ")[2])


def divide(text: str, shares: Sequence[float], rooms: Sequence[int]) -> list[str]:
    """Cut `text` into parts about as long as `shares` say, each within its room if that can be done.

    There are fewer parts only if there are too few words. A tag is never cut.
    """
    words = _WORD.findall(text)
    ends = list(accumulate((width(word) + word.endswith(" ") for word in words), initial=0))
    count, parts, start = min(len(shares), len(words)), [], 0
    for part in range(count - 1):
        left = ends[-1] - ends[start]
        even = left * shares[part] / sum(shares[part:count])
        middle = min(bisect(ends, ends[start] + even), last := len(words) - (count - 1 - part))
        costs = {}
        for cut in range(max(start + 1, middle - _NEAR), min(last, middle + _NEAR) + 1):
            size = ends[cut] - ends[start]
            over = max(size - words[cut - 1].endswith(" ") - rooms[part], 0)
            over += max(left - size - sum(rooms[part + 1 : count]), 0)
            costs[cut] = 100 * over + abs(size - even) + _awkwardness(visible(words[cut - 1]).strip())
        cut = min(costs, key=costs.__getitem__)
        parts.append("".join(words[start:cut]).strip(" "))
        start = cut
    return [*parts, "".join(words[start:]).strip(" ")]


def wrap(text: str, line_chars: int, max_lines: int) -> list[str]:
    """As few lines as will hold `text`, of about one length. If `max_lines` do not, some are too long."""
    for count in range(min(max(-(-(width(text) + 1) // (line_chars + 1)), 1), max_lines), max_lines + 1):
        lines = divide(text, [1] * count, [line_chars] * count)
        if len(lines) < count or max(map(width, lines)) <= line_chars:
            break
    return lines


def _awkwardness(word: str) -> int:
    """Of a cut after `word`, in characters of unevenness that are as bad."""
    if ends_sentence(word):
        return 0
    if _CLAUSE_END.search(word):
        return 4
    # In most languages, the short words are articles and prepositions, which belong with what follows.
    return 20 if len(word) <= 3 or _ABBREVIATION.fullmatch(word) else 14
