"""The text of subtitles' cues: who says what, which cues make one sentence, and where a text is best cut.

A `Turn` is what one speaker says in one cue, apart from the dashes and tags around it.
"""

import html
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import accumulate, groupby, pairwise

import regex

from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.language.scripts import UNSPACED
from hf_lengthreward.text.language.sentences import has_final_mark, is_title, line_breaks

# A tag of HTML, a voice or a time of WebVTT, or a tag of SubStation such as {\an8}. "a<2 or b>9" has none.
TAG = (
    r"</?[A-Za-z][\w.:-]{0,80}(?: [\w-]{1,20} ?=[^<>\n]{0,200})? ?/?>|<(?:v|lang)(?:\.[\w.-]{1,80})? [^<>\n]{0,200}>"
    r"|<\d{1,4}:[\d:.]{1,20}>|\{\\[^{}\n]*\}"
)
ENTITY = r"&#?\w{1,32};"
_TAG, _ENTITY = re.compile(TAG), re.compile(ENTITY)
_CLAUSE_END = re.compile(r"""[,;:–—、，；：،]["'”’»“」』)\]]*$""")
_NEEDS_NO_SPACE = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]{{2}}")
_NEAR = 12  # words on each side of an even cut that are looked at
_MOST_UNMARKED = 10  # cues for each one that ends a sentence, in a file that has punctuation

_DASH = r"(?:[-‐–—](?![\d-])|>>|&gt;&gt;)"
_NEW_SPEAKER = re.compile(rf"(?:{TAG}|\s)*?(?:{_DASH}|<v[ .]|[♪♫])")
_LEADING = re.compile(rf"{TAG}|{_DASH}|[\s♪♫]+")
_TRAILING = re.compile(r"(?:</[^<>]*>|\{\\[^{}]*\}|[\s♪♫]+)\Z")
_NAME = re.compile(r"<(/?)([A-Za-z]+)")
_REOPENED = re.compile(r"</([ibu])> *\n *<\1>")
_TRAILS_OFF = re.compile(r" ?(?:\.\.\.|…)\Z")
_TAKES_UP = re.compile(r"(?:\.\.\.|…) ?")
_LEADS_ON = re.compile(r"(?:[,、，،]|(?<!\S)[a-z]{1,3}|\.)\Z")  # a comma, a short word, or an abbreviation's full stop
_SOUND = re.compile(r"\[[^][]+\]|\([^()]+\)")  # as in [door slams]
# When a word is spoken: a time of WebVTT, or SubStation's karaoke. WebVTT's spans then belong with the times.
_TIME = re.compile(r"<\d{1,4}:[\d:.]{1,20}>|\{(?=\\)(?=[^{}]*\\[kK][fot]?\d)[^{}]*\}")
_SPAN = r"<c(?:\.[\w.-]{1,80})?>"
_TIME_OR_SPAN = re.compile(rf"({_TIME.pattern}|{_SPAN}|</c>)")
_EMPTY_SPAN = re.compile(rf"{_SPAN}({_TIME.pattern})?( ?)</c>")
_LATE_SPAN_END = re.compile(r"((?: |</?[ibu]>){1,9})((?:</c>)+)")
_WORD_PARTS = re.compile(rf"((?:{TAG})*)((?:(?!{TAG})[^ ])*)(.*)")
_SET_APART = re.compile(r"[][()♪♫]|\{\\an")

# The tags of a text's times, by their places: the share of its words before them, and whether that is inside a word.
Times = dict[tuple[Fraction, bool], str]


def visible(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), _TAG.sub("", text))


def width(text: str) -> int:
    """The characters that a viewer sees. Marks that sit on a letter take no room."""
    shown = visible(text).strip(" ")
    return len(shown) if shown.isascii() else sum(unicodedata.category(each) not in ("Mn", "Cf") for each in shown)


def _ends_sentence(text: str, language: Language) -> bool:
    return has_final_mark(text) and not is_title(text.rpartition(" ")[2], language)


def joined(lines: Iterable[str]) -> str:
    """Join lines into one, with spaces between them unless their script uses none."""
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
    """The words, each with the spaces after it. A closing tag goes with the word before, any other with the next."""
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
    """The cost of a cut after `word`. A cost of 1 is as bad as a part that is one character off its share."""
    if _ends_sentence(word, language):
        return 0
    if _CLAUSE_END.search(word):
        return 4
    # In most languages, the short words are articles and prepositions, which belong with what follows.
    return 20 if len(word) <= 3 or is_title(word, language) else 14


def _without_times(text: str, language: Language) -> tuple[str, Times]:
    if not _TIME.search(text):
        return text, {}
    pieces, plain, places = _TIME_OR_SPAN.split(text), "", []
    for piece in pieces[::2]:
        plain += piece.lstrip(" ") if plain[-1:] in " " else piece
        places.append(len(plain))
    words = _words(plain, language) or [""]
    starts = list(accumulate(map(len, words[:-1]), initial=0))
    times = {(Fraction(0), False): ""}  # the first word may start with the cue
    for tag, at in zip(pieces[1::2], places, strict=False):
        number = bisect(starts, at) - 1
        inside = Fraction(_letter_count(plain[starts[number] : at]), _letter_count(words[number]) or 1)
        place = (number + inside) / len(words), 0 < inside < 1
        times[place] = times.get(place, "") + tag
    return plain.rstrip(" "), times


def _letter_count(text: str) -> int:
    return sum(map(str.isalnum, visible(text)))


