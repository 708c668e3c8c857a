"""A document is written whole, at the end. Until then its answers are kept, so that a run can be resumed."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from ...atomic import write_atomically
from ..lines import MAX_TEXT_CHARS, iter_lines
from ..output import FileOutput, StreamOutput, packed, write_all
from .document import Answer


def entry(translation: Any) -> str:
    return json.dumps({"text": translation.text, "flags": translation.flags})


def _answers(entries: Iterable[str]) -> list[Answer]:
    return [Answer(**json.loads(line)) for line in entries]


class FileJournal(FileOutput):
    """NAME.partial has an `entry` a line."""

    def answers(self) -> list[Answer]:
        return _answers(islice(iter_lines(self._partial, max_chars=MAX_TEXT_CHARS), self.checkpoint.lines))

    def finish_with(self, text: str) -> None:
        write_atomically(self._path, packed(text, self._path))
        self._file.close()
        self._record.unlink(missing_ok=True)
        self._partial.unlink()


class StreamJournal(StreamOutput):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._entries: list[str] = []

    def write(self, lines: Sequence[str], summary: Any) -> None:
        self._entries += lines

    def answers(self) -> list[Answer]:
        return _answers(self._entries)

    def finish_with(self, text: str) -> None:
        write_all(self._file, packed(text, self._path))
        self._file.flush()
