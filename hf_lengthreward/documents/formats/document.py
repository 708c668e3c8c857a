"""`Format`: what each kind of document must do. It lists its `Unit`s, and writes the file with their translations."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, TypeVar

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
Same = TypeVar("Same", bound="Format")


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
    source: str | None = None  # the `whole` of the unit that it translates, if the format holds that
    is_final: bool = True  # it is not marked as in need of review
    is_stale: bool = False  # it is marked as the translation of an older source


@dataclass(frozen=True, slots=True)
class Unit:
    """One text of a document."""

    place: str  # as the user knows it: "cue 12", "key menu.open". The forms of one plural share it.
    source: str
    key: str = ""  # it stays the same when the file changes, and no other unit has it
    context: str = ""  # it tells equal sources apart in a memory
    syntax: Syntax = PLAIN
    limit: int | None = None  # characters
    numbers: Numbers = ()  # if it is a plural form: examples of the counts that it is used for
    offset: int = 0  # in the file's text, for messages
    raw: str = ""  # how a format that has no place for translations spells the source
    translation: Stored | None = None  # in a format that has a place for one
    is_derived: bool = False  # it is a further plural form, of another unit's source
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
    has_keys: ClassVar[bool] = False  # so an earlier output can be updated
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

    # The rest is for updates and backups.

    def as_output(self: Same, file: FileText) -> Same:
        """Read a file that was written from this one, or from an earlier version of it."""
        return type(self)(file, self.options)

    def follow(self: Same, earlier: Same) -> None:  # noqa: B027
        """Called in an update, before `units`, for a format that takes more from the output than its translations."""

    def is_like(self: Same, earlier: Same) -> bool:
        """False if an update has to write the output again even though no unit has changed."""
        return True

    def translations(self) -> dict[str, Stored]:
        """The translations in an output, by their units' keys."""
        if self.holds_sources:
            return {unit.key: unit.translation for unit in self.units if unit.translation}
        own = ((place, unit) for place, unit in enumerate(self.units) if unit.source and not unit.is_derived)
        return {unit.key if self.has_keys else str(place): Stored(unit.source, unit.raw) for place, unit in own}

    def work(self) -> Iterator[Hashable]:
        """All in an output that a person may have written. If a new output lacks any of it, the old one is kept."""
        for key, stored in self.translations().items():
            yield key, stored.text


def key_unit(path: Path, source: str, syntax: Syntax, offset: int, raw: str) -> Unit:
    """The unit of a nested value. Its key is as in menu.items[2]; a name that has dots or brackets is quoted."""
    key = "".join(f"[{each}]" if isinstance(each, int) else f".{_quoted(each)}" for each in path).removeprefix(".")
    shown = "".join(f"[{each}]" if isinstance(each, int) else f".{each[:80]}" for each in path)  # may be a sentence
    place = "key " + " ".join(shown.removeprefix(".")[-200:].split())
    return Unit(place, source, key, syntax=syntax, offset=offset, raw=raw)


def with_unique_keys(units: Iterable[Unit]) -> Iterator[Unit]:
    """Number the repeats of a key, which most formats allow."""
    seen = Counter[str]()
    for unit in units:
        seen[unit.key] += 1
        yield unit if seen[unit.key] == 1 else replace(unit, key=f"{unit.key}#{seen[unit.key]}")


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False) if not name or {*'.["#'} & {*name} else name


def library(name: str) -> Any:
    """Import a library of the `documents` extra, at the moment that a file needs it."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"this format needs {name}, of the extra hf-lengthreward[documents]: pip install {name}"
        ) from None
