"""Markdown as tokens with their places: CommonMark, with GitHub's tables, footnotes, tasks, alerts and formulas."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..markup.passage import LINK, Role, Token
from ..markup.templates import text_tokens
from .extra import library
from .file_text import character_offsets
from .html_tags import Tag, html_tokens

MARKDOWN = "markdown"  # the name of its text's tokens
STYLES = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}

_OPTIONS = ("TABLES", "FOOTNOTES", "STRIKETHROUGH", "TASKLISTS", "MATH", "GFM")
_ROLES = {
    "Code": Role.WORD,
    "InlineMath": Role.WORD,
    "DisplayMath": Role.BREAK,
    "HardBreak": Role.BREAK,
    "FootnoteReference": Role.ASIDE,
}

Labels = dict[int, tuple[int, int]]  # the spans of the texts of links such as [guide], by their closers' starts
Event = tuple[str, str, Any, int, int]  # its kind, the element that it starts or ends, its details, and its span


def events_of(text: str) -> Iterator[Event]:
    parser, offsets = library("pyromark"), character_offsets(text)
    options = parser.Options(sum(parser.Options[f"ENABLE_{name}"] for name in _OPTIONS))
    for event, span in parser.events_with_range(text, options=options):
        kind, details = _unpacked(event)
        element, details = _unpacked(details) if kind in ("Start", "End") else ("", details)
        yield kind, element, details, offsets[span["start"]], offsets[span["end"]]


def _unpacked(variant: Any) -> tuple[str, Any]:
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))


@dataclass
class MarkdownTokens:
    text: str
    labels: Labels  # it fills these in
    tokens: list[Token] = field(default_factory=list)
    _open: list[tuple[int, Any]] = field(default_factory=list)  # for each element: its first token's place, its details

    def read(self, check_depth: Callable[[int, int], None]) -> None:
        for kind, element, details, start, end in events_of(self.text):
            if kind == "Start":
                self._open.append((len(self.tokens), details))
                check_depth(len(self._open), start)
                self._start(element, start)
            elif kind == "End":
                self._end(element, *self._open.pop(), start, end)
            elif kind == "Text":
                self._text(details, start, end)
            elif kind == "SoftBreak":
                self._add(Token(Role.TEXT, start, end, "\n", MARKDOWN))
            elif kind == "Html":
                self.tokens.append(Token(Role.ASIDE, start, end, name=kind))
            elif kind == "InlineHtml":  # a paragraph goes on, whatever the tag is
                tag = next(html_tokens(self.text[start:end], start))
                is_block = isinstance(tag, Tag) and tag.is_block
                self._add(replace(tag, end=end, **{"role": Role.BREAK, "is_block": False} if is_block else {}))  # type: ignore[arg-type]
            else:
                self._add(Token(_ROLES[kind], start, end) if kind in _ROLES else _edge(start))

    def _add(self, token: Token) -> None:
        """A line break takes in the indentation and the marks of quotation that follow it."""
        if self.tokens and self.text[(last := self.tokens[-1]).end - 1 : last.end] == "\n" and last.end < token.start:
            self.tokens[-1] = replace(last, end=token.start)
        self.tokens.append(token)

    def _text(self, text: str, start: int, end: int) -> None:
        """An escaped character or an entity has a token of its own."""
        if self.text[start - 1 : start] == "\\" and self.tokens[-1].end < start:
            self._add(Token(Role.TEXT, start - 1, start := start + 1, text[0], MARKDOWN))
            text = text[1:]
        if text != self.text[start:end]:
            self._add(Token(Role.TEXT, start, end, text, MARKDOWN))
        else:
            for token in text_tokens(text, start, str, MARKDOWN):
                self._add(token)

    def _start(self, element: str, start: int) -> None:
        if element in STYLES:
            size = 2 if element == "Strong" or self.text.startswith("~~", start) else 1
            self._add(Token(Role.OPENS, start, start + size, name=element))
        elif element in ("Link", "Image"):
            self._add(Token(Role.OPENS, start, start + 1 + (element == "Image"), name=LINK))
        else:
            self.tokens.append(_edge(start))

    def _end(self, element: str, first: int, details: Any, start: int, end: int) -> None:
        opener = self.tokens[first]
        if element in STYLES:
            self._add(Token(Role.CLOSES, end - (opener.end - opener.start), end, name=element))
        elif element in ("Link", "Image") and details["link_type"] in ("Autolink", "Email"):
            self.tokens[first:] = [Token(Role.WORD, start, end, name=LINK)]
        elif element in ("Link", "Image"):
            closes = self.text.index("]", self.tokens[-1].end)
            end += 2 * (details["link_type"] == "Collapsed" and end == closes + 1)
            if details["link_type"] in ("Collapsed", "Shortcut"):
                self.labels[closes] = opener.end, closes
            self._add(Token(Role.CLOSES, closes, end, name=LINK))
            if element == "Image":
                self.tokens[first:] = [Tag(Role.ASIDE, start, end, texts=(self.tokens[first:],))]
        elif element == "HtmlBlock":
            self.tokens[first + 1 :] = self._html([each for each in self.tokens[first:] if each.name == "Html"])
        else:
            self.tokens[first if element == "CodeBlock" else len(self.tokens) :] = [_edge(start)]

    def _html(self, lines: list[Token]) -> Iterator[Token]:
        """What comes before a line in a quotation or a list counts as white space."""
        start, parts = lines[0].start, list[str]()
        for before, line in zip([start, *(line.end for line in lines)], lines, strict=False):
            parts += " " * (line.start - before), self.text[line.start : line.end]
        for token in html_tokens("".join(parts), start):
            yield token
            if token.end == start + len(parts[1].rstrip()) and token.start <= start + 3 and isinstance(token, Tag):
                yield _edge(token.end)  # if the first line is just a tag, it may be HTML only for that reason
        yield _edge(start)


def _edge(at: int) -> Tag:
    return Tag(Role.ASIDE, at, at, is_block=True)
