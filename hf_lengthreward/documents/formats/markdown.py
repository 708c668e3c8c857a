"""Markdown: CommonMark, with GitHub's tables, footnotes, tasks, alerts and formulas, and what site generators add.

What is written is parsed again, and counts only if it has the markup that the source has.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import regex

from hf_lengthreward.text.markup.passage import LINK, TEMPLATES, Role, Token, pairs_in, text_tokens, without_templates

from .anchors import ENDS_HEADING, HEADING
from .document import library
from .file_text import Edit, character_offsets
from .html_tags import Tag, html_tokens
from .page import Page, Run

_MARKDOWN = "markdown"  # the name of its text's tokens
_STYLES = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}

_OPTIONS = ("TABLES", "FOOTNOTES", "STRIKETHROUGH", "TASKLISTS", "MATH", "GFM")
_ROLES = {
    "Code": Role.WORD,
    "InlineMath": Role.WORD,
    "DisplayMath": Role.BREAK,
    "HardBreak": Role.BREAK,
    "FootnoteReference": Role.ASIDE,
}

# What site generators add. The parser does not know it, so it is covered with other characters of the same length.
_LINE_START = r"(?<=(?:\A|\n)[ \t>]{0,40})"
_BOX = r"""!!!|\?\?\?|===[!+]? ["']"""  # in MkDocs: a note, a folded note, a tab
_ATTRIBUTES = r"\{:? ?(?:[.#][\w-]|[\w-]{1,40}=)[^{}`\n]*+\}"
_IN_FORMULA = r"(?:(?!\n\n|\]\(|\\+[\[\]()])[^`])"
_BLOCKS = (
    rf"(?:{_BOX}|--8<--|\*\[[^\[\]\n]++\]:).*+",  # with included files and abbreviations
    r":::.*+(?:\n[ \t]*+:[\w-]++:.*+)*+(?:\n[ \t]++(?:options|handler):(?:.*+\n[ \t]++(?=[\w#-]))*+.*+)?",
    r"\[\[autodoc\]\].*+(?:\n[ \t]++- .*+)*+",
    r"""(?:import\ [^\n`]*?\ from\ ["'][^\s`]++|\([\w.:-]++\)=)(?=[ \t]*+(?:\n|\Z))""",  # with the target of a link
    r"\[(?:TOC|!\w{1,40})\](?![(\[:])",
)
_WORDS = (
    r"\[\[[^\[\]`\n]*+\]\](?![(\[])",  # a link to a wiki
    r"(?<!\S)https?://[[!-~]--[<>()\[\]\\`*|]]+(?<![_~.,:;!?'\"])",
    r"\{[\w:-]{1,40}\}(?=`)",  # the role of the code that follows
    r"(?<![\w+])\+\+[\w-]++(?:\+[\w-]++)*+\+\+",  # keys
    # A formula. Between escaped brackets there may be prose too, which has words and no operator.
    rf"(?<!\\)\\\\?[(\[](?:(?={_IN_FORMULA}*?(?:[=+^{{]|\\[A-Za-z]))|(?!{_IN_FORMULA}*?\p{{L}}{{3}}))"
    rf"{_IN_FORMULA}++\\\\?[)\]]",
)
_COVERED = (
    r"(?P<BREAK>\{\{[<%] ?(?:highlight|mermaid|katex)\b(?:[^{]|\{(?!\{[<%]))*+\{\{[<%] ?/\w++ ?[>%]\}\})"
    rf"|{TEMPLATES}|(?P<BREAK>(?=[-*(i:!?=\[]){_LINE_START}(?:{'|'.join(_BLOCKS)})|{_ATTRIBUTES})"
    rf"|(?P<WORD>{'|'.join(_WORDS)})|(?P<ASIDE>(?<![\w:]):[a-z][a-z\d_+-]{{0,40}}+:(?!\w))"
)
# The content of a box or a definition is indented as that of a list's item is, so it is shown as one.
_ITEM = regex.compile(rf"(?=[!?=:]){_LINE_START}(?:(?={_BOX}).{{4}}(?=.)|:(?=[ \t]+\S))")
_TITLED_ALERT = re.compile(r">[ \t]*\[!\w+\].*")

_LABEL = re.compile(r"\[([^][]{1,999})\](:?)")
_NEXT_LINE = re.compile(r"\n[ \t>]*")
_STARTS_A_BLOCK = re.compile(r"\A( ?\d{1,9}(?=[.)](?: |\Z))| ?(?=[-+=#>:!?]))")
# Signs to escape. Those of the first group are markup only in some places or dialects; the others always are.
_SPECIAL = re.compile(r"([][*<{}~$|]|(?<![^\W_])_|_(?![^\W_]))|`|\\(?![^\W_])|&(?=#?\w+;)|(?<![^ ])#(?=#* ?\Z)")

Labels = dict[int, tuple[int, int]]  # the spans of the texts of links such as [guide], by their closers' starts
Event = tuple[str, str, Any, int, int]  # its kind, the element that it starts or ends, its details, and its span


def _events_of(text: str) -> Iterator[Event]:
    parser, offsets = library("pyromark"), character_offsets(text)
    options = parser.Options(sum(parser.Options[f"ENABLE_{name}"] for name in _OPTIONS))
    for event, span in parser.events_with_range(text, options=options):
        kind, details = _unpacked(event)
        element, details = _unpacked(details) if kind in ("Start", "End") else ("", details)
        yield kind, element, details, offsets[span["start"]], offsets[span["end"]]


def _unpacked(variant: Any) -> tuple[str, Any]:
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))


