"""What a format must do: list its texts, and give the file back with their translations in their places."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ...declarations import TEXT, Real, Whole, check_options, option
from ...errors import DecodingError, InputError, whole_number
from ..lines import display_name, is_stream, read_text, text_encoding

MAX_DOCUMENT_CHARS = 20_000_000
MAX_DOCUMENT_LINES = 1_000_000
MAX_SEGMENTS = 200_000
MAX_SEGMENT_CHARS = 100_000

Flagged = dict[str, set[str]]  # every cue, entry, key or row that was translated, in order, with its flags
Edit = tuple[int, int, str]  # a span of the file, and what takes its place

_NEWLINE = re.compile(r"\r{0,2}\n|\r")
_MARKUP = re.compile(r"\{[^{}]*\}|<[^<>]*>")
_CODE = re.compile(
    r"[a-z][a-z\d]*(?:[_.][a-z\d]+)+|[a-z]+(?:[A-Z][a-z\d]*)+"  # arrow_back, menu.open, topLeft
    r"|(?=.*(\w)\1)([yYMdDEHhmsaA])\2*(?:[-/.:, ]+([yYMdDEHhmsaA])\3*)+"  # YYYY-MM-DD
)


@dataclass(frozen=True, kw_only=True)
class DocumentOptions:
    """The plain fields apply to every format. A format names the others that it takes."""

    encoding: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    source_column: str | None = None

    max_line_chars: int = option(42, Whole(), "subtitles: the most characters in a line", "N")
    max_lines: int = option(2, Whole(1, 100), "subtitles: the most lines in a cue", "N")
    max_cps: float | None = option(None, Real(above=0), "subtitles: the most characters to read in a second", "R")
    max_chars_column: str | None = option(None, TEXT, "csv and tsv: the column that has each row's limit", "NAME")

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, slots=True)
class Segment:
    """One text for the model."""

    place: str  # as the user knows it: "cue 12", "key menu.open"
    text: str
    limit: int | None = None  # characters
    frame: int = 0  # those that the file adds to the translation, which a limit counts too


@dataclass(frozen=True, slots=True)
class Answer:
    """A segment's translation. The text is empty if there is none."""

    text: str
    flags: Sequence[str] = ()


class Document(ABC):
    """A file that was read and found sound. A subclass's `__init__` reads it, and calls `ask` for each text."""

    unit: str  # what the user counts: "cue", "row"
    takes: tuple[str, ...] = ()  # of the options that not every format has

    def __init__(self, path: str, options: DocumentOptions) -> None:
        self.path, self.options, self.name = path, options, display_name(path)
        self.segments: list[Segment] = []
        self.text, self._newline = "", "\n"

    @abstractmethod
    def filled(self, answers: Sequence[Answer]) -> tuple[str, Flagged]:
        """The whole output, given an answer for each of `segments`."""

    def limits(self, max_chars: int | None) -> list[int | None] | None:
        """The tighter of each segment's own limit and `max_chars`. None if nothing is limited."""
        most = None if max_chars is None else whole_number("max_chars", max_chars, 1)
        limits = [min(filter(None, (segment.limit, most)), default=None) for segment in self.segments]
        if not any(limits):
            return None
        return [limit and max(limit - each.frame, 1) for limit, each in zip(limits, self.segments, strict=True)]

    def translated(self, answers: Sequence[Any]) -> tuple[str, Flagged]:
        """`filled`, unless the model failed throughout. A `Translation` serves as an answer."""
        if any("failed" in answer.flags for answer in answers) and not any(answer.text for answer in answers):
            raise DecodingError(f"no text of {self.name} could be decoded")
        return self.filled(answers)

    def ask(self, place: str, text: str, limit: int | None = None, frame: int = 0) -> int:
        """Add a segment, and return its place among the answers. The white space around `text` joins `frame`."""
        self.check_count(len(self.segments) + 1)
        self.check_size(place, text)
        self.segments.append(Segment(place, text.strip(), limit, frame + len(text) - len(text.strip())))
        return len(self.segments) - 1

    def check_count(self, count: int) -> None:
        if count > MAX_SEGMENTS:
            raise InputError(f"{self.name} is over the limit of {MAX_SEGMENTS:,} texts in a document: split it")

    def check_size(self, place: str, text: str) -> None:
        if len(text) > MAX_SEGMENT_CHARS:
            raise InputError(f"{self.name}: {place} is over the limit of {MAX_SEGMENT_CHARS:,} characters in a text")

    def read(self, encoding: str | None = None) -> None:
        """Set `text`, in which every line ends with LF."""
        text = read_text(self.path, encoding=encoding or self.options.encoding, max_chars=MAX_DOCUMENT_CHARS)
        if not text.strip():
            raise InputError(f"{self.name} is empty")
        if max(text.count("\n"), text.count("\r")) > MAX_DOCUMENT_LINES:
            raise InputError(f"{self.name} is over the limit of {MAX_DOCUMENT_LINES:,} lines: split it")
        self._newline = first[0][-2:] if (first := _NEWLINE.search(text)) else "\n"
        self.text = _NEWLINE.sub("\n", text)

    def edited(self, edits: Iterable[Edit]) -> str:
        """The file as it was, but for `edits`, which do not overlap."""
        parts, done = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            parts += [self.text[done:start], text]
            done = end
        return "".join([*parts, self.text[done:]]).replace("\n", self._newline)

    def byte_order_mark(self) -> str:
        """Output is UTF-8. Players and spreadsheets that wrote something else need the mark to see that."""
        plain = is_stream(self.path) or text_encoding(self.path, self.options.encoding) == "utf-8"
        return "" if plain else "\ufeff"

    def flagged(self, answers: Sequence[Answer]) -> Flagged:
        flagged: Flagged = {}
        for segment, answer in zip(self.segments, answers, strict=True):
            flagged.setdefault(segment.place, set()).update(answer.flags)
        return flagged

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def damaged(self, offset: int, reason: str) -> InputError:
        return InputError(f"{self.name}, line {self.line_at(offset)}: {reason}")


def has_words(text: str) -> bool:
    return any(map(str.isalpha, _MARKUP.sub("", text)))


def is_code(text: str) -> bool:
    """Whether a whole message is a name or a date's pattern, which a program reads."""
    return len(text) <= 100 and bool(_CODE.fullmatch(text))


def with_edges(source: str, translation: str) -> str:
    """`translation` between the white space that `source` starts and ends with."""
    return source[: len(source) - len(source.lstrip())] + translation.strip() + source[len(source.rstrip()) :]
