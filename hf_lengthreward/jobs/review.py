"""The review list: a spreadsheet of the new translations, with the one that most needs a look first."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..atomic import write_atomically
from ..errors import InputError
from ..files.output import packed
from ..files.rows import written_rows
from ..formats import Format, named_format
from ..formats.document import Result
from ..markup.rewrite import Answer
from .worker import Chunk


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
    """The rows of a job of lines wait in PATH.partial, so that a resumed run has them all. With no path, nothing."""

    def __init__(self, path: str | None, done: int) -> None:
        self._path, self._waiting = path, Path(f"{path}.partial")
        self._rows: list[ReviewRow] = []
        if path is not None and done:
            lines = self._waiting.read_bytes().splitlines(keepends=True)[:done] if self._waiting.exists() else []
            if len(lines) < done:
                raise InputError(f"cannot resume with --review {path}, which the unfinished run did not have")
            self._rows = [ReviewRow(*json.loads(line)) for line in lines]
            write_atomically(self._waiting, b"".join(lines))

    def add(self, chunk: Chunk) -> None:
        if self._path is not None:
            rows = [ReviewRow(f"line {n}", source, each.text, each.flags, each.confidence) for n, source, each in chunk]
            self._waiting.parent.mkdir(parents=True, exist_ok=True)
            with self._waiting.open("a" if self._rows else "w", encoding="ascii") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
            self._rows += rows

    def write(self) -> None:
        if self._path is not None:
            _write(self._path, (row for row in self._rows if row.source.strip()))

    def close(self) -> None:
        if self._path is not None:
            self._waiting.unlink(missing_ok=True)


def _write(path: str, rows: Iterable[ReviewRow]) -> None:
    """With a byte-order mark, since it is for a spreadsheet program."""
    ordered = sorted(rows, key=lambda row: row.confidence)
    cells = [[*row[:3], " ".join(row.flags), f"{row.confidence:.3f}"] for row in ordered]
    text = written_rows([ReviewRow._fields, *cells], "\t" if named_format(path) == "tsv" else ",")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, packed("\ufeff" + text, path))