@dataclass
class _MarkdownTokens:
    """Turns the parser's events into tokens that have their places in the text."""

    text: str
    labels: Labels  # `read` fills these in
    tokens: list[Token] = field(default_factory=list)
    _inner_blocks: set[int] = field(default_factory=set)  # where a paragraph has a block's tag, such as <div>
    _open: list[tuple[int, Any]] = field(default_factory=list)  # for each element: its first token's place, its details

    def read(self, check_depth: Callable[[int, int], None]) -> None:
        for kind, element, details, start, end in _events_of(self.text):
            if kind == "Start":
                self._open.append((len(self.tokens), details))
                check_depth(len(self._open), start)
                self._start(element, start)
            elif kind == "End":
                self._end(element, *self._open.pop(), start, end)
            elif kind == "Text":
                self._text(details, start, end)
            elif kind == "SoftBreak":
                self._add(Token(Role.TEXT, start, end, "\n", _MARKDOWN))
            elif kind == "Html":
                self.tokens.append(Token(Role.ASIDE, start, end, name=kind))
            elif kind == "InlineHtml":  # a paragraph goes on, whatever the tag is
                tag = next(html_tokens(self.text[start:end], start))
                if isinstance(tag, Tag) and tag.is_block:
                    tag = replace(tag, is_block=False)
                    self._inner_blocks.add(start)
                self._add(replace(tag, end=end))
            else:
                self._add(Token(_ROLES[kind], start, end) if kind in _ROLES else _edge(start))
        self._break_at_inner_blocks()

    def _break_at_inner_blocks(self) -> None:
        """An element that says what its text is, as with translate="no", stays a pair, so that this holds."""
        ends = pairs_in(self.tokens) if self._inner_blocks else {}
        tags = {at: token for at, token in enumerate(self.tokens) if isinstance(token, Tag) and token.name}
        kept = {edge for at, tag in tags.items() if tag.content for edge in (at, ends.get(at))}
        for at, tag in tags.items():
            if tag.start in self._inner_blocks and not tag.is_block and at not in kept:
                self.tokens[at] = replace(tag, role=Role.BREAK)

    def _add(self, token: Token) -> None:
        """A line break takes in the indentation and the marks of quotation that follow it."""
        if self.tokens and self.text[(last := self.tokens[-1]).end - 1 : last.end] == "\n" and last.end < token.start:
            self.tokens[-1] = replace(last, end=token.start)
        self.tokens.append(token)

    def _text(self, text: str, start: int, end: int) -> None:
        """An escaped character or an entity has a token of its own."""
        if self.text[start - 1 : start] == "\\" and self.tokens[-1].end < start:
            self._add(Token(Role.TEXT, start - 1, start := start + 1, text[0], _MARKDOWN))
            text = text[1:]
        if text != self.text[start:end]:
            self._add(Token(Role.TEXT, start, end, text, _MARKDOWN))
        else:
            for token in text_tokens(text, start, str, _MARKDOWN):
                self._add(token)

    def _start(self, element: str, start: int) -> None:
        if element in _STYLES:
            size = 2 if element == "Strong" or self.text.startswith("~~", start) else 1
            self._add(Token(Role.OPENS, start, start + size, name=element))
        elif element in ("Link", "Image"):
            self._add(Token(Role.OPENS, start, start + 1 + (element == "Image"), name=LINK))
        else:
            self.tokens.append(_edge(start, HEADING * (element == "Heading")))

    def _end(self, element: str, first: int, details: Any, start: int, end: int) -> None:
        opener = self.tokens[first]
        if element in _STYLES:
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
        elif element == "Heading":
            self.tokens.append(_edge(start, ENDS_HEADING))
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


def _edge(at: int, name: str = "") -> Tag:
    return Tag(Role.ASIDE, at, at, name=name, is_block=True)


