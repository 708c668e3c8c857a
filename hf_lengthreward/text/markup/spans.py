"""`Span`, a part of a text that its translation must answer, and `Kind`, which says how."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from ..language.language import Language, Languages

UNKNOWN = "\ufffd"  # what an unknown token is in a text


class Flag(NamedTuple):
    name: str
    meaning: str
    advice: str = ""  # for the summary of a run


class Carried(Enum):
    """How a span gets through the model. That decides how it is repaired if it does not."""

    HIDDEN = auto()  # the model reads a stand-in such as X1, and the span comes back letter for letter
    SPELLED = auto()  # the model reads the character that the span stands for; if that is lost, it is hidden
    SHOWN = auto()  # the model reads the span; if that is lost, it is hidden
    TRANSLATED = auto()  # the model reads the span; if it takes another word, the right one is written in or forced
    NOT = auto()  # the fault is something that the output added, so only another hypothesis can mend it


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    flag: Flag  # raised when `check` finds a loss
    carried: Carried
    check: Callable[["Kind", "Comparison"], Iterable["Span"]]
    patterns: tuple[str, ...] = ()  # none if its spans come from elsewhere, as terms do
    accepts: Callable[[Any, Language], bool] | None = None  # of a match: for what a pattern cannot tell
    spelled: Callable[[str], str] = str  # the character that a `SPELLED` span stands for
    always: bool = False  # it is repaired without `faithful` too

    @property
    def is_literal(self) -> bool:
        return self.carried is Carried.HIDDEN

    @property
    def is_hidden_if_lost(self) -> bool:
        return self.carried in (Carried.SPELLED, Carried.SHOWN)

    @property
    def is_markup(self) -> bool:
        """Whether its characters are no prose, so that nothing may split them or change their case."""
        return self.carried in (Carried.HIDDEN, Carried.SPELLED)


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    kind: Kind
    allowed: tuple[str, ...] = ()  # a term's translations, or the characters that a vocabulary lacks

    def shifted(self, by: int) -> "Span":
        return replace(self, start=self.start + by, end=self.end + by)


@dataclass(frozen=True)
class Swap:
    """The model reads `reading` in place of a part of the text."""

    start: int
    end: int
    reading: str
    back: str | None = None  # for a stand-in: what takes its place in the output


class Comparison(NamedTuple):
    """What a check looks at."""

    source: str
    spans: Sequence[Span]  # the source's, of all kinds
    output: str
    languages: Languages = Languages()
    damaged: frozenset[str] = frozenset()  # words that the model wrote with an unknown token, without that token

    def of_kind(self, kind: Kind) -> list[tuple[Span, str]]:
        return [(span, self.source[span.start : span.end]) for span in self.spans if span.kind is kind]


def covered(text: str, spans: Sequence[Span | Swap], filler: str) -> str:
    """`text` at the same length, with `filler` all over the spans."""
    if not spans:
        return text
    characters = list(text)
    for span in spans:
        characters[span.start : span.end] = filler * (span.end - span.start)
    return "".join(characters)
