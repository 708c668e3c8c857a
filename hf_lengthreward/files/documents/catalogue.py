"""gettext's PO and POT. Only empty translations, their entries' flags and the header's gaps are written.

polib is not used, since it writes every entry anew: it wraps them again, moves obsolete ones and drops their `#~|`.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...errors import InputError
from ..lines import is_stream
from .document import Answer, Document, DocumentOptions, Edit, Flagged, is_code, with_edges
from .mnemonics import with_mnemonic, without_mnemonic
from .plurals import PluralForms

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_STRINGS = rf"(?:\s*{_STRING})+"
_COMMENTS = re.compile(r"\s*(?:#.*\s*)*")
_ENTRY = re.compile(
    rf"(?:msgctxt(?P<context>{_STRINGS})\s*)?msgid(?P<singular>{_STRINGS})\s*"
    rf"(?:msgid_plural(?P<plural>{_STRINGS})\s*)?"
    rf"(?P<forms>(?(plural)msgstr\[\d+\]{_STRINGS}(?:\s*msgstr\[\d+\]{_STRINGS})*|msgstr{_STRINGS}))"
)
_FORM = re.compile(rf"msgstr(?:\[\d+\])?({_STRINGS})")
_BAD_LINE = re.compile(rf"^(?![ \t]*(?:#.*|(?:msg[a-z_]+(?:\[\d+\])?)?(?:[ \t]*{_STRING})*[ \t]*)$)", re.MULTILINE)
_FLAGS = re.compile(r"^#,(.*)|^(?=#\|)|\Z", re.MULTILINE)  # an entry's flags, or else where they belong
_BY_POSITION = re.compile(r"%[^(%]")  # Python's % fails on an argument that is left over
_CHARSET = re.compile(rb'^"Content-Type:[^"]*charset=([\w-]+)', re.MULTILINE)


@dataclass(frozen=True)
class _Gap:
    """An entry that lacks a translation."""

    entry: re.Match[str]
    comments: int  # where those start
    forms: list[str | tuple[str, int]]  # a translation that it has, or a source and its segment


class Catalogue(Document):
    unit = "message"

    def __init__(self, path: str, options: DocumentOptions) -> None:
        super().__init__(path, options)
        self.read(options.encoding or _declared_encoding(path))
        entries = list(self._entries())
        self._header = next((each for _, each in entries if not self._value(each, "singular", "context")), None)
        self._fields = self._forms(self._header)[0] if self._header else ""
        self._language = self._target_language()
        self._plurals: PluralForms | None = None
        gaps = (self._gap(comments, entry) for comments, entry in entries if self._value(entry, "singular").strip())
        self._gaps = list(filter(None, gaps))

    def filled(self, answers: Sequence[Answer]) -> tuple[str, Flagged]:
        edits = self._header_edits()
        for gap in self._gaps:
            if all(isinstance(form, str) or answers[form[1]].text for form in gap.forms):
                forms = [f if isinstance(f, str) else _dressed(f[0], answers[f[1]].text) for f in gap.forms]
                names = [f"msgstr[{form}]" for form in range(len(forms))] if gap.entry["plural"] else ["msgstr"]
                edits += [(*gap.entry.span("forms"), "\n".join(map(_field, names, forms))), *self._fuzzy(gap)]
        return self.edited(edits), self.flagged(answers)

    def _entries(self) -> Iterator[tuple[int, re.Match[str]]]:
        """Each entry that is not obsolete, and where its comments start."""
        self.check_count(self.text.count("\nmsgid "))
        if bad := _BAD_LINE.search(self.text):
            raise self.damaged(bad.start(), "expected a comment, or a keyword and a text in double quotes")
        comments = 0
        while (start := _COMMENTS.match(self.text, comments).end()) < len(self.text):  # type: ignore[union-attr]
            if not (entry := _ENTRY.match(self.text, start)):
                raise self.damaged(start, "expected msgid and msgstr, or msgid, msgid_plural and msgstr[0]")
            if (obsolete := self.text.rfind("\n#~", max(comments - 1, 0), start)) >= 0:
                comments = self.text.index("\n", obsolete + 1)
            yield comments, entry
            comments = entry.end()

    def _gap(self, comments: int, entry: re.Match[str]) -> _Gap | None:
        if all(had := self._forms(entry)):
            return None
        sources, context = [singular := self._value(entry, "singular")], self._value(entry, "context")
        if entry["plural"]:
            self._plurals = self._plurals or self._plural_forms()
            plural, above = self._value(entry, "plural"), self.text[comments : entry.start()]
            strict = " python-format" in above and bool(_BY_POSITION.search(plural))
            sources = self._plurals.sources(singular, plural, strict)
        place = f"msgid {_shortened(singular)}" + (f" in {_shortened(context)}" if context else "")
        had += [""] * len(sources)
        wanted = dict.fromkeys(source for source, text in zip(sources, had, strict=False) if not text)
        asked = {source: self._ask_for(place, source) for source in wanted}
        return _Gap(entry, comments, [text or asked[source] for source, text in zip(sources, had, strict=False)])

    def _ask_for(self, place: str, source: str) -> str | tuple[str, int]:
        if is_code(source) or source == "translator-credits":  # programs show the credits only if they differ
            return source
        text = without_mnemonic(source)
        return source, self.ask(place, text, frame=len(source) - len(text))

    def _fuzzy(self, gap: _Gap) -> list[Edit]:
        """gettext takes only an entry's last line of flags."""
        *lines, end = _FLAGS.finditer(self.text, gap.comments, gap.entry.start())
        if flags := [line for line in lines if line[0]]:
            return [] if "fuzzy" in flags[-1][1] else [(flags[-1].start(), flags[-1].start(1), "#, fuzzy,")]
        start = (lines[0] if lines else end).start()
        return [(start, start, "#, fuzzy\n")]

    def _forms(self, entry: re.Match[str]) -> list[str]:
        return [self._unquoted(strings, entry) for strings in _FORM.findall(entry["forms"])]

    def _value(self, entry: re.Match[str], *parts: str) -> str:
        return "".join(self._unquoted(entry[part] or "", entry) for part in parts)

    def _unquoted(self, strings: str, entry: re.Match[str]) -> str:
        parts = (string[1:-1] for string in re.findall(_STRING, strings))
        try:  # the escapes are C's, and a number stands for a byte
            return b"".join(codecs.escape_decode(part.encode())[0] for part in parts).decode()
        except ValueError:
            raise self.damaged(entry.start(), "this entry has an escape that stands for no character") from None

    def _stated(self, field: str) -> str:
        """A field of the header, unless it still has a template's dummy."""
        found = re.search(rf"^{field}:(.*)", self._fields, re.MULTILINE | re.IGNORECASE)
        return "" if not found or re.search("INTEGER|LANGUAGE", found[1]) else found[1].strip()

    def _target_language(self) -> str:
        stated, given = self._stated("Language"), _locale(self.options.target_lang or "")
        if given and (own := _locale(stated)) and own.partition("_")[0] != given.partition("_")[0]:
            raise InputError(
                f"{self.name} is a catalogue for {stated!r}, and the target language is {self.options.target_lang!r}: "
                "change or empty the Language and Plural-Forms of its header"
            )
        return stated or given

    def _plural_forms(self) -> PluralForms:
        if self._header and (stated := self._stated("Plural-Forms")):
            try:
                return PluralForms.parse(stated)
            except ValueError as error:
                raise self.damaged(self._header.start(), f"the header's Plural-Forms is wrong: {error}") from None
        if forms := PluralForms.of_language(_locale(self._language)):
            return forms
        remedy = f"none are known for {self._language!r}" if self._language else "give --target-lang"
        raise InputError(f"{self.name} has plurals, and no Plural-Forms in its header: {remedy}")

    def _header_edits(self) -> list[Edit]:
        wanted = {"Language": self._language, "Plural-Forms": self._plurals.header if self._plurals else ""}
        wanted = {field: value for field, value in wanted.items() if value and not self._stated(field)}
        if not self._stated("Content-Type").lower().endswith("charset=utf-8"):
            wanted["Content-Type"] = "text/plain; charset=UTF-8"
        if not wanted:
            return []
        fields = self._fields and self._fields.removesuffix("\n") + "\n"
        for field, value in wanted.items():
            line = re.search(rf"^{field}:.*\n|\Z", fields, re.MULTILINE | re.IGNORECASE)
            assert line is not None
            fields = f"{fields[: line.start()]}{field}: {value}\n{fields[line.end() :]}"
        if self._header:
            return [(*self._header.span("forms"), _field("msgstr", fields))]
        return [(0, 0, f'msgid ""\n{_field("msgstr", fields)}\n\n')]


def _declared_encoding(path: str) -> str | None:
    with suppress(OSError, LookupError):  # the reader names a missing file, and a template's CHARSET is no encoding
        if not is_stream(path):
            with open(path, "rb") as file:
                declared = _CHARSET.search(file.read(1 << 16))
            return declared and codecs.lookup(declared[1].decode()).name
    return None


def _locale(code: str) -> str:
    """gettext's name for a model's language: de for deu_Latn, fr for fr_XX, and pt_BR. Empty if it names none."""
    import langcodes

    try:
        language = langcodes.Language.get(code.strip("<>").partition("@")[0]).prefer_macrolanguage()
    except ValueError:
        return ""
    return (language.language or "") + ("" if language.territory in (None, "XX") else f"_{language.territory}")


def _dressed(source: str, translation: str) -> str:
    return with_mnemonic(source, with_edges(source, translation))


def _field(keyword: str, text: str) -> str:
    from babel.messages.pofile import normalize

    return f"{keyword} {normalize(text, width=78)}"


def _shortened(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:40]}...{text[-17:]}")
