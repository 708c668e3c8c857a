"""Markdown. What is written is parsed again, and counts only if it has the markup that the source has."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from ..markup.passage import Role, Token
from .file_text import Edit
from .markdown_dialects import tokens_of
from .markdown_tokens import MARKDOWN, STYLES, Labels, events_of
from .page import Page
from .runs import Run

_LABEL = re.compile(r"\[([^][]{1,999})\](:?)")
_NEXT_LINE = re.compile(r"\n[ \t>]*")
_STARTS_A_BLOCK = re.compile(r"\A( ?\d{1,9}(?=[.)](?: |\Z))| ?(?=[-+=#>:!?]))")
# The first group may be markup to this parser or to another. The rest always is.
_SPECIAL = re.compile(r"([][*<{}~$|]|(?<![^\W_])_|_(?![^\W_]))|`|\\(?![^\W_])|&(?=#?\w+;)|(?<![^ ])#(?=#* ?\Z)")


class Markdown(Page):
    suffixes = ("md", "markdown", "mdown")

    def find_tokens(self, text: str) -> Iterator[Token]:
        return tokens_of(text, self._labels, self.check_depth)

    def spelled(self, run: Run, translation: str, edits: Sequence[Edit]) -> str | None:
        """A sign that the source has with no backslash may be another dialect's, so it gets one only if it must.

        Emphasis that Markdown cannot write, as between a quotation mark and a Chinese letter, is written as HTML.
        """
        if run.how != MARKDOWN:
            return super().spelled(run, translation, edits)
        texts = (token for token in run.tokens if token.role is Role.TEXT)
        bare = "".join(each.text for each in texts if each.text == self.file.text[each.start : each.end])
        labels = [edit for token in run.tokens if (edit := self._label(token))]
        lost = [edit for edit in labels if f">{edit[2][2:-1]}</g" not in translation]
        as_html = [_as_html(token) for token in run.tokens if token.name in STYLES]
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
        events = events_of(text + "".join(f"\n\n[{label}]: x" for label in labels))
        return Counter(
            repr((kind, element, details if kind != "Start" else None))
            for kind, element, details, start, _ in events
            if kind not in ("Text", "SoftBreak", "End") and start < len(text)
        )


def _normal(label: str) -> str:
    return " ".join(_NEXT_LINE.sub(" ", label).casefold().split())


def _as_html(mark: Token) -> Edit:
    return mark.start, mark.end, f"<{'/' * (mark.role is Role.CLOSES)}{STYLES[mark.name]}>"


def _escaped(line: str, bare: str, text: str, before: str, after: str) -> str:
    text = _SPECIAL.sub(lambda sign: "\\" * (not sign[1] or sign[1] not in bare) + sign[0], text)
    if (before or line).rstrip(" \t>").endswith("\n"):
        text = _STARTS_A_BLOCK.sub(r"\1\\", text)
    elif before.endswith("]") and text[0] in "(:":  # it would be the target of a link, or its definition
        text = "\\" + text
    is_picture = text.endswith("!") and after.startswith("[") and text.lstrip() != "\\!"
    return text[:-1] + "\\!" if is_picture else text
