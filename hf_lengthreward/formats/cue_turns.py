"""What one speaker says in one cue, apart from the dashes and tags around it; and the sentences that turns make."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..language import Language
from .cue_lines import TAG, ends_sentence, joined, visible

MOST_UNMARKED = 10  # cues for each one that ends a sentence, in a file that has punctuation

_TAG = re.compile(TAG)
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
_SET_APART = re.compile(r"[][()♪♫]|\{\\an")


@dataclass(frozen=True)
class Turn:
    before: str
    text: str  # on one line
    after: str

    def around(self, text: str) -> str:
        """Dots that lead on to the next cue take the place of a comma."""
        return self.before + (text.rstrip(",、，") if _TAKES_UP.match(self.after) else text) + self.after


def turns_of(lines: Sequence[str]) -> list[Turn]:
    """A line that starts with a dash or a voice starts a turn."""
    groups: list[list[str]] = []
    for line in lines or [""]:
        if not groups or _NEW_SPEAKER.match(line):
            groups.append([])
        groups[-1].append(line.strip(" \t"))
    return [_framed(joined(_REOPENED.sub("\n", "\n".join(group)).split("\n"))) for group in groups]


def marks_sentences(last_turns: Sequence[Turn], language: Language) -> bool:
    """Speech recognisers write no punctuation. Nothing then tells which cues belong together."""
    return MOST_UNMARKED * sum(ends_sentence(visible(turn.text), language) for turn in last_turns) >= len(last_turns)


def goes_on(first: Turn, second: Turn, language: Language) -> bool:
    """Whether the last turn of a cue and the first of the next are one sentence."""
    end, start = visible(first.text), visible(second.text)
    if not end or not start or _SET_APART.search(first.after + second.before) or {*"♪♫"} & {*end, *start}:
        return False
    if _NEW_SPEAKER.match(second.before) and not ("<v" in second.before and second.before == first.before):
        return False
    if _TRAILS_OFF.search(end):
        return bool(_TAKES_UP.match(start)) or start[0].islower()
    if ends_sentence(end, language) or end[-1] in "-–—])" or start[0] in "[(":
        return False
    own = language.conventions  # a capital starts a sentence, unless the word would have it anyway
    has_it_anyway = own.capital_nouns or re.split("[ '’]", start)[0] in own.capital_words
    return not start[0].isupper() or has_it_anyway or bool(_LEADS_ON.search(end[-9:]))


def linked(first: Turn, second: Turn) -> tuple[Turn, Turn]:
    """The dots that only say that the sentence goes on are no part of it."""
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


def _framed(text: str) -> Turn:
    """A tag whose partner is inside the text stays there, to be put around the words that answer its own."""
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
    return Turn(text[:start], text[start:end], text[end:])
