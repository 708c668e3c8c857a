"""The review list: a spreadsheet of the new translations, with the one that most needs a look first."""

import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ..atomic import write_atomically
from ..errors import InputError
from ..files.lines import is_stream
from ..files.output import StreamOutput, packed
from ..files.rows import written_rows
from ..formats import SHEETS, Format, named_format
from ..formats.document import Result
from ..formats.suffixes import suffix_of
from ..markup.rewrite import Answer
from .worker import Chunk

logger = logging.getLogger(__name__)


class ReviewRow(NamedTuple):
    place: str
    source: str
    translation: str
    flags: Sequence[str]
    confidence: float


def review_document(path: str, document: Format, results: Sequence[Result]) -> None:
    """A cue that does not fit is flagged only once its lines are wrapped, so the format's flags count too."""
    rows, flagged = [], document.flagged(results)
    for unit, result in zip(document.units, results, strict=True):
        if isinstance(result, Answer) and (result.confidence is not None or result.flags):
            flags = result.flags if document.has_keys else sorted(flagged.get(unit.place, ()))
            confidence = min(result.confidence or 0.0, 0.0 if "failed" in flags else 0.5 if flags else 1.0)
            rows.append(ReviewRow(unit.place, unit.source, result.text, flags, confidence))
    _write(path, rows)


class LineReview:
    """The review list of a job of lines. With no path, it does nothing.

    Unless the path is a stream, the rows also wait in PATH.partial, so that a resumed run has them all.
    """

    def __init__(self, path: str | None, done: int) -> None:
        self._path, self._waiting = path, None if path is None or is_stream(path) else Path(f"{path}.partial")
        self._rows: list[ReviewRow] = []
        if path is not None and done:
            kept = self._waiting.read_bytes() if self._waiting and self._waiting.exists() else b""
            lines = kept.splitlines(keepends=True)[:done]
            if self._waiting is None or len(lines) < done:
                raise InputError(
                    f"cannot resume with --review {path}: the unfinished run kept no review list there. "
                    "Leave out --review, or use --restart"
                )
            self._rows = [ReviewRow(*json.loads(line)) for line in lines]
            write_atomically(self._waiting, b"".join(lines))

    def add(self, chunk: Chunk) -> None:
        if self._path is None:
            return
        rows = [ReviewRow(f"line {n}", source, each.text, each.flags, each.confidence) for n, source, each in chunk]
        if self._waiting is not None:
            self._waiting.parent.mkdir(parents=True, exist_ok=True)
            with self._waiting.open("a" if self._rows else "w", encoding="ascii") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        self._rows += rows

    def write(self) -> None:
        if self._path is not None:
            _write(self._path, (row for row in self._rows if row.source.strip()))

    def close(self) -> None:
        if self._waiting is not None:
            self._waiting.unlink(missing_ok=True)


def _write(path: str, rows: Iterable[ReviewRow]) -> None:
    """With a byte-order mark, since it is for a spreadsheet program."""
    ordered = sorted(rows, key=lambda row: row.confidence)
    cells = [[*row[:3], " ".join(row.flags), f"{row.confidence:.3f}"] for row in ordered]
    text = "\ufeff" + written_rows([ReviewRow._fields, *cells], "\t" if named_format(path) == "tsv" else ",")
    if is_stream(path):
        with closing(StreamOutput(path)) as stream:
            stream.write_text(text)
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, packed(text, path))
    if named_format(path) not in SHEETS and suffix_of(path) not in ("", "txt"):
        logger.warning("%s is a CSV file: rename it to end in .csv, so that a spreadsheet program can open it", path)
