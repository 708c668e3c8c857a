"""Rows from CSV and TSV files, as spreadsheets and corpus tools save them."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..errors import InputError
from .columns import Columns
from .lines import MAX_LINE_CHARS
from .records import Row

logger = logging.getLogger(__name__)

_SEPARATORS = "\t,;|"  # the first wins a tie
_HEADER_WITHIN = 20  # rows
_PADDED_QUOTE = re.compile(r'(?<!")" +$')
_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's first line


@dataclass(frozen=True)
class _Layout:
    separator: str
    header_row: int  # counted from 1; 0 in a table with no header
    width: int
    places: list[int]


def delimited_rows(lines: Callable[[], Iterable[str]], columns: Columns, name: str) -> Iterator[Row]:
    """Read the chosen columns. Title rows and empty rows are passed over. Each call of `lines` starts at the top."""
    head = list(islice(lines(), 200))
    if not any(line.strip() for line in head):
        return
    layout = _find_layout(head, columns, name)
    quoted = layout.separator in ",;" or _has_quoted_cells(lines, layout, name)
    empty = skipped = 0
    for number, cells in islice(_parse(lines(), layout.separator, quoted, name), layout.header_row, None):
        if _width(cells) > layout.width:
            raise InputError(
                f"{name}, line {number}: {_width(cells)} cells in a table of {layout.width} columns; "
                f"a text that contains {layout.separator!r} must be in double quotes"
            )
        if not any(cells) and layout.width > 1:  # in a single column, an empty row is a blank line
            empty += 1
            continue
        skipped = empty
        yield [cells[place] if place < len(cells) else "" for place in layout.places]
    if skipped:
        logger.info("%s: passed over %d empty row(s)", name, skipped)


def _find_layout(head: list[str], columns: Columns, name: str) -> _Layout:
    """Try each separator. The right one gives a header with the wanted columns, or else rows of one width."""
    hint = _HINT.fullmatch(head[0])
    tabs = ".tsv" in name.lower() or any("\t" in line for line in head)
    separators = hint[1] if hint else _SEPARATORS if tabs else _SEPARATORS[1:]
    tables = {separator: _first_rows(head, separator) for separator in separators}
    layouts = [layout for separator, rows in tables.items() if (layout := _headed(rows, separator, columns))]
    if layouts:
        return max(layouts, key=lambda layout: layout.width)
    if ".tsv" in name.lower() and not hint:  # there, commas are text unless every row has as many
        tables = {s: rows for s, rows in tables.items() if s == "\t" or len(set(map(_width, rows)) - {0}) == 1}
    separator = max(tables, key=lambda separator: _usual_width(tables[separator])[1])
    rows, width = tables[separator], _usual_width(tables[separator])[0]
    if places := columns.numbers:
        if max(places) >= width:
            raise InputError(f"{name} has no column {max(places) + 1}: it has {width}")
        # No text holds a tab, so a wider row has a further column. With other separators it may have a bare comma.
        return _Layout(separator, bool(hint), max(map(_width, rows)) if separator == "\t" else width, places)
    filled = [cells for cells in rows if any(cells)] or [[]]
    header = next((cells for cells in filled if sum(map(bool, cells)) == width), filled[0])
    try:
        return _Layout(separator, rows.index(header) + 1, _width(header), columns.find(header, name))
    except InputError as error:
        raise InputError(
            f"{error} (if it has no header row, give the columns by number, the source's and any reference's)"
        ) from None


def _headed(rows: list[list[str]], separator: str, columns: Columns) -> _Layout | None:
    """The first row that has the wanted columns and is no title: a title is narrower than the table, or a label.

    Names that are only guessed could be data, so they count only at the top or under a row that is less full.
    """
    if columns.numbers:
        return None
    found, above = [], 0
    for index, cells in enumerate(rows[:_HEADER_WITHIN]):
        if above < sum(map(bool, cells)) or (columns.source and columns.references != ()):
            with suppress(InputError):
                found.append(_Layout(separator, index + 1, _width(cells), columns.find(cells, "")))
        above = 0 if cells and cells[0].endswith(":") else sum(map(bool, cells))

    def is_title(layout: _Layout) -> bool:
        return layout.width < _usual_width(rows)[0] or rows[layout.header_row - 1][0].endswith(":")

    return min(found, key=is_title, default=None)


def _first_rows(head: list[str], separator: str) -> list[list[str]]:
    """A lenient reading, one row a line: enough to find the header and the width."""
    rows = []
    for line in head:
        try:
            rows.append(next(_parse([line], separator, True, ""))[1])
        except InputError:
            rows.append([cell.strip() for cell in line.split(separator)])
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The width, above one, that at least half of the rows have, and how many have it."""
    widths = Counter(_width(cells) for cells in rows if any(cells))
    usual = [(width, count) for width, count in widths.most_common() if width > 1 and 2 * count >= widths.total()]
    return usual[0] if usual else (1, 0)


def _width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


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
            yield number, [cell.strip() for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: cannot read this row ({error}); a text that starts with a double quote "
            "must be in double quotes as a whole, with its own doubled"
        ) from None


def _has_quoted_cells(lines: Callable[[], Iterable[str]], layout: _Layout, name: str) -> bool:
    """In a corpus's TSV a quotation mark is text. A spreadsheet wraps in quotes the cells that need it, or all."""
    separator, whole_rows, all_wrapped = layout.separator, True, True
    kinds = set()  # of cells: (whether it is wrapped, whether it has a comma)
    for line in filter(str.strip, lines()):
        cells = [cell.strip() for cell in line.split(separator)]
        all_wrapped &= all(cell[0] == '"' or not re.search(r"[^\d.]", cell) for cell in cells if cell)
        kinds |= {(cell[0] == '"', "," in cell) for cell in cells if cell}
        if len(cells) > 1 or '"' in line:
            whole_rows &= _width(cells) <= layout.width <= len(cells)
    needed = all_wrapped or kinds - {(False, False)} == {(True, True)}  # Excel wraps just the cells with a comma
    spanning = []
    try:
        for number, cells in _parse(lines(), separator, True, name):
            if any("\n" in cell or separator in cell for cell in cells):
                if whole_rows and (layout.width > 1 or separator == "\t"):
                    message = "%s, line %d: every line is a whole row, so these quotation marks are read as text"
                    logger.warning(message, name, number)
                    return False
                needed = True
                spanning += [number] * any("\n" in cell for cell in cells)
    except InputError:
        return False
    if spanning:
        logger.warning("%s, line %d: a quoted cell goes on over several lines, which are one row", name, spanning[0])
    doubled = re.compile(f'(?:^|{re.escape(separator)})"[^"]*""')
    return needed or any(map(doubled.search, lines()))
