"""CSV and TSV: the input's rows and columns, and two more for the translation and its flags."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import count

from ...errors import InputError
from ..columns import Columns
from ..delimited import read_sheet
from ..lines import is_stream
from .document import MAX_DOCUMENT_CHARS, Answer, Document, DocumentOptions, Flagged, with_edges

_FORMULA = re.compile(r"\s*[=+@＝＋＠－-]")
_HARMLESS = re.compile(r"\s*[+-]?[\d.,]*(?:\d[eE][+-]?\d+)?%?\s*")  # a number, or a sign alone
_FORMULA_IF_SPLIT = re.compile(r"[,;\t] *[=+@-]")  # by a program that guesses another separator
_LIMIT = re.compile(r"([1-9]\d{0,8})(?:[.,]0+)?")  # pandas writes 20.0


class CommaSheet(Document):
    unit = "row"
    takes = ("max_chars_column",)
    separators = ",;"  # the input's if it is one of these, or else the first

    def __init__(self, path: str, options: DocumentOptions) -> None:
        super().__init__(path, options)
        if re.search(r"\.(parquet|(nd)?jsonl?)(\.\w+)?$", path, re.IGNORECASE):
            raise InputError(f"csv and tsv add columns to a CSV or TSV file, which {path} is not: use --format jsonl")
        if not is_stream(path):
            self.read()  # for its limits, since to find a table's dialect may take all of it
        columns = Columns(options.source_column, None, options.source_lang)
        self._sheet = sheet = read_sheet(path, columns, encoding=options.encoding)
        self._mark, limits = self.byte_order_mark(), self._limit_column()
        self._rows: list[tuple[list[str], int | None]] = []  # the cells, and their segment
        size = 0
        for row, (line, cells) in enumerate(sheet.rows(), len(sheet.above) + bool(sheet.header) + 1):
            cells = (cells + [""] * sheet.width)[: sheet.width]
            self.check_count(len(self._rows) + 1)
            if (size := size + sum(map(len, cells)) + len(cells)) > MAX_DOCUMENT_CHARS:
                raise InputError(f"{self.name} is over the limit of {MAX_DOCUMENT_CHARS:,} characters")
            source, limit = cells[sheet.places[0]], None if limits is None else self._limit(cells[limits], line)
            self._rows.append((cells, self.ask(f"row {row}", source, limit) if source.strip() else None))
        if not self.segments:
            raise InputError(f"{self.name} is empty")

    def filled(self, answers: Sequence[Answer]) -> tuple[str, Flagged]:
        sheet, text = self._sheet, io.StringIO()
        separator = sheet.separator if sheet.separator in self.separators else self.separators[0]
        rows = [[f"sep={separator}"] if "".join(cells[:1]).startswith("sep=") else cells for cells in sheet.above]
        if sheet.header:
            rows.append([*sheet.header[: sheet.width], self._new_name("translation"), self._new_name("flags")])
        for cells, segment in self._rows:
            answer = Answer("") if segment is None else answers[segment]
            translation = answer.text and with_edges(cells[sheet.places[0]], answer.text)
            rows.append([*cells, translation, " ".join(answer.flags)])
        plain, quoted = (csv.writer(text, delimiter=separator, quoting=q) for q in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
        for cells in rows:
            if cells == [f"sep={separator}"]:  # Excel's hint, which must not be quoted
                text.write(f"{cells[0]}\r\n")
            else:
                (quoted if any(map(_FORMULA_IF_SPLIT.search, cells)) else plain).writerow(map(_as_text, cells))
        return self._mark + text.getvalue(), self.flagged(answers)

    def _limit_column(self) -> int | None:
        if (name := self.options.max_chars_column) is None:
            return None
        if name.isdecimal() and name not in self._sheet.header and 0 < int(name) <= self._sheet.width:
            return int(name) - 1
        return Columns(name, None).find(self._sheet.header, self.name)[0]

    def _limit(self, cell: str, line: int) -> int | None:
        if not cell.strip():
            return None
        if not (limit := _LIMIT.fullmatch(cell.strip())) or re.search(r"[.,]000$", limit[0]):
            raise InputError(
                f"{self.name}, line {line}: a limit must be a whole number above 0 in plain digits, or empty, "
                f"not {cell[:40]!r}"
            )
        return int(limit[1])

    def _new_name(self, name: str) -> str:
        taken = {cell.strip().lower() for cell in self._sheet.header}
        return name if name not in taken else next(new for n in count(2) if (new := f"{name}_{n}") not in taken)


class TabSheet(CommaSheet):
    separators = "\t"


def _as_text(cell: str) -> str:
    """A spreadsheet takes what follows an apostrophe for text."""
    return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell
