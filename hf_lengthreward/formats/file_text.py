"""`FileText`: a document's characters, and the way to change some of them and leave the rest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import InputError
from ..files.lines import display_name, is_stream, read_text, text_encoding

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

    @classmethod
    def read(cls, path: str, encoding: str | None) -> "FileText":
        text = read_text(path, encoding=encoding, max_chars=MAX_CHARS)
        plain = is_stream(path) or text_encoding(path, encoding) == "utf-8"
        return cls.of(text if plain else "\ufeff" + text, display_name(path))

    @classmethod
    def of(cls, text: str, name: str) -> "FileText":
        mark = "\ufeff" * text.startswith("\ufeff")
        if not (text := text.removeprefix(mark)).strip():
            raise InputError(f"{name} is empty")
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise InputError(f"{name} is over the limit of {MAX_LINES:,} lines: split it")
        return cls(name, _NEWLINE.sub("\n", text), first[0][-2:] if (first := _NEWLINE.search(text)) else "\n", mark)

    def edited(self, edits: Iterable[Edit]) -> str:
        """The file as it was, but for `edits`, which do not overlap."""
        parts, done = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            parts += [self.text[done:start], text]
            done = end
        return "".join([*parts, self.text[done:]]).replace("\n", self.newline)

    def damaged(self, offset: int, reason: str) -> InputError:
        line = self.text.count("\n", 0, offset) + 1
        return InputError(f"{self.name}, line {line}: {reason}")
