"""Rows from CSV and TSV files, as spreadsheets and corpus tools save them."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from hf_lengthreward.errors import InputError

from .columns import Columns
from .lines import MAX_LINE_CHARS, MAX_TEXT_CHARS, PathName, display_name, is_stream, iter_lines
from .records import Row

logger = logging.getLogger(__name__)


TopLines = Callable[[], Iterable[str]]  # each call starts at the top

_HEADER_WITHIN = 20  # rows
_PADDED_QUOTE = re.compile(r'(?<!")" +$')
_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's first line


@dataclass
class Sheet:
    """A CSV or TSV file whose separator and header are known."""

    name: str
    lines: TopLines
    separator: str
    above: list[list[str]]  # the rows over the header
    header: list[str]  # empty if the columns go by number
    width: int
    places: list[int]  # of the source, then of the references
    quoted: bool = True

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Every row below the header, with the number of its first line."""
        top = len(self.above) + bool(self.header)
        for number, cells in islice(_parse(self.lines(), self.separator, self.quoted, self.name), top, None):
            if len(cells) > self.width and filled_width(cells) > max(
                self.width, len(self.header)
            ):  # a name may be empty
                raise InputError(
                    f"{self.name}, line {number}: {filled_width(cells)} cells in a table of {self.width} columns; "
                    f"a text that contains {self.separator!r} must be in double quotes"
                )
            yield number, cells

    def texts(self) -> Iterator[Row]:
        """The chosen cells of each row that has content. In a single column, an empty row is a blank line."""
        empty = skipped = 0
        for _, cells in self.rows():
            if self.width > 1 and not any(map(str.strip, cells)):
                empty += 1
                continue
            skipped = empty
            yield [cells[place].strip() if place < len(cells) else "" for place in self.places]
        if skipped:
            logger.info("%s: passed over %d empty row(s)", self.name, skipped)


def read_sheet(path: PathName, columns: Columns, *, encoding: str | None = None) -> Sheet:
    return find_sheet(table_lines(path, encoding), columns, display_name(path))


def table_lines(path: PathName, encoding: str | None) -> TopLines:
    def lines() -> Iterator[str]:
        return unfenced(iter_lines(path, encoding=encoding, max_chars=MAX_TEXT_CHARS))

    return list(lines()).copy if is_stream(path) else lines


def unfenced(lines: Iterable[str]) -> Iterator[str]:
    """Without the fences around a table that was pasted from Markdown."""
    fenced = False
    for number, line in enumerate(lines):
        fenced |= number == 0 and line.startswith("```")
        yield "" if fenced and line.startswith("```") else line


def find_sheet(lines: TopLines, columns: Columns, name: str) -> Sheet:
    """Try each separator. The right one gives a header with the wanted columns, and rows of one width."""
    head, is_tsv = list(islice(lines(), 200)), ".tsv" in name.lower()
    if not any(map(str.strip, head)):
        raise InputError(f"{name} is empty")
    hint = _HINT.fullmatch(head[0])
    separators = "\t,;|" if is_tsv or "\t" in "".join(head) else ",;|"  # the first wins a tie
    if ".csv" in name.lower() and not columns.numbers:
        separators = "," + separators
    tables = {separator: _first_rows(head, separator) for separator in (hint[1] if hint else separators)}
    # Where one separator gives even rows from the very top, what another makes of a cell is no header.
    tables = {s: rows for s, rows in tables.items() if _is_even(rows) and not columns.numbers} or tables
    headed = {s: top for s, rows in tables.items() if (top := _header_row(rows, columns)) is not None}
    if headed:
        separator = max(headed, key=lambda s: (_rows_like(tables[s], headed[s]), -headed[s], len(tables[s][headed[s]])))
    else:  # in a TSV file, commas are text unless every row has as many
        even = [s for s, rows in tables.items() if s == "\t" or len(set(map(filled_width, rows)) - {0}) == 1]
        separator = max(even if is_tsv and even else tables, key=lambda s: _usual_width(tables[s])[1])
    rows, width = tables[separator], _usual_width(tables[separator])[0]
    if places := columns.numbers:
        if max(places) >= width:
            raise InputError(f"{name} has no column {max(places) + 1}: it has {width}")
        # No text holds a tab, so a wider row has a further column. With other separators it may have a bare comma.
        width = max(map(filled_width, rows)) if separator == "\t" else width
        sheet = Sheet(name, lines, separator, rows[: bool(hint)], [], width, places)
    else:
        top = headed.get(separator, next((i for i, cells in enumerate(rows) if filled_width(cells) >= width), 0))
        try:
            places = columns.find(rows[top], name)
        except InputError as error:
            advice = "if it has no header row, give the columns by number, the source's and any reference's"
            raise InputError(f"{error} ({advice})") from None
        sheet = Sheet(
            name,
            lines,
            separator,
            rows[:top],
            rows[top],
            max(filled_width(rows[top]), min(len(rows[top]), width)),
            places,
        )
        if titles := [cells for cells in rows[bool(hint) : top] if filled_width(cells)]:
            message = "%s: row %d is taken for the header, and %d row(s) above it for a title, which starts with %r"
            logger.warning(message, name, top + 1, len(titles), separator.join(titles[0])[:60])
    sheet.quoted = separator in ",;" or (any('"' in line for line in lines()) and _has_quoted_cells(sheet))
    return sheet


