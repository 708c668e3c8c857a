"""CSV and TSV: the input's rows and columns, and two more for the translation and its flags."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any
from unicodedata import normalize

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.markup.rewrite import Answer
from hf_lengthreward.text.readers.columns import Columns, filled_width
from hf_lengthreward.text.readers.delimited import as_text, as_typed, find_sheet, unfenced, written_rows
from hf_lengthreward.text.readers.lines import suffix_of
from hf_lengthreward.text.readers.tables import RECORD_SUFFIXES

from .document import DocumentOptions, Result, Stored, Unit, step_of
from .file_text import Edit, FileText
from .keyed import Keyed, Node, Results

_LIMIT = re.compile(r"([1-9]\d{0,8})(?:[.,]0+)?")  # pandas writes 20.0
_KEY_NAMES = ("id", "key")
_ADDED = ("translation", "flags", "confidence")
_MOST_TRAITS = 4  # further columns that a row is recognised by


class CommaSheet(Keyed):
    """A node's `data` is its row's cells."""

    noun, suffixes = "row", ("csv",)
    holds_sources = True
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

    def read_tree(self) -> Node:
        sheet, starts, limits = self._sheet, [*self.file.line_starts, len(self.file.text) + 1], self._limit_column()
        last = self.file.text.removesuffix("\n").count("\n") + 2
        lines, translations = [*(line for line, _ in self._rows), last], self._added_columns[0]
        nodes = [Node("", 0, starts[lines[0] - 1] - 1, is_optional=True, traits=(None,))] * (lines[0] > 1)  # the header
        for at, (line, cells) in enumerate(self._rows):
            node = Node("", starts[line - 1], starts[lines[at + 1] - 1] - 1, cells, traits=(None,))
            limit = None if limits is None else self._limit(cells[limits], line)
            if (source := cells[sheet.places[0]]).strip():
                node.units = [Unit(f"row {len(sheet.above) + bool(sheet.header) + at + 1}", source, limit=limit)]
                node.text = "" if translations is None else as_typed(cells[translations])
                self._recognise(node)
            node.is_optional = not node.units
            nodes.append(node)
        if not self._written_from and not any(node.units for node in nodes):
            raise InputError(f"{self.file.name} is empty")
        return Node("", 0, len(self.file.text), children=nodes)

    def _recognise(self, node: Node) -> None:
        """Rows with one source are told apart by their other cells, so that it does not matter how they are sorted."""
        own = self._written_from or self
        cells = [_plain(node.data[place]) if place < self._width else "" for place in self._input_columns]
        source, key, others = (
            cells[own._sheet.places[0]],
            cells[own._key_column],
            [cells[i] for i in own._other_columns],
        )
        node.step, node.source = step_of(key), source
        node.context = "\0".join(f"{own._names[i]}={cells[i]}" for i in sorted(own._other_columns) if cells[i])
        node.traits = tuple(cells), *((key, source, each) for each in others[:_MOST_TRAITS]), (key, source), source, key

    @cached_property
    def _key_column(self) -> int:
        return next((place for place, name in enumerate(self._names) if name in _KEY_NAMES), self._sheet.places[0])

    @cached_property
    def _other_columns(self) -> list[int]:
        """The one that tells most rows apart is first."""
        places = [place for place in range(self._width) if place not in (self._key_column, self._sheet.places[0])]
        return sorted(places, key=lambda place: -len({cells[place] for _, cells in self._rows}))

    @cached_property
    def _input_columns(self) -> list[int]:
        """Where each column of the input is. Those that an output lacks come after its last."""
        own = self._written_from
        if own is None or not own._sheet.header:
            return list(range((own or self)._width))
        places, new = dict[str, list[int]](), count(self._width)
        for place, name in enumerate(self._names):
            places.setdefault(name, []).append(place)
        return [places[name].pop(0) if places.get(name) else next(new) for name in own._names]

    def write(self, results: Sequence[Result]) -> str:
        sheet, remaining = self._sheet, iter(results)
        separator = sheet.separator if sheet.separator in self.separators else self.separators[0]
        rows = [[f"sep={separator}"] if "".join(cells[:1]).startswith("sep=") else cells for cells in sheet.above]
        added = _ADDED[: 2 + self.options.confidence_column]
        if sheet.header:
            rows.append([*self._padded(sheet.header), *map(self._new_name, added)])
        for _, cells in self._rows:
            result = next(remaining) if cells[sheet.places[0]].strip() else Answer("")
            rows.append([*cells, *_added_cells(result)[: len(added)]])
        return self.file.mark + written_rows(rows, separator)

    def as_output(self, file: FileText) -> "CommaSheet":
        name = self._sheet.header[self._sheet.places[0]] if self._sheet.header else str(self._sheet.places[0] + 1)
        return type(self)(file, DocumentOptions(source_column=name.strip() or self.options.source_column), self)

    def stored(self, old: Node, new: Node) -> list[Stored | None]:
        return [Stored(old.text, "") if old.text and old.text.strip() else None]

    def updated(self, old: Node, source: Any, new: Node, results: Sequence[Result], follows: bool) -> list[Edit]:
        own = (source._key_column, source._sheet.places[0])
        cells = {
            to: new.data[at] for at, to in enumerate(self._input_columns) if follows or at in own or to >= self._width
        }
        if [*results] != self.stored(old, new):
            cells |= self._result_cells(results[0])
        had = dict(enumerate(old.data))
        if not (cells := {at: cell for at, cell in cells.items() if _plain(cell) != _plain(had.get(at, ""))}):
            return []
        return [(old.start, old.end, self._row(self.file.text[old.start : old.end], cells))]

    def entry(self, parent: Node, source: Any, new: Node, results: Results) -> str:
        cells = dict.fromkeys(range(len(self._sheet.header)), "") | dict(
            zip(self._input_columns, new.data, strict=True)
        )
        return self._row("", cells | self._result_cells(results[new][0]))

    def finishing(self, source: Any, edits: Sequence[Edit], in_utf8: bool) -> list[Edit]:
        """The names of the input's new columns."""
        names = {
            to: source._padded(source._sheet.header)[at]
            for at, to in enumerate(self._input_columns)
            if to >= self._width
        }
        if not names:
            return []
        start, end = self.file.line_starts[len(self._sheet.above)], self.tree.children[0].end  # type: ignore[index]
        return [(start, end, self._row(self.file.text[start:end], names))]

    def _result_cells(self, result: Result) -> dict[int, str]:
        return {at: cell for at, cell in zip(self._added_columns, _added_cells(result), strict=True) if at is not None}

    @cached_property
    def _takes_quotes(self) -> bool:
        return self._sheet.quoted or '"' not in self.file.text

    def _row(self, row: str, cells: Mapping[int, str]) -> str:
        """With these cells. The others stay as they are spelled."""
        separator, is_quoted = self._sheet.separator, self._takes_quotes
        quoted = r'(?: *"[^"]*(?:""[^"]*)*")?' * is_quoted
        spelled = re.findall(f"({quoted}[^{separator}]*){re.escape(separator)}", row + separator)
        spelled += [""] * (max(cells) + 1 - len(spelled))
        for at, cell in cells.items():
            spelled[at] = cell and (
                written_rows([[cell]], separator)[:-2] if is_quoted else as_text(" ".join(cell.split()))
            )
        return separator.join(spelled)

    def _padded(self, cells: list[str]) -> list[str]:
        return (cells + [""] * self._width)[: self._width]

    @cached_property
    def _added_columns(self) -> tuple[int | None, ...]:
        """An output's translations, flags and confidence. A reviewer may have moved them, or deleted the last two."""
        if (own := self._written_from) is None:
            return None, None, None
        if not own._sheet.header:
            return own._width, own._width + 1, own._width + 2 if own.options.confidence_column else None
        names = list(map(own._new_name, _ADDED))
        if names[0] not in self._names:
            raise InputError(f"{self.file.name} has no column {names[0]!r}")
        return tuple(self._names.index(name) if name in self._names else None for name in names)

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


def _plain(cell: str) -> str:
    """Without what a spreadsheet program may change unasked."""
    return normalize("NFC", " ".join(as_typed(cell).split()))


def _added_cells(result: Result) -> list[str]:
    if isinstance(result, Stored):
        return [result.text, "", ""]
    return [result.text, " ".join(result.flags), "" if result.confidence is None else f"{result.confidence:.3f}"]


class TabSheet(CommaSheet):
    suffixes, separators = ("tsv",), "\t"