def _tokens_of(text: str, labels: Labels, check_depth: Callable[[int, int], None]) -> Iterator[Token]:
    covered = without_templates(text, _COVERED)
    reader = _MarkdownTokens(shown := _with_items(covered, text), labels)
    reader.read(check_depth)
    title_ends, last = {found.end() for found in _TITLED_ALERT.finditer(text)}, None
    for token in reader.tokens:
        span = slice(token.start, token.end)
        # An item's dash is text where no list can start, and must not be written.
        if token.role is Role.TEXT and (shown[span] != covered[span] or token.start in title_ends):
            token = Token(Role.BREAK, token.start, token.end)
        if last and last.end == token.start and last.start not in labels and _belongs_to(last, token, text[span]):
            last = replace(last, end=token.end)
        else:
            yield from [last] if last else ()
            last = token
    yield from [last] if last else ()


def _with_items(covered: str, text: str) -> str:
    parts, done = list[str](), 0
    for found in _ITEM.finditer(text):
        parts += covered[done : found.start()], "-".ljust(len(found[0]))
        done = found.end()
    return "".join(parts) + covered[done:]


def _belongs_to(last: Token, token: Token, raw: str) -> bool:
    """Code stays with its role, and attributes with their link, picture or code."""
    if token.role is Role.WORD:
        return last.role is Role.WORD and not (last.name or token.name)
    is_picture = isinstance(last, Tag) and bool(last.texts) and not last.name
    takes_attributes = is_picture or last.role is Role.WORD or (last.role, last.name) == (Role.CLOSES, LINK)
    return takes_attributes and token.role is Role.BREAK and bool(regex.fullmatch(_ATTRIBUTES, raw))


class Markdown(Page):
    suffixes = ("md", "markdown", "mdown")

    def find_tokens(self, text: str) -> Iterator[Token]:
        return _tokens_of(text, self._labels, self.check_depth)

    def spelled(self, run: Run, translation: str, edits: Sequence[Edit]) -> str | None:
        """A sign that the source has with no backslash may be another dialect's, so it gets one only if it must.

        Emphasis that Markdown cannot write, as between a quotation mark and a Chinese letter, is written as HTML.
        """
        if run.how != _MARKDOWN:
            return super().spelled(run, translation, edits)
        texts = (token for token in run.tokens if token.role is Role.TEXT)
        bare = "".join(each.text for each in texts if each.text == self.file.text[each.start : each.end])
        labels = [edit for token in run.tokens if (edit := self._label(token))]
        lost = [edit for edit in labels if f">{edit[2][2:-1]}</g" not in translation]
        as_html = [_as_html(token) for token in run.tokens if token.name in _STYLES]
        # Nothing in a heading or a cell can start a block.
        line = "# " if self.file.text[max(run.span[0] - 9, 0) : run.span[0]].rstrip(" ").endswith(("#", "|")) else "\n"
        for signs, own in ((bare, lost), ("", labels), ("", labels + as_html)):
            text = self.filled(run, translation, sorted([*edits, *own]), partial(_escaped, line, signs))
            source = self.filled(run, run.passage.source, sorted([*edits, *own]), partial(_escaped, line, ""))
            if self._markup(line + text) == self._markup(line + source):
                return text
        return None

    @cached_property
    def _labels(self) -> Labels:
        return {}

    @cached_property
    def _defined(self) -> set[str]:
        return {_normal(label) for label, colon in _LABEL.findall(self.file.text) if colon}

    def _label(self, closer: Token) -> Edit | None:
        """A link such as [guide] is found by its text. Once that is translated, it needs the old text as its label."""
        if closer.role is not Role.CLOSES or closer.start not in self._labels:
            return None
        return closer.start, closer.end, f"][{_NEXT_LINE.sub(' ', self.file.text[slice(*self._labels[closer.start])])}]"

    def _markup(self, text: str) -> Counter[str]:
        """All but the text, as it would be parsed in this file."""
        text = _NEXT_LINE.sub("\n", text)
        labels = {label for label, _ in _LABEL.findall(text) if _normal(label) in self._defined}
        events = _events_of(text + "".join(f"\n\n[{label}]: x" for label in labels))
        return Counter(
            repr((kind, element, details if kind != "Start" else None))
            for kind, element, details, start, _ in events
            if kind not in ("Text", "SoftBreak", "End") and start < len(text)
        )


def _normal(label: str) -> str:
    return " ".join(_NEXT_LINE.sub(" ", label).casefold().split())


def _as_html(mark: Token) -> Edit:
    return mark.start, mark.end, f"<{'/' * (mark.role is Role.CLOSES)}{_STYLES[mark.name]}>"


def _escaped(line: str, bare: str, text: str, before: str, after: str) -> str:
    text = _SPECIAL.sub(lambda sign: "\\" * (not sign[1] or sign[1] not in bare) + sign[0], text)
    if (before or line).rstrip(" \t>").endswith("\n"):
        text = _STARTS_A_BLOCK.sub(r"\1\\", text)
    elif before.endswith("]") and text[0] in "(:":  # it would be the target of a link, or its definition
        text = "\\" + text
    is_picture = text.endswith("!") and after.startswith("[") and text.lstrip() != "\\!"
    return text[:-1] + "\\!" if is_picture else text
