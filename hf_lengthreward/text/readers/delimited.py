"""CSV and TSV files: their rows as spreadsheets and corpus tools save them, and rows that are safe to open."""

import csv
import io
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from hf_lengthreward.errors import InputError

from ..language.language import Languages
from .columns import HEADER_WITHIN, Columns, filled_width, pair_header, usual_width
from .lines import MAX_LINE_CHARS, MAX_TEXT_CHARS, PathName, display_name, is_stream, iter_lines
from .records import Row

logger = logging.getLogger(__name__)


TopLines = Callable[[], Iterable[str]]  # each call starts at the top

_PADDED_QUOTE = re.compile(r'(?<!")" +$')
_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's first line
_FORMULA = re.compile(r"\s*[=+@＝＋＠－-]")
_HARMLESS = re.compile(r"[+-]?[\d.,]*(?:(?<=\d)[eE][+-]?\d+)?%?")  # a number, or a sign alone
_FORMULA_IF_SPLIT = re.compile(r"[,;\t] *[=+@-]")  # by a program that guesses another separator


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
        most = max(self.width, len(self.header))  # the header's last names may be empty
        for number, cells in islice(_parse(self.lines(), self.separator, self.quoted, self.name), top, None):
            if len(cells) > self.width and filled_width(cells) > most:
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
    headed = {s: top for s, rows in tables.items() if (top := columns.header_row(rows)) is not None}
    if headed:
        separator = max(headed, key=lambda s: (_rows_like(tables[s], headed[s]), -headed[s], len(tables[s][headed[s]])))
    else:  # in a TSV file, commas are text unless every row has as many
        even = [s for s, rows in tables.items() if s == "\t" or len(set(map(filled_width, rows)) - {0}) == 1]
        separator = max(even if is_tsv and even else tables, key=lambda s: usual_width(tables[s])[1])
    rows, width = tables[separator], usual_width(tables[separator])[0]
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
        width = max(filled_width(rows[top]), min(len(rows[top]), width))
        sheet = Sheet(name, lines, separator, rows[:top], rows[top], width, places)
        if titles := [cells for cells in rows[bool(hint) : top] if filled_width(cells)]:
            message = "%s: row %d is taken for the header, and %d row(s) above it for a title, which starts with %r"
            logger.warning(message, name, top + 1, len(titles), separator.join(titles[0])[:60])
    sheet.quoted = separator in ",;" or (any('"' in line for line in lines()) and _has_quoted_cells(sheet))
    return sheet


def paired_rows(path: PathName, languages: Languages, encoding: str | None, most: int = 0) -> Iterator[Any]:
    """Each row's line number, its context or None, its source, and then one or more cells of translations.

    A header is optional. The languages choose among columns that are named for languages. Fuzzy rows are left out.
    """
    sheet = find_sheet(table_lines(path, encoding), Columns("1", None), display_name(path))
    if most and next(islice(filter(str.strip, sheet.lines()), most + HEADER_WITHIN, None), None):  # before indexing
        raise InputError(f"{sheet.name} has over {most:,} lines, which is the limit")
    if sheet.width == 1:  # most terms may stand alone, to be kept as they are
        head = "".join(islice(sheet.lines(), 1000))
        sheet.separator, sheet.width = next((each for each in "\t;," if each in head), ","), 2
    # A header may be wider than most rows, which have no note. So the widths are checked once it is known.
    rows = enumerate(replace(sheet, width=sys.maxsize).rows(), len(sheet.above))
    filled = ((index, number, cells) for index, (number, cells) in rows if "".join(cells).strip())
    top = list(islice(filled, HEADER_WITHIN))
    margin = min((next(place for place, cell in enumerate(cells) if cell.strip()) for *_, cells in top), default=0)
    places: Sequence[int] = range(margin, max(sheet.width, margin + 2))
    context = fuzzy = None
    if header := pair_header([cells[margin:] for *_, cells in top], languages, sheet.name):
        (index, number, row), places = top[header[0]], [margin + place for place in header[1]]
        sheet.above, sheet.header = [[]] * index, row
        source, *others = (repr(row[place].strip()) for place in places)
        message = "%s: line %d is the header; the sources are under %s, and their translations under %s"
        logger.info(message, sheet.name, number, source, " and ".join(others))
        named = {name.strip().lower(): place for place, name in enumerate(row)}
        context, fuzzy = named.get("context", named.get("msgctxt")), named.get("fuzzy")
    blanks = [""] * (max(*places, context or 0, fuzzy or 0) + 1)
    for number, cells in sheet.rows():
        cells += blanks[len(cells) :]
        if "".join(cells).strip() and (fuzzy is None or cells[fuzzy].strip().lower() in ("", "0", "false", "no")):
            yield number, None if context is None else cells[context].strip(), *[cells[place] for place in places]


def _first_rows(head: list[str], separator: str) -> list[list[str]]:
    """A lenient reading: from a row with stray quotation marks on, they are text."""
    rows: list[list[str]] = []
    with suppress(InputError):
        rows.extend(cells for _, cells in _parse(head, separator, True, ""))
    used = sum(1 + "".join(cells).count("\n") for cells in rows)
    return rows + [line.split(separator) for line in head[used:]]


def _is_even(rows: list[list[str]]) -> bool:
    return len(rows[0]) > 1 and all(len(cells) == len(rows[0]) for cells in rows[:HEADER_WITHIN] if cells)


def _rows_like(rows: list[list[str]], top: int) -> int:
    """How many rows have as many cells as the header, if most do and it has several."""
    lengths = [len(cells) for cells in rows if filled_width(cells)]
    count = lengths.count(len(rows[top]))
    return count if len(rows[top]) > 1 and 2 * count > len(lengths) else 0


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
    """Whether quotation marks wrap cells, as a spreadsheet writes them, or are text, as in a corpus's TSV file."""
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


def written_rows(rows: Iterable[Sequence[str]], separator: str) -> str:
    """The text of a file in which no spreadsheet program takes a cell for a formula."""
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
