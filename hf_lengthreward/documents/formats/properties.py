"""Java's .properties."""

import re
from collections.abc import Iterator, Sequence

import regex

from hf_lengthreward.text.markup.syntaxes import JAVA, guessed_syntax

from .document import DocumentOptions, Format, Result, Stored, Unit, key_unit, library, with_unique_keys
from .file_text import FileText

MAX_ENTRY_LINES = 1000  # the library's time grows with their square

_TOO_LONG = regex.compile(rf"(?m)(?<!\\\n)^(?:.*+(?<=\\)\n){{{MAX_ENTRY_LINES}}}")
_GAP = r"(?:[ \t\f]|\\\n)*+"
_BEFORE_VALUE = regex.compile(rf"{_GAP}(?:\\\n[ \t\f]*+|\\.|[^\\ \t\f\n=:])*+{_GAP}[=:]?[ \t\f]*+")
_MESSAGE_FORMAT = re.compile(r"(?<![$#{])\{\d+ *[,}]|''")


class Properties(Format):
    noun, suffixes, has_keys = "key", ("properties",), True

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self._library = library("javaproperties")
        if found := _TOO_LONG.search(file.text):
            raise file.damaged(found.start(), f"this entry is over the limit of {MAX_ENTRY_LINES:,} lines")

    def find_units(self) -> Iterator[Unit]:
        return with_unique_keys(self._entries())

    def write(self, results: Sequence[Result]) -> str:
        """Java reads \\u escapes in any encoding, and UTF-8 only where it is told to. It takes no byte-order mark."""
        edits, is_utf8 = [], not self.file.text.isascii() and not self.options.encoding
        for unit, result in zip(self.units, results, strict=True):
            if isinstance(result, Stored) or result.text not in ("", unit.source):
                spelled = self._library.join_key_value("", result.text, separator="", ensure_ascii=not is_utf8)
                edits.append((unit.offset, unit.offset + len(unit.raw), getattr(result, "raw", spelled)))
        text = self.file.edited(edits)
        if self.options.encoding:
            return re.sub(r"[^\0-\x7f]+", lambda found: self._library.escape(found[0]), text)
        return text

    def _entries(self) -> Iterator[Unit]:
        at = 0
        try:
            for entry in self._library.parse(self.file.text):
                if isinstance(entry, self._library.KeyValue) and entry.value:
                    if re.search("[\ud800-\udfff]", entry.key + entry.value):
                        raise self.file.damaged(at, "this entry holds half of a character (a lone surrogate)")
                    # A program gives a message to MessageFormat only if it has values to put in.
                    syntax = JAVA if _MESSAGE_FORMAT.search(entry.value) else guessed_syntax(entry.value)
                    start = _BEFORE_VALUE.match(entry.source).end()
                    raw = entry.source[start:].removesuffix("\n")
                    yield key_unit((entry.key,), entry.value, syntax, at + start, raw)
                at += len(entry.source)
        except self._library.InvalidUEscapeError as error:
            raise self.file.damaged(at, f"{error.escape} is no escape: write a backslash twice") from None
