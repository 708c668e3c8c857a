"""`Format`: what each kind of document must do. It lists its `Unit`s, and writes the file with their translations."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.core.declarations import SWITCH, TEXT, Real, Whole, check_options, option
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.language.plurals import Numbers
from hf_lengthreward.text.markup.rewrite import Answer
from hf_lengthreward.text.markup.syntaxes import PLAIN, Syntax
from hf_lengthreward.text.readers.xml import MAX_DEPTH

from .file_text import FileText

MAX_UNITS = 200_000
MAX_UNIT_CHARS = 100_000
UNREAD_ADVICE = "convert it to a format that can be, or add --format lines to translate every line as plain text"

Flagged = dict[str, set[str]]  # every cue, message, key or row that was translated, in order, with its flags
Path = tuple[str | int, ...]  # the keys and indices that lead to a value in a nested format, such as JSON

_KEY_SYNTAX = re.compile(r'[.["#]')


@dataclass(frozen=True, kw_only=True)
class DocumentOptions:
    """The plain fields apply to every format. A format names the others that it takes."""

    encoding: str | None = None
    languages: Languages = Languages()
    source_column: str | None = None

    max_line_chars: int = option(42, Whole(), "subtitles: the most characters in a line", "N")
    max_lines: int = option(2, Whole(1, 100), "subtitles: the most lines in a cue", "N")
    max_cps: float | None = option(None, Real(above=0), "subtitles: the most characters to read in a second", "R")
    join_cues: bool = option(True, SWITCH, "subtitles: translate a sentence that runs over several cues as one")
    max_chars_column: str | None = option(None, TEXT, "csv and tsv: the column that has each row's limit", "NAME")
    confidence_column: bool = option(False, SWITCH, "csv and tsv: add a column with each row's confidence")

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, slots=True)
class Stored:
    """A translation that a file already has."""

    text: str
    raw: str  # as the file spells it, so that it can be written again byte for byte
    is_final: bool = True  # it is not marked as in need of review
    is_stale: bool = False  # it is marked as the translation of an older source
    marks: tuple[Any, ...] = ()  # what else the format moves with it


@dataclass(frozen=True, slots=True)
class Unit:
    """One text of a document."""

    place: str  # as the user knows it: "cue 12", "key menu.open". The forms of one plural share it.
    source: str
    _: KW_ONLY
    context: str = ""  # it tells equal sources apart in a memory
    syntax: Syntax = PLAIN
    limit: int | None = None  # characters
    numbers: Numbers = ()  # if it is a plural form: examples of the counts that it is used for
    offset: int = 0  # in the file's text, for messages
    raw: str = ""  # how a format that has no place for translations spells the source
    translation: Stored | None = None  # in a format that has a place for one
    is_derived: bool = False  # it is a further plural form, of another unit's source
    is_value: bool = False  # a program reads it, so it is copied
    hidden: str = ""  # the markup that simple tags stand for in `source`
    can_hold: Callable[[str], bool] = bool  # whether the file has a way to write this translation

    @property
    def whole(self) -> str:
        """The source with its hidden markup. A translation is out of date once this changes."""
        return self.source + self.hidden


Result = Answer | Stored  # for a unit: a new translation, or one to keep. An answer with no text leaves it as it is.


class Format(ABC):
    """A file that was read and found sound. It knows no model, and no resuming."""

    noun: ClassVar[str]  # what the user counts: "cue", "row"
    suffixes: ClassVar[tuple[str, ...]]
    family: ClassVar[str] = ""  # for a message, before the names of the formats that take an option
    takes: ClassVar[tuple[str, ...]] = ()  # of the options that not every format has
    has_keys: ClassVar[bool] = False  # it is `Keyed`, so an earlier output can be updated
    holds_sources: ClassVar[bool] = False  # beside their translations
    updates_itself: ClassVar[bool] = False  # its input may be its output

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        self.file, self.options = file, options

    @staticmethod
    def declared_encoding(head: bytes) -> str | None:
        """The encoding that a file names in its first bytes, if the format has a way to."""
        return None

    @abstractmethod
    def find_units(self) -> Iterable[Unit]:
        """The texts to translate, in order. For a damaged file it raises the error of `file.damaged`."""

    @abstractmethod
    def write(self, results: Sequence[Result]) -> str:
        """The whole output, given a result for each of `units`."""

    @cached_property
    def units(self) -> list[Unit]:
        units = []
        for unit in self.find_units():
            check_in()
            units.append(unit)
            self.check_count(len(units))
            if len(unit.source) > MAX_UNIT_CHARS:
                limit = f"{MAX_UNIT_CHARS:,} characters in a text"
                raise InputError(f"{self.file.name}: {unit.place} is over the limit of {limit}")
        return units

    def flagged(self, results: Sequence[Result]) -> Flagged:
        flagged: Flagged = {}
        for unit, result in zip(self.units, results, strict=True):
            if isinstance(result, Answer) and unit.source.strip():
                flagged.setdefault(unit.place, set()).update(result.flags)
        return flagged

    def check_count(self, count: int) -> None:
        if count > MAX_UNITS:
            raise InputError(f"{self.file.name} is over the limit of {MAX_UNITS:,} texts in a document: split it")

    def check_depth(self, depth: int, offset: int) -> None:
        if depth > MAX_DEPTH:
            raise self.file.damaged(offset, f"over the limit of {MAX_DEPTH} levels of nesting")


def key_unit(path: Path, source: str, syntax: Syntax, offset: int, raw: str) -> Unit:
    """The unit of a nested value."""
    return Unit(place_of(path), source, syntax=syntax, offset=offset, raw=raw)


def place_of(path: Path) -> str:
    shown = "".join(f"[{each}]" if isinstance(each, int) else f".{each[:80]}" for each in path)  # may be a sentence
    return "key " + " ".join(shown.removeprefix(".")[-200:].split())


def step_of(name: str | int) -> str:
    """A part of a key such as menu.items[2]. A name that has dots or brackets is quoted."""
    if isinstance(name, int):
        return f"[{name}]"
    return "." + (json.dumps(name, ensure_ascii=False) if not name or _KEY_SYNTAX.search(name) else name)


def library(name: str) -> Any:
    """Import a library of the `documents` extra, at the moment that a file needs it."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"this format needs {name}, of the extra hf-lengthreward[documents]: pip install {name}"
        ) from None
