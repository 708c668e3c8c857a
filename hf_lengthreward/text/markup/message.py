"""`Message`: a program's message, read into its text and the parts that the program needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from .patterns import stand_ins


class BrokenMessageError(ValueError):
    """A source that its program could not read either."""


@dataclass(frozen=True)
class Part:
    """A placeholder, or a piece of syntax."""

    raw: str  # as the file has it; of a choice, up to its first branch
    shown: str  # to the model: the same, or a stand-in
    choice: "Select | None" = None


@dataclass(frozen=True)
class Branch:
    head: str  # as in " one {"
    key: str  # "one"
    message: "Message"
    tail: str = "}"


@dataclass(eq=False)
class Select:
    """A plural or a select. Each branch is a text of its own."""

    name: str  # of its argument
    kind: str  # "plural", "selectordinal", "select", or Java's "choice"
    branches: list[Branch] = field(default_factory=list)
    tail: str = ""


@dataclass
class Message:
    pieces: list[str | Part] = field(default_factory=list)  # a text is as the file has it, with its escapes
    within: tuple[str, ...] = ()  # the kinds of the choices that it is a branch of

    @property
    def parts(self) -> list[Part]:
        return [piece for piece in self.pieces if isinstance(piece, Part)]

    @property
    def in_plural(self) -> bool:
        """There, ICU takes # for the number."""
        return "plural" in self.within or "selectordinal" in self.within

    def raw_pieces(self) -> Iterator[tuple[str, str]]:
        """All of the source in its order, as "text", as a "part" of a text, or as what stands "between" texts."""
        for piece in self.pieces:
            if isinstance(piece, str) or piece.choice is None:
                yield (piece, "text") if isinstance(piece, str) else (piece.raw, "part")
                continue
            yield piece.raw, "between"
            for branch in piece.choice.branches:
                yield branch.head, "between"
                yield from branch.message.raw_pieces()
                yield branch.tail, "between"
            yield piece.choice.tail, "between"


# A parser for ICU's and Java's MessageFormat. Those of the libraries drop the layout, which we must write back.

MAX_DEPTH = 20

_CHOICE = r"\{\s*(?P<name>[^\s{},]+)\s*,\s*(?P<kind>(?i:plural|selectordinal|select|choice))\s*,\s*(?:offset:\s*\d+)?"
_HAS_CHOICE = re.compile(_CHOICE)
_TOKEN = re.compile(
    rf"(?P<choice>{_CHOICE})|(?P<syntax>'[{{}}#](?:[^']|'')*(?:'|\Z)|\{{[^{{}},]*,[^{{}}]*\}})"
    r"|(?P<number>#)|(?P<argument>\{[^{}]*\})|(?P<text>''?|\||[^{}#'|]+)"
)
_BRANCH = re.compile(r"\s*([^\s{}]+)\s*\{")
_JAVA_BRANCH = re.compile(r"\|?\s*(-?[\d.∞]+)\s*[#<≤]")
_CHOICE_END = re.compile(r"\s*\}")


def has_choice(source: str) -> bool:
    return "{" in source and _HAS_CHOICE.search(source) is not None


def parse(source: str) -> Message:
    message, end = _message(source, 0, stand_ins(source), ())
    if end < len(source):
        raise BrokenMessageError(f"the {source[end]} at character {end + 1} has no partner")
    return message


def syntax_places(text: str) -> list[tuple[int, int, bool]]:
    """Where a text with a choice has syntax, and whether that parts two texts. Nothing for any other text."""
    try:
        pieces = parse(text).raw_pieces() if has_choice(text) else iter(())
    except BrokenMessageError:
        return []
    places, at = [], 0
    for role, run in groupby(pieces, key=lambda piece: piece[1]):
        sizes = [len(raw) for raw, _ in run]
        for size in [sum(sizes)] if role == "between" else sizes:
            places += [(at, at + size, role == "between")] * (role != "text")
            at += size
    return places


def _message(source: str, at: int, names: Iterator[str], within: tuple[str, ...]) -> tuple[Message, int]:
    """The message that starts at `at`, and where it ends."""
    if len(within) > MAX_DEPTH:
        raise BrokenMessageError(f"it is over the limit of {MAX_DEPTH} choices within each other")
    message, closed_early = Message(within=within), False
    while True:
        if source.startswith("'#", at) and not message.in_plural:  # there, # is no syntax that could be quoted
            message.pieces.append("'")
            at += 1
        if source.startswith("}", at) and not within and not closed_early:  # it closes nothing, so it is text
            message.pieces.append(Part("}", next(names)))
            at += 1
            continue
        token = _TOKEN.match(source, at)
        if not token or (token[0] == "|" and within[-1:] == ("choice",)):
            return message, at
        at = token.end()
        if token["text"] or (token["number"] and not message.in_plural):
            message.pieces.append(token[0])
        elif token["choice"]:
            message.pieces.append(Part(token[0], next(names), choice := Select(token["name"], token["kind"].lower())))
            at = _branches(source, at, choice, names, (*within, choice.kind))
            closed_early = choice.kind != "choice" and all(branch.key != "other" for branch in choice.branches)
        else:
            message.pieces.append(Part(token[0], token["argument"] or next(names)))


def _branches(source: str, at: int, choice: Select, names: Iterator[str], within: tuple[str, ...]) -> int:
    """Fill `choice`, and return where it ends."""
    heads, tail = (_JAVA_BRANCH, "") if choice.kind == "choice" else (_BRANCH, "}")
    while head := heads.match(source, at):
        branch, at = _message(source, head.end(), names, within)
        if not source.startswith(tail, at):
            raise BrokenMessageError(f"the branch {head[1]!r} is not closed")
        choice.branches.append(Branch(head[0], head[1], branch, tail))
        at += len(tail)
    if not (end := _CHOICE_END.match(source, at)):
        raise BrokenMessageError(f"a branch or a }} must follow character {at}")
    choice.tail = end[0]
    return end.end()
