"""`FileText`: a document's characters, and the way to change some of them and leave the rest."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.lines import display_name, is_stream, read_text, text_encoding

MAX_CHARS = 20_000_000
MAX_LINES = 1_000_000

Edit = tuple[int, int, str]  # a span of the text, and what takes its place

_NEWLINE = re.compile(r"\r{0,2}\n|\r")


@dataclass(frozen=True)
class FileText:
    name: str
    text: str  # every line ends with LF
    newline: str = "\n"  # as the file had it
    mark: str = ""  # a byte-order mark, if the file was not plain UTF-8: its readers may need one to see that it is now
    encoding: str = "utf-8"
    original: str = ""  # the text with its own line ends, if they are mixed

    @classmethod
    def read(cls, path: str, encoding: str | None) -> "FileText":
        text = read_text(path, encoding=encoding, max_chars=MAX_CHARS)
        own = "utf-8" if is_stream(path) else text_encoding(path, encoding)
        return replace(cls.of(text if own == "utf-8" else "\ufeff" + text, display_name(path)), encoding=own)

    @classmethod
    def of(cls, text: str, name: str) -> "FileText":
        mark = "\ufeff" * text.startswith("\ufeff")
        if not (text := text.removeprefix(mark)).strip():
            raise InputError(f"{name} is empty")
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise InputError(f"{name} is over the limit of {MAX_LINES:,} lines: split it")
        plain, newline = _NEWLINE.sub("\n", text), first[0][-2:] if (first := _NEWLINE.search(text)) else "\n"
        return cls(name, plain, newline, mark, original="" if plain.replace("\n", newline) == text else text)

    def edited(self, edits: Iterable[Edit]) -> str:
        """The file as it was, but for `edits`, which do not overlap."""
        return self.part(0, len(self.text), in_order(edits)).replace("\n", self.newline)

    def patched(self, edits: Iterable[Edit]) -> str:
        """The same, but each line that is not edited keeps its own line end."""
        if not self.original:
            return self.edited(edits)
        starts = [0, *(found.end() for found in _NEWLINE.finditer(self.original))]

        def place(offset: int) -> int:
            line = self.line_of(offset) - 1
            return starts[line] + offset - self.line_starts[line]

        moved = [(place(start), place(end), new.replace("\n", self.newline)) for start, end, new in edits]
        return FileText(self.name, self.original).edited(moved)

    def part(self, start: int, end: int, edits: Sequence[Edit]) -> str:
        """A span of the text, with those of `edits` that lie in it. They are in their order."""
        parts = []
        for at in range(bisect_left(edits, (start,)), bisect_left(edits, (end + 1,))):
            if edits[at][1] <= end:
                parts += [self.text[start : edits[at][0]], edits[at][2]]
                start = edits[at][1]
        return "".join([*parts, self.text[start:end]])

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def line_of(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def damaged(self, offset: int, reason: str) -> InputError:
        return InputError(f"{self.name}, line {self.line_of(offset)}: {reason}")


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Insertions at one place stay in the order in which they were made."""
    return sorted(edits, key=lambda edit: edit[:2])


def character_offsets(text: str) -> Sequence[int]:
    """For each offset in UTF-8, which parsers in C and Rust count in, the one in `text`."""
    if text.isascii():
        return range(len(text) + 1)
    starts_one = np.frombuffer(text.encode(), np.uint8) & 0xC0 != 0x80
    return memoryview(np.cumsum(np.insert(starts_one, 0, False), dtype=np.int32).data)