def _with_times(text: str, times: Times, language: Language) -> str:
    """Each time goes to the word that is as far into `text` as its own was into the source. All stay, in order.

    A word starts at its first time. Those of syllables divide it, and the others pass before the next word.
    """
    words = [*_words(text, language), ""]
    for number, group in groupby(times, lambda place: int(place[0] * (len(words) - 1))):
        places, (before, word, after) = list(group), _WORD_PARTS.findall(words[number])[0]
        letters, count = regex.findall(rf"{ENTITY}|\X", word), 1 + sum(is_syllable for _, is_syllable in places[1:])
        cuts = [-(-len(letters) * part // count) for part in range(len(places) + 1)]
        parts = (times[place] + "".join(letters[a:b]) for place, (a, b) in zip(places, pairwise(cuts), strict=True))
        words[number] = before + "".join(parts) + after
    return _LATE_SPAN_END.sub(r"\2\1", _EMPTY_SPAN.sub(r"\1\2", "".join(words)))


@dataclass(frozen=True)
class Turn:
    before: str
    text: str  # on one line
    after: str
    times: Times = field(default_factory=dict)  # these are taken out, so that the model reads a sentence

    def around(self, text: str, language: Language) -> str:
        """Dots that lead on to the next cue take the place of a comma."""
        whole = self.before + (text.rstrip(",、，") if _TAKES_UP.match(self.after) else text) + self.after
        return _with_times(whole, self.times, language) if self.times else whole


def turns_of(lines: Sequence[str], language: Language) -> list[Turn]:
    """A line that starts with a dash or a voice starts a turn."""
    groups: list[list[str]] = []
    for line in lines or [""]:
        if not groups or _NEW_SPEAKER.match(line):
            groups.append([])
        groups[-1].append(line.strip(" \t"))
    texts = (joined(_REOPENED.sub("\n", "\n".join(group)).split("\n")) for group in groups)
    return [_framed(*_without_times(text, language)) for text in texts]


def marks_sentences(last_turns: Sequence[Turn], language: Language) -> bool:
    """Whether the file has punctuation. Speech recognisers write none, so nothing tells which cues belong together."""
    return _MOST_UNMARKED * sum(_ends_sentence(visible(turn.text), language) for turn in last_turns) >= len(last_turns)


def goes_on(first: Turn, second: Turn, language: Language) -> bool:
    """Whether the last turn of a cue and the first of the next are one sentence."""
    end, start = visible(first.text), visible(second.text)
    if not end or not start or _SET_APART.search(first.after + second.before) or {*"♪♫"} & {*end, *start}:
        return False
    if _NEW_SPEAKER.match(second.before) and not ("<v" in second.before and second.before == first.before):
        return False
    if _TRAILS_OFF.search(end):
        return bool(_TAKES_UP.match(start)) or start[0].islower()
    if _ends_sentence(end, language) or end[-1] in "-–—])" or start[0] in "[(":
        return False
    own = language.conventions  # a capital starts a sentence, unless the word would have it anyway
    has_it_anyway = own.capital_nouns or re.split("[ '’]", start)[0] in own.capital_words
    return not start[0].isupper() or has_it_anyway or bool(_LEADS_ON.search(end[-9:]))


def linked(first: Turn, second: Turn) -> tuple[Turn, Turn]:
    """Move the dots that only say that the sentence goes on out of the two turns' texts."""
    if dots := _TRAILS_OFF.search(first.text):
        first = replace(first, text=first.text[: dots.start()], after=dots[0] + first.after)
    if dots := _TAKES_UP.match(second.text):
        second = replace(second, before=second.before + dots[0], text=second.text[dots.end() :])
    return first, second


def balanced(parts: Sequence[str]) -> list[str]:
    """Close the tags that are open where a part ends, and open them again in the next."""
    done, open_tags = [], list[re.Match[str]]()
    for place, part in enumerate(parts):
        reopened = "".join(tag.string for tag in open_tags)
        for tag in filter(None, map(_NAME.match, _TAG.findall(part))):
            if not tag[1] and any(f"</{tag[2]}>" in later for later in parts[place:]):
                open_tags.append(tag)
            elif tag[1] and open_tags and open_tags[-1][2] == tag[2]:
                open_tags.pop()
        done.append(reopened + part + "".join(f"</{tag[2]}>" for tag in reversed(open_tags)))
    return done


def _framed(text: str, times: Times) -> Turn:
    """Split the dashes and tags at its edges off a text. A tag whose partner is inside the text stays in it."""
    leading, start, end = [], 0, len(text)
    while found := _LEADING.match(text, start):
        leading.append(found)
        start = found.end()
    trailing = []
    while found := _TRAILING.search(text, max(start, end - 40), end):
        trailing.append(found)
        end = found.start()
    inner: dict[str, list[str]] = {}  # for each name, "" where it opens and "/" where it closes
    for closes, name in _NAME.findall(text, start, end):
        inner.setdefault(name, []).append(closes)
    for tag in reversed(leading):
        if (name := _NAME.match(tag[0])) and inner.get(name[2], [""])[0] == "/":
            start = tag.start()
    for tag in reversed(trailing):
        if (name := _NAME.match(tag[0])) and inner.get(name[2], ["/"])[-1] == "":
            end = tag.end()
    if _SOUND.fullmatch(text, start, end):
        start, end = start + 1, end - 1
    return Turn(text[:start], text[start:end], text[end:], times)
