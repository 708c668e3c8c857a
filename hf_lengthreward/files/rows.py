"""Rows for a spreadsheet, in which every cell stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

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
