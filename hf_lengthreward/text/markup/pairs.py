"""Inline markup: which tags of HTML, Markdown, BBCode and LaTeX are pairs, and the text without them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeVar

import regex

from ..language.scripts import SPACED_LETTER
from .kinds import PLACEHOLDER, SYNTAX, TAG, Span, covered
from .patterns import LATEX_BLOCK

T = TypeVar("T")

_BLOCKS = "br|hr|p|div|li|ul|ol|dl|dt|dd|h[1-6]|table|thead|tbody|tr|td|th|blockquote|section|title|option|body|html"
# What stands on the two sides of one of these is not one sentence.
BLOCK_TAG = regex.compile(rf"(?i:</?(?:{_BLOCKS})[\s/>])|\\[nN]$|\\(?:item|begin|end)\b|{LATEX_BLOCK}")
_TAG_NAME = regex.compile(r"(?P<bracket>[<\[])(?P<closes>/?)(?P<name>[\w:.*-]+)")
# Catalogues also write a pair of tags as placeholders: %(link)s and %(end_link)s, or {boldStart} and {boldEnd}.
_NAME_OF = regex.compile(r"\)s$|[\W_]")
_SIDE = "(?:start|begin|open|(?P<closes>end|close))?"
_TAG_PLACEHOLDER = regex.compile(
    rf"{_SIDE}(?P<what>\w{{0,30}}?(?:link|anchor|tag|bold|strong|italic|span)\d?|a|b){_SIDE}"
)
_MARKDOWN = regex.compile(
    r"(?<!\\)(?:(?P<run>\*{1,3}|_{1,3}|~~)"
    r"|(?P<brace>\})|(?P<link>!?\[)|(?P<target>\](?:\((?:[^()\n]|\([^()\n]*+\))*+\)|\[[^\[\]\n]*+\])?))"
)
_BBCODE = regex.compile(r"\[(?P<name>\w{1,31})(?:[= ][^\[\]\n]{0,2000}+)?\]")


@dataclass(frozen=True)
class Mark:
    """One tag of a pair, taken out of a text."""

    at: int
    text: str
    opens: bool
    other: int  # where its partner stood, which may be outside the segment

    def shifted(self, by: int) -> "Mark":
        return Mark(self.at + by, self.text, self.opens, self.other + by)


def partners(tags: Iterable[tuple[T, str, bool, bool]]) -> Iterator[tuple[T, T]]:
    """The pairs that nest properly. Each tag comes with its name, whether it may open one, and whether close one."""
    stack, waiting = list[tuple[T, str]](), Counter[str]()
    for tag, name, may_open, may_close in tags:
        if may_close and waiting[name]:
            while True:
                opener, opened = stack.pop()
                waiting[opened] -= 1
                if opened == name:
                    break
            yield opener, tag
        elif may_open:
            stack.append((tag, name))
            waiting[name] += 1


def find_pairs(text: str, spans: Sequence[Span]) -> tuple[list[tuple[Span, Span]], list[Span]]:
    """The pairs of tags that nest properly, and those of `spans` that are no part of one."""
    pairs = list(partners(sorted(_tags(text, spans), key=lambda each: each[0].start)))
    pairs = [(a, b) for a, b in pairs if text[b.start : b.end] != "]"]  # plain brackets are no link
    # An empty pair, such as an icon, becomes one span. The tags around a block, such as a footnote, part two texts.
    single = [Span(a.start, b.end, TAG) for a, b in pairs if b.start - a.end < 9 and not text[a.end : b.start].strip()]
    starts = {span.start for span in single}
    blocks = [
        pair for pair in pairs if pair[0].start not in starts and BLOCK_TAG.match(text, pair[0].start, pair[0].end)
    ]
    single += [replace(tag, kind=SYNTAX) for pair in blocks for tag in pair]
    starts |= {opener.start for opener, _ in blocks}
    pairs = [pair for pair in pairs if pair[0].start not in starts]
    left = covered(text, [*single, *(tag for pair in pairs for tag in pair)], "\n")
    others = [span for span in spans if left[span.start : span.end] == text[span.start : span.end]]
    return pairs, sorted(others + single, key=lambda span: span.start)


def _tags(text: str, spans: Sequence[Span]) -> Iterator[tuple[Span, str, bool, bool]]:
    """Each with its name, whether it may open a pair, and whether it may close one."""
    closed = set()  # BBCode's names; [word] is a tag only in a text that has [/word]
    for span in spans:
        tag = text[span.start : span.end]
        if span.kind is TAG and tag[0] == "\\":
            yield span, "}", True, False
        elif span.kind is TAG and not tag.endswith("/>") and not BLOCK_TAG.match(tag):
            bracket, closes, name = _TAG_NAME.match(tag).groups()
            closed.add(bracket + name.lower())
            yield span, bracket + name.lower(), not closes, bool(closes)
        elif span.kind is PLACEHOLDER and (found := _TAG_PLACEHOLDER.fullmatch(_NAME_OF.sub("", tag).lower())):
            yield span, "{" + found["what"], not found["closes"], bool(found["closes"])
    shape = covered(text, spans, "\0")
    openers = {Span(each.start(), each.end(), TAG): f"[{each['name'].lower()}" for each in _BBCODE.finditer(shape)}
    openers = {span: name for span, name in openers.items() if name in closed}
    yield from ((span, name, True, False) for span, name in openers.items())
    for match in _MARKDOWN.finditer(shape := covered(shape, list(openers), "\0")):
        span = Span(match.start(), match.end(), TAG)
        before, after = shape[span.start - 1 : span.start] or " ", shape[span.end : span.end + 1] or " "
        if match["brace"]:
            yield span, "}", False, True
        elif not match["run"]:
            yield span, "[", bool(match["link"]), bool(match["target"])
        elif match[0][0] not in (before, after):
            may_open = not after.isspace() and not SPACED_LETTER.match(before)
            yield (
                span,
                match[0],
                may_open,
                not before.isspace() and (match[0] == "**" or not SPACED_LETTER.match(after)),
            )


def take_out(
    text: str, pairs: Sequence[tuple[Span, Span]], spans: Sequence[Span]
) -> tuple[str, list[Mark], list[Span]]:
    """The text without the pairs' tags, those tags, and where `spans` are then."""
    tags = [(pair[side], pair[1 - side], side == 0) for pair in pairs for side in (0, 1)]
    tags.sort(key=lambda each: each[0].start)
    starts, ends = [tag.start for tag, *_ in tags], [tag.end for tag, *_ in tags]
    removed = [0, *accumulate(end - start for start, end in zip(starts, ends, strict=True))]

    def moved(span: Span) -> Span:
        return span.shifted(-removed[bisect_right(ends, span.start)])

    plain = "".join(text[start:end] for start, end in zip([0, *ends], [*starts, len(text)], strict=True))
    marks = [
        Mark(moved(tag).start, _written(text, tag, other), opens, moved(other).start) for tag, other, opens in tags
    ]
    return plain, marks, list(map(moved, spans))


def _written(text: str, tag: Span, other: Span) -> str:
    """The link [guide][] is found by its text. Once that is translated, it needs the old text as its label."""
    return f"][{text[other.end : tag.start]}]" if text[tag.start : tag.end] == "][]" else text[tag.start : tag.end]


def put_in(text: str, tags: Sequence[tuple[int, str]]) -> str:
    """`text` with each tag at its place. They are in their order."""
    parts, done = list[str](), 0
    for at, tag in tags:
        parts += text[done:at], tag
        done = at
    return "".join(parts) + text[done:]
