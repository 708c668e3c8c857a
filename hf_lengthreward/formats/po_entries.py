"""The entries of a PO file, each with its place in the text.

polib is not used, since it writes every entry anew: it wraps them again, moves obsolete ones and drops their `#~|`.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import regex

from .file_text import FileText

WIDTH = 76  # of a string's text in a line

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_GAP = r"\s*+(?:#~(?!\|)\s*+)?"  # an obsolete entry has this mark on each line
_STRINGS = rf"(?:{_GAP}{_STRING})++"
_COMMENTS = r'(?:\s*+#(?!~[ \t]*+(?:msg|")).*+)*+\s*+'
_ENTRY = regex.compile(
    rf"(?P<comments>{_COMMENTS})(?P<obsolete>#~[ \t]*+)?(?:msgctxt(?P<context>{_STRINGS}){_GAP})?"
    rf"msgid(?P<singular>{_STRINGS}){_GAP}(?:msgid_plural(?P<plural>{_STRINGS}){_GAP})?"
    rf"(?P<forms>(?(plural)(?:{_GAP}msgstr\[\d{{1,3}}\]{_STRINGS})++|msgstr{_STRINGS}))"
)
_FORM = regex.compile(rf"msgstr(?:\[(\d+)\])?({_STRINGS})")
_BAD_LINE = regex.compile(rf"(?m)^(?![ \t]*+(?:#.*|(?:msg[a-z_]++(?:\[\d+\])?)?(?:[ \t]*+{_STRING})*+[ \t]*+)$)")
_CHARSET = re.compile(rb'^"Content-Type:[^"]{0,200}charset=([\w-]+)', re.MULTILINE)
_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {
    ord(character): f"\\{letter}" for character, letter in zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True)
}
_LINE = re.compile(rf"(?s)[^\n]{{0,{WIDTH}}}(?:\n|\Z)|[^\n]{{0,{WIDTH}}} |[^\n ]+[\n ]?")
OBSOLETE_MARK = re.compile(r"(?m)^[ \t]*#~ ?")


@dataclass
class Entry:
    match: Any
    context: str | None
    singular: str
    plural: str | None
    forms: dict[int, tuple[str, str]]  # by index: the text, and how the file spells it after the keyword

    @property
    def id(self) -> str:
        """As gettext joins them. No two entries may share it."""
        return self.singular if self.context is None else f"{self.context}\x04{self.singular}"

    @property
    def is_obsolete(self) -> bool:
        return self.match["obsolete"] is not None

    @property
    def start(self) -> int:
        """Of its first comment, or else of its first keyword."""
        return self.match.end("comments") - len(self.match["comments"].lstrip())

    @cached_property
    def comments(self) -> list[str]:
        return [line.lstrip() for line in self.match["comments"].split("\n") if line.strip()]

    @cached_property
    def flags(self) -> list[str]:
        lines = [line[2:] for line in self.comments if line.startswith("#,")] if "#," in self.match["comments"] else []
        return [flag.strip() for line in lines for flag in line.split(",") if flag.strip()]


def read_entries(file: FileText) -> Iterator[Entry]:
    text, at = file.text, 0
    while found := _ENTRY.match(text, at):
        try:
            yield _entry(found)
        except ValueError as error:
            raise file.damaged(found.end("comments"), str(error)) from None
        at = found.end()
    if (start := regex.compile(_COMMENTS).match(text, at).end()) < len(text):
        if bad := _BAD_LINE.search(text, text.rfind("\n", 0, start) + 1):
            raise file.damaged(bad.start(), "expected a comment, or a keyword and a text in double quotes")
        raise file.damaged(start, "expected msgid and msgstr, or msgid, msgid_plural and msgstr[0]")


def declared_charset(head: bytes) -> str | None:
    return found[1].decode() if (found := _CHARSET.search(head)) else None


def header_field(header: Entry | None, name: str) -> str:
    """Empty if it still has a template's dummy."""
    found = header and re.search(rf"^{name}:(.*)", header.forms[0][0], re.MULTILINE | re.IGNORECASE)
    return "" if not found or re.search("INTEGER|LANGUAGE", found[1]) else found[1].strip()


def escaped(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def spelled(text: str) -> str:
    """What follows a keyword, wrapped as gettext would."""
    lines = [escaped(line) for line in _LINE.findall(text) if line]
    return " " + (lines[0] if len(lines) == 1 and len(text) < WIDTH - 6 else "\n".join(['""', *lines]))


def unquoted(strings: str) -> str:
    """The escapes are C's, and a number stands for a byte."""
    if "\\" not in strings:
        return "".join(strings.split('"')[1::2])
    try:
        return b"".join(
            codecs.escape_decode(each[1:-1].encode())[0] for each in regex.findall(_STRING, strings)
        ).decode()
    except ValueError:
        raise ValueError("this entry has an escape that stands for no character") from None


def _entry(found: Any) -> Entry:
    context, singular, plural, spelled_forms = found.group("context", "singular", "plural", "forms")
    listed = _FORM.findall(spelled_forms) if plural else [("0", spelled_forms[len("msgstr") :])]
    forms = {int(index): (unquoted(raw), OBSOLETE_MARK.sub("", raw) if "#~" in raw else raw) for index, raw in listed}
    if len(forms) < len(listed):
        raise ValueError("this entry has two plural forms with the same index")
    return Entry(found, context and unquoted(context), unquoted(singular), plural and unquoted(plural), forms)
