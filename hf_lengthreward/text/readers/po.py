"""The entries of gettext's PO files, each with its place in the text."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import regex

from hf_lengthreward.errors import InputError

from ..language.language import Language, Languages
from ..markup.plurals import with_the_count
from ..memory import Pair
from .lines import declared_encoding, read_text

MAX_CHARS = 500_000_000  # in a file that is read for its pairs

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
_OBSOLETE_MARK = re.compile(r"(?m)^[ \t]*#~ ?")


@dataclass
class Entry:
    match: Any
    context: str | None
    singular: str
    plural: str | None
    forms: dict[int, tuple[str, str]]  # by index: the text, and how the file spells it after the keyword

    @property
    def id(self) -> str:
        """The context and the singular, joined as gettext does it. No two entries may share it."""
        return self.singular if self.context is None else f"{self.context}\x04{self.singular}"

    @property
    def is_obsolete(self) -> bool:
        return self.match["obsolete"] is not None

    @property
    def start(self) -> int:
        """The offset of its first comment, or else of its first keyword."""
        return self.match.end("comments") - len(self.match["comments"].lstrip())

    @cached_property
    def comments(self) -> list[str]:
        return [line.lstrip() for line in self.match["comments"].split("\n") if line.strip()]

    @cached_property
    def flags(self) -> list[str]:
        lines = [line[2:] for line in self.comments if line.startswith("#,")] if "#," in self.match["comments"] else []
        return [flag.strip() for line in lines for flag in line.split(",") if flag.strip()]


def read_entries(text: str, name: str) -> Iterator[Entry]:
    """The entries of the file `name`, obsolete ones too. The lines of its `text` must end with LF."""

    def damaged(offset: int, reason: str) -> InputError:
        number = text.count("\n", 0, offset) + 1
        return InputError(f"{name}, line {number}: {reason}")

    at = 0
    while found := _ENTRY.match(text, at):
        try:
            yield _entry(found)
        except ValueError as error:
            raise damaged(found.end("comments"), str(error)) from None
        at = found.end()
    if (start := regex.compile(_COMMENTS).match(text, at).end()) < len(text):
        if bad := _BAD_LINE.search(text, text.rfind("\n", 0, start) + 1):
            raise damaged(bad.start(), "expected a comment, or a keyword and a text in double quotes")
        raise damaged(start, "expected msgid and msgstr, or msgid, msgid_plural and msgstr[0]")


def declared_charset(head: bytes) -> str | None:
    return found[1].decode() if (found := _CHARSET.search(head)) else None


def header_field(header: Entry | None, name: str) -> str:
    """A field's value. It is empty if the field is missing, or still has a template's dummy."""
    found = header and re.search(rf"^{name}:(.*)", header.forms[0][0], re.MULTILINE | re.IGNORECASE)
    return "" if not found or re.search("INTEGER|LANGUAGE", found[1]) else found[1].strip()


def check_language(name: str, stated: str, target: Language) -> None:
    if target and (own := Language.of(stated)) and not own.is_like(target):
        raise InputError(
            f"{name} is a catalogue for {stated!r}, and the target language is {target.tag!r}: "
            "change or empty the Language and Plural-Forms of its header"
        )


def plural_context(entry: Entry, form: int) -> str:
    """The context of a plural form in a memory. It has the form's index, so that no other form matches."""
    return f"{entry.context or ''}\0{form}"


def po_pairs(path: str, languages: Languages, encoding: str | None) -> Iterator[Pair]:
    """The translations that are neither fuzzy nor obsolete."""
    text = read_text(path, encoding=declared_encoding(path, declared_charset) or encoding, max_chars=MAX_CHARS)
    for entry in read_entries(text.replace("\r\n", "\n").replace("\r", "\n"), path):
        if not entry.id:
            check_language(path, header_field(entry, "Language"), languages.target)
        elif "fuzzy" in entry.flags or entry.is_obsolete:
            continue
        elif entry.plural is None:
            yield entry.singular, entry.context or "", entry.forms[0][0]
        else:
            for source in {entry.singular, entry.plural, with_the_count(entry.singular, entry.plural)}:
                yield from ((source, plural_context(entry, form), text) for form, (text, _) in entry.forms.items())


def unquoted(strings: str) -> str:
    """The text of one or more quoted strings. They have C's escapes, in which a number stands for a byte."""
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
    forms = {int(index): (unquoted(raw), _OBSOLETE_MARK.sub("", raw) if "#~" in raw else raw) for index, raw in listed}
    if len(forms) < len(listed):
        raise ValueError("this entry has two plural forms with the same index")
    return Entry(found, context and unquoted(context), unquoted(singular), plural and unquoted(plural), forms)
