"""Cutting a subtitle's text at natural places: among cues, and into lines."""

import html
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import regex

from ..language import Language
from ..language.scripts import UNSPACED
from ..language.sentences import has_final_mark, is_title
from ..language.words import line_breaks

# HTML's kind, WebVTT's voices and times, and SubStation's as in {\an8}. "a<2 or b>9" has none.
TAG = (
    r"</?[A-Za-z][\w.:-]{0,80}(?: [\w-]{1,20} ?=[^<>\n]{0,200})? ?/?>|<(?:v|lang)(?:\.[\w.-]{1,80})? [^<>\n]{0,200}>"
    r"|<\d{1,4}:[\d:.]{1,20}>|\{\\[^{}\n]*\}"
)
ENTITY = r"&#?\w{1,32};"
_TAG, _ENTITY = re.compile(TAG), re.compile(ENTITY)
_CLAUSE_END = re.compile(r"""[,;:–—、，；：،]["'”’»“」』)\]]*$""")
_NEEDS_NO_SPACE = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]{{2}}")
_NEAR = 12  # words on each side of an even cut that are looked at


def visible(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), _TAG.sub("", text))


def width(text: str) -> int:
    """The characters that a viewer sees. Marks that sit on a letter take no room."""
    shown = visible(text).strip(" ")
    return len(shown) if shown.isascii() else sum(unicodedata.category(each) not in ("Mn", "Cf") for each in shown)


def ends_sentence(text: str, language: Language) -> bool:
    return has_final_mark(text) and not is_title(text.rpartition(" ")[2], language)


def joined(lines: Iterable[str]) -> str:
    """As one line: with spaces, but for where a script has none."""
    parts: list[str] = []
    for line in lines:
        parts += [" " * bool(parts and not _NEEDS_NO_SPACE.match(parts[-1][-1:] + line[:1])), line]
    return "".join(parts)


def divide(text: str, shares: Sequence[float], rooms: Sequence[int], language: Language) -> list[str]:
    """Cut `text` into parts about as long as `shares` say, each within its room if that can be done.

    There are fewer parts only if there are too few words. A tag is never cut.
    """
    words = _words(text, language)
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
            costs[cut] = 100 * over + abs(size - even) + _awkwardness(visible(words[cut - 1]).strip(), language)
        cut = min(costs, key=costs.__getitem__)
        parts.append("".join(words[start:cut]).strip(" "))
        start = cut
    return [*parts, "".join(words[start:]).strip(" ")]


def wrap(text: str, line_chars: int, max_lines: int, language: Language) -> list[str]:
    """As few lines as will hold `text`, of about one length. If `max_lines` do not, some are too long."""
    for count in range(min(max(-(-(width(text) + 1) // (line_chars + 1)), 1), max_lines), max_lines + 1):
        lines = divide(text, [1] * count, [line_chars] * count, language)
        if len(lines) < count or max(map(width, lines)) <= line_chars:
            break
    return lines


def _words(text: str, language: Language) -> list[str]:
    """Each with the spaces after it. A tag stays on the word that it closes, or else on the next."""
    places, at, shown = [], 0, []  # for each character that is shown, the place before its opening tags
    for piece in re.finditer(f"(?s)(?P<tag>{TAG})|{ENTITY}|.", text):
        if not piece["tag"]:
            places.append(at)
            shown.append(piece[0][0])
        if not piece["tag"] or (piece[0].startswith("</") and at == piece.start()):
            at = piece.end()
    cuts = [0, *(places[place] for place in line_breaks("".join(shown), language)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts) if start < end]


def _awkwardness(word: str, language: Language) -> int:
    """Of a cut after `word`, in characters of unevenness that are as bad."""
    if ends_sentence(word, language):
        return 0
    if _CLAUSE_END.search(word):
        return 4
    # In most languages, the short words are articles and prepositions, which belong with what follows.
    return 20 if len(word) <= 3 or is_title(word, language) else 14