def _header_row(rows: list[list[str]], columns: Columns) -> int | None:
    """The first row that has the wanted columns and is no title: a title is narrower than the table, or a label.

    A name that is only guessed could be data. Under a row as wide it takes an empty row, and then two such names,
    a source that was named, or a single column with only a title above it.
    """
    found, widest, named = [], 0, columns.source and columns.references != ()
    for index, cells in enumerate([] if columns.numbers else rows[:_HEADER_WITHIN]):
        under_title = widest == 1 == sum(map(filled_width, rows[:index]))
        set_apart = not filled_width(rows[index - 1]) and (
            columns.source or under_title or columns.known_names(cells) > 1
        )
        if named or widest < filled_width(cells) or set_apart:
            with suppress(InputError):
                columns.find(cells, "")
                found.append(index)
        widest = max(widest, 0 if _is_label(cells) else filled_width(cells))
    return min(found, key=lambda i: filled_width(rows[i]) < _usual_width(rows)[0] or _is_label(rows[i]), default=None)


def _is_label(cells: list[str]) -> bool:
    return bool(cells) and cells[0].strip().endswith(":")


def _first_rows(head: list[str], separator: str) -> list[list[str]]:
    """A lenient reading: from a row with stray quotation marks on, they are text."""
    rows: list[list[str]] = []
    with suppress(InputError):
        rows.extend(cells for _, cells in _parse(head, separator, True, ""))
    used = sum(1 + "".join(cells).count("\n") for cells in rows)
    return rows + [line.split(separator) for line in head[used:]]


def _is_even(rows: list[list[str]]) -> bool:
    return len(rows[0]) > 1 and all(len(cells) == len(rows[0]) for cells in rows[:_HEADER_WITHIN] if cells)


def _rows_like(rows: list[list[str]], top: int) -> int:
    """How many rows have as many cells as the header, if most do and it has several."""
    lengths = [len(cells) for cells in rows if filled_width(cells)]
    count = lengths.count(len(rows[top]))
    return count if len(rows[top]) > 1 and 2 * count > len(lengths) else 0


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The width, above one, that at least half of the rows have, and how many have it."""
    widths = Counter(filter(None, map(filled_width, rows)))
    usual = [(width, count) for width, count in widths.most_common() if width > 1 and 2 * count >= widths.total()]
    return usual[0] if usual else (1, 0)


def filled_width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _parse(lines: Iterable[str], separator: str, quoted: bool, name: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line number, and its cells."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    # csv would refuse spaces after a row's closing quote, and end a row at a stray CR.
    ended = (_PADDED_QUOTE.sub('"', line).replace("\r", " ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: cannot read this row ({error}); a text that starts with a double quote "
            "must be in double quotes as a whole, with its own doubled"
        ) from None


def _has_quoted_cells(sheet: Sheet) -> bool:
    """In a corpus's TSV a quotation mark is text. A spreadsheet wraps in quotes the cells that need it, or all."""
    name, lines, separator = sheet.name, sheet.lines, sheet.separator
    whole_rows = all_wrapped = True
    kinds = set()  # of cells: (whether it is wrapped, whether it has a comma)
    for line in filter(str.strip, lines()):
        cells = [cell.strip() for cell in line.split(separator)]
        all_wrapped &= all(cell[0] == '"' or not re.search(r"[^\d.]", cell) for cell in cells if cell)
        kinds |= {(cell[0] == '"', "," in cell) for cell in cells if cell}
        if len(cells) > 1 or '"' in line:
            whole_rows &= filled_width(cells) <= sheet.width <= len(cells)
    needed = all_wrapped or kinds - {(False, False)} == {(True, True)}  # Excel wraps just the cells with a comma
    spanning = []
    try:
        for number, cells in _parse(lines(), separator, True, name):
            needed |= cells == [""]  # as an empty row of one column is written
            if any("\n" in cell or separator in cell for cell in cells):
                spans = "\n" in "".join(cells)
                if whole_rows and (spans or len(cells) < sheet.width) and (sheet.width > 1 or separator == "\t"):
                    message = "%s, line %d: every line is a whole row, so these quotation marks are read as text"
                    logger.warning(message, name, number)
                    return False
                needed = True
                spanning += [number] * spans
    except InputError:
        return False
    if spanning:
        logger.warning("%s, line %d: a quoted cell goes on over several lines, which are one row", name, spanning[0])
    doubled = re.compile(f'(?:^|{re.escape(separator)})"[^"]*""')
    return needed or any(map(doubled.search, lines()))


# Rows for a spreadsheet, in which every cell stays text.

_FORMULA = re.compile(r"\s*[=+@＝＋＠－-]")
_HARMLESS = re.compile(r"[+-]?[\d.,]*(?:(?<=\d)[eE][+-]?\d+)?%?")  # a number, or a sign alone
_FORMULA_IF_SPLIT = re.compile(r"[,;\t] *[=+@-]")  # by a program that guesses another separator


def written_rows(rows: Iterable[Sequence[str]], separator: str) -> str:
    text = io.StringIO()
    plain, quoted = (csv.writer(text, delimiter=separator, quoting=q) for q in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
    for cells in rows:
        if list(cells) == [f"sep={separator}"]:  # Excel's hint, which must not be quoted
            text.write(f"{cells[0]}\r\n")
        else:
            (quoted if any(map(_FORMULA_IF_SPLIT.search, cells)) else plain).writerow(map(as_text, cells))
    return text.getvalue()


def as_text(cell: str) -> str:
    """A spreadsheet takes what follows an apostrophe for text."""
    return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell.strip()) else cell


def as_typed(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
