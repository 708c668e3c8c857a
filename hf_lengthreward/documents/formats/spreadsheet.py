"""CSV and TSV: the input's rows and columns, and two more for the translation and its flags."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import count

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.markup.rewrite import Answer
from hf_lengthreward.text.readers.columns import Columns, filled_width
from hf_lengthreward.text.readers.delimited import as_text, as_typed, find_sheet, unfenced, written_rows
from hf_lengthreward.text.readers.lines import suffix_of
from hf_lengthreward.text.readers.tables import RECORD_SUFFIXES

from .document import DocumentOptions, Format, Result, Stored, Unit
from .file_text import FileText

_LIMIT = re.compile(r"([1-9]\d{0,8})(?:[.,]0+)?")  # pandas writes 20.0
_KEY_NAMES = ("id", "key")


class CommaSheet(Format):
    noun, suffixes = "row", ("csv",)
    has_keys = holds_sources = True
    takes = ("max_chars_column", "confidence_column")
    separators = ",;"  # the input's if it is one of these, or else the first

    def __init__(self, file: FileText, options: DocumentOptions, written_from: "CommaSheet | None" = None) -> None:
        super().__init__(file, options)
        if suffix_of(file.name) in RECORD_SUFFIXES:
            raise InputError(
                f"csv and tsv add columns to a CSV or TSV file, which {file.name} is not: use --format jsonl"
            )
        lines = list(unfenced(file.text.removesuffix("\n").split("\n")))
        columns = Columns(options.source_column, None, options.languages.source.code)
        self._sheet = sheet = find_sheet(lines.copy, columns, file.name)
        if written_from and not sheet.header:
            sheet.width = written_from._width + 3
        self._rows = []
        for row in sheet.rows():
            self._rows.append(row)
            self.check_count(len(self._rows))
        self._width: int = max([sheet.width, *(filled_width(cells) for _, cells in self._rows)])
        self._rows = [(line, self._padded(cells)) for line, cells in self._rows]
        self._names = [name.strip().lower() for name in self._padded(sheet.header)]
        self._written_from = written_from

    def find_units(self) -> Iterator[Unit]:
        sheet, limits, seen = self._sheet, self._limit_column(), Counter[str]()
        keys = next((place for place, name in enumerate(self._names) if name in _KEY_NAMES), sheet.places[0])
        translations, flags = self._added_columns()
        for row, (line, cells) in enumerate(self._rows, len(sheet.above) + bool(sheet.header) + 1):
            limit = None if limits is None else self._limit(cells[limits], line)
            if (source := cells[sheet.places[0]]).strip():
                seen[key := as_text(cells[keys])] += 1
                stored = None
                if translations is not None and (text := cells[translations]).strip():
                    stored = Stored(text, "" if flags is None else cells[flags], as_typed(source))
                yield Unit(f"row {row}", source, f"{key}\1{seen[key]}", limit=limit, translation=stored)
        if not seen:
            raise InputError(f"{self.file.name} is empty")

    def write(self, results: Sequence[Result]) -> str:
        sheet, remaining = self._sheet, iter(results)
        separator = sheet.separator if sheet.separator in self.separators else self.separators[0]
        rows = [[f"sep={separator}"] if "".join(cells[:1]).startswith("sep=") else cells for cells in sheet.above]
        added = ["translation", "flags", *["confidence"] * self.options.confidence_column]
        if sheet.header:
            rows.append([*self._padded(sheet.header), *map(self._new_name, added)])
        for _, cells in self._rows:
            result = next(remaining) if cells[sheet.places[0]].strip() else Answer("")
            if isinstance(result, Stored):  # its `raw` is its cell of flags
                rows.append([*cells, *[result.text, result.raw, ""][: len(added)]])
            else:
                confidence = "" if result.confidence is None else f"{result.confidence:.3f}"
                rows.append([*cells, *[result.text, " ".join(result.flags), confidence][: len(added)]])
        return self.file.mark + written_rows(rows, separator)

    def as_output(self, file: FileText) -> "CommaSheet":
        name = self._sheet.header[self._sheet.places[0]] if self._sheet.header else str(self._sheet.places[0] + 1)
        return type(self)(file, DocumentOptions(source_column=name.strip() or self.options.source_column), self)

    def is_like(self, earlier: "CommaSheet") -> bool:
        own, others = (
            [list(map(as_text, cells[: self._width])) for _, cells in each._rows] for each in (self, earlier)
        )
        return own == others

    def work(self) -> Iterator[Hashable]:
        """Columns that the input lacks too, such as a reviewer's notes."""
        yield from super().work()
        own = self._written_from
        known = {*own._names, *map(own._new_name, ("translation", "flags", "confidence"))} if own else set()
        added = [place for place, name in enumerate(self._names) if name not in known]
        yield from (cells[place] for _, cells in self._rows for place in added if cells[place].strip())

    def _padded(self, cells: list[str]) -> list[str]:
        return (cells + [""] * self._width)[: self._width]

    def _added_columns(self) -> tuple[int | None, int | None]:
        """An output's translations and flags. A reviewer may have moved them, or deleted the flags."""
        if (own := self._written_from) is None:
            return None, None
        if not own._sheet.header:
            return own._width, own._width + 1
        translations, flags = map(own._new_name, ("translation", "flags"))
        if translations not in self._names:
            raise InputError(f"{self.file.name} has no column {translations!r}")
        return self._names.index(translations), self._names.index(flags) if flags in self._names else None

    def _limit_column(self) -> int | None:
        if (name := self.options.max_chars_column) is None:
            return None
        if name.isdecimal() and name not in self._sheet.header and 0 < int(name) <= self._width:
            return int(name) - 1
        return Columns(name, None).find(self._sheet.header, self.file.name)[0]

    def _limit(self, cell: str, line: int) -> int | None:
        if not cell.strip():
            return None
        if not (limit := _LIMIT.fullmatch(cell.strip())) or re.search(r"[.,]000$", limit[0]):
            raise InputError(
                f"{self.file.name}, line {line}: a limit must be a whole number above 0 in plain digits, or empty, "
                f"not {cell[:40]!r}"
            )
        return int(limit[1])

    def _new_name(self, name: str) -> str:
        """The name of an added column. It gets a number if the input has one of that name."""
        return next(new for n in count(1) if (new := f"{name}_{n}" if n > 1 else name) not in self._names)


class TabSheet(CommaSheet):
    suffixes, separators = ("tsv",), "\t"
