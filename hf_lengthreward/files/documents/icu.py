"""ICU MessageFormat: a message and each branch of its plurals and selects are texts of their own."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from .document import Answer, has_words, with_edges
from .stand_ins import STAND_IN, stand_ins

MAX_DEPTH = 20

_CHOICE = r"\{\s*[^\s{},]+\s*,\s*(?P<kind>plural|selectordinal|select)\s*,\s*(?:offset:\s*\d+)?"
_IS_ICU = re.compile(_CHOICE)
_TOKEN = re.compile(
    rf"(?P<choice>{_CHOICE})|(?P<syntax>'[{{}}#](?:[^']|'')*(?:'|\Z)|\{{[^{{}},]*,[^{{}}]*\}})"
    r"|(?P<number>#)|(?P<text>\{[^{}]*\}|''?|[^{}#']+)"
)
_BRANCH = re.compile(r"\s*[^\s{}]+\s*\{")
_CHOICE_END = re.compile(r"\s*\}")
_REFERENCE = re.compile(r"\$t\([^()]*\)|@(?:\.\w+)?:\w+(?:\.\w+)*")  # to another key, in i18next and Vue I18n
_SYNTAX = re.compile(r"\{[^{}]*\}|[{}#]")
_OPENS_QUOTE = re.compile(r"'(?=[{}#']|\Z)")
_ELISION = re.compile(r"(?<=\w)'(?=\{)")


@dataclass
class Message:
    """A text in which each piece of syntax is a stand-in. That of a choice holds its branches."""

    text: str = ""
    raw: str = ""  # with its apostrophes as they were written
    hidden: dict[str, list["str | Message"]] = field(default_factory=dict)
    icu: bool = False
    segment: int | None = None

    def ask(self, ask: Callable[..., int]) -> None:
        if has_words(self.text):
            self.segment = ask(self.text, frame=self._hidden_chars())
        for parts in self.hidden.values():
            for part in parts:
                if isinstance(part, Message):
                    part.ask(ask)

    def _hidden_chars(self) -> int:
        """How much longer than their stand-ins the pieces of syntax are. A choice's branches have their own limits."""
        return sum(len(str(parts[0])) - len(name) for name, parts in self.hidden.items() if len(parts) == 1)

    def written(self, answers: Sequence[Answer], flags: set[str]) -> str:
        """A translation that would break the syntax is left out, and noted in `flags`."""
        text = self.text
        if self.segment is not None and answers[self.segment].text:
            text = with_edges(self.text, answers[self.segment].text)
        if (self.icu or self.hidden) and sorted(_SYNTAX.findall(text)) != sorted(_SYNTAX.findall(self.text)):
            text = self.text
            flags.add("failed")
        if text == self.text:
            text = self.raw
        elif self.icu:
            text = text.replace("'", "''") if "''" in self.raw else _OPENS_QUOTE.sub("''", text)
        elif not _ELISION.search(self.text):  # ICU would take "l'{name}" for a quotation, and others know no escape
            text = _ELISION.sub("’", text)

        def shown(stand_in: re.Match[str]) -> str:
            parts = self.hidden.get(stand_in[0], [stand_in[0]])
            return "".join(part if isinstance(part, str) else part.written(answers, flags) for part in parts)

        return STAND_IN.sub(shown, text)


def parse_message(source: str) -> Message:
    """Only a message with a plural or a select is known to be ICU's. Raises ValueError if such a one is broken."""
    names = stand_ins(source)
    if _IS_ICU.search(source):
        message, end = _message(source, 0, names, False, 0)
        if end < len(source):
            raise ValueError(f"the {source[end]} at character {end + 1} has no partner")
        return message
    message = Message()

    def hide(reference: re.Match[str]) -> str:
        message.hidden[name := next(names)] = [reference[0]]
        return name

    message.raw = message.text = _REFERENCE.sub(hide, source)
    return message


def _message(source: str, at: int, names: Iterator[str], in_plural: bool, depth: int) -> tuple[Message, int]:
    """The message that starts at `at`, and where it ends."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is over the limit of {MAX_DEPTH} choices within each other")
    message, texts = Message(icu=True), []
    while token := _TOKEN.match(source, at):
        at, parts = token.end(), list[str | Message]([token[0]])
        if token[0].startswith("'#") and not in_plural:  # there, # is no syntax that could be quoted
            at = token.start() + 1
            texts.append("'")
        elif token["text"] or (token["number"] and not in_plural):
            texts.append(token[0])
        else:
            message.hidden[name := next(names)] = parts
            texts.append(name)
            if token["choice"]:
                at = _branches(source, at, parts, names, in_plural or token["kind"] != "select", depth + 1)
    message.raw = "".join(texts)
    message.text = message.raw.replace("''", "'")
    return message, at


def _branches(source: str, at: int, parts: list[str | Message], names: Iterator[str], plural: bool, depth: int) -> int:
    """Add a choice's branches and its end to `parts`, and return where it ends."""
    while head := _BRANCH.match(source, at):
        branch, at = _message(source, head.end(), names, plural, depth)
        if source[at : at + 1] != "}":
            raise ValueError(f"the branch {head[0][:-1].strip()!r} is not closed")
        parts += [head[0], branch, "}"]
        at += 1
    if not (end := _CHOICE_END.match(source, at)):
        raise ValueError(f"a branch or a }} must follow character {at}")
    parts.append(end[0])
    return end.end()
