"""gettext's PO and POT. An entry that gets no new translation stays byte for byte as it is.

polib is not used, since it writes every entry anew: it wraps them again, moves obsolete ones and drops their `#~|`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_
from typing import Any

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.language.plurals import GettextForms
from hf_lengthreward.text.markup import syntaxes
from hf_lengthreward.text.markup.plurals import gettext_sources
from hf_lengthreward.text.markup.rewrite import Answer
from hf_lengthreward.text.readers.po import (
    Entry,
    check_language,
    declared_charset,
    header_field,
    plural_context,
    read_entries,
)

from .document import DocumentOptions, Result, Stored, Unit
from .file_text import Edit, FileText
from .keyed import Keyed, Node, Results

WIDTH = 76  # of a string's text in a line

_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {
    ord(character): f"\\{letter}" for character, letter in zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True)
}
_LINE = re.compile(rf"(?s)[^\n]{{0,{WIDTH}}}(?:\n|\Z)|[^\n]{{0,{WIDTH}}} |[^\n ]+[\n ]?")


FLAGS_NOTE = "# hf-lengthreward flags: "
EARLIER_NOTE = "# earlier translation: "
EARLIER_SOURCE_NOTE = "# earlier source: "

_FORMAT_STRINGS = {
    **dict.fromkeys(("c", "objc", "python", "php", "perl", "awk", "lua", "tcl", "elisp", "librep"), syntaxes.PRINTF),
    **dict.fromkeys(
        ("ruby", "javascript", "java-printf", "go", "boost", "object-pascal", "gcc-internal"), syntaxes.PRINTF
    ),
    **dict.fromkeys(("python-brace", "csharp", "c++", "rust"), syntaxes.BRACE_FORMAT),
    **dict.fromkeys(("qt", "qt-plural", "kde", "kde-kuit"), syntaxes.FormatString(parts=(r"%L?(?:[1-9]\d?|n)",))),
    **dict.fromkeys(("scheme", "lisp"), syntaxes.FormatString(parts=(r"~[\d,:@]{0,20}[A-Za-z%&~*]",), doubled="~")),
    "sh": syntaxes.FormatString(parts=(r"\$[A-Za-z_]\w*|\$\{\w+\}",)),
    "perl-brace": syntaxes.FormatString(parts=(r"\{\w+\}",)),
}
_ENGLISH_RULE = re.compile(r"nplurals=2;plural=\(?n!=1\)?;?")
_MESSAGE_FORMATS = {"java": syntaxes.JAVA, "icu-message": syntaxes.ICU}


class Catalogue(Keyed):
    """An entry's key has its source, so no translation can come to stand under another, and no record is needed."""

    noun, suffixes, separator = "message", ("po", "pot"), "\n\n"
    holds_sources = updates_itself = True
    keeps_record = writes_mark = False
    declared_encoding = staticmethod(declared_charset)

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self.check_count(file.text.count("\nmsgid "))
        self._entries = list(read_entries(file.text, file.name))
        self._own_header = self._header = next((e for e in self._entries if not e.id and not e.is_obsolete), None)

    def follow(self, output: "Catalogue") -> None:
        """The output's header decides the plural forms."""
        has_forms = any(text for entry in self._entries if entry.plural for text, _ in entry.forms.values())
        own, other = (self._stated_forms(), output._stated_forms()) if has_forms else (None, None)
        if own and other and own.numbers != other.numbers:
            raise InputError(f"{self.file.name} and {output.file.name} have different Plural-Forms: make them the same")
        self._header = output._header or self._header

    def read_tree(self) -> Node:
        return Node("", 0, len(self.file.text), children=list(map(_node, self._entries)))

    def find_units(self) -> Iterator[Unit]:
        check_language(self.file.name, self._stated("Language"), self.options.languages.target)
        for node in self.tree.children or ():
            if node.data.singular.strip() and not node.data.is_obsolete:
                node.units = list(self._units_of(node.data))
                yield from node.units
            else:
                node.is_optional, node.traits = True, (None, None)

    def filled(self, node: Node, results: Sequence[Result]) -> list[Edit]:
        entry, answers = node.data, [each for each in results if isinstance(each, Answer)]
        if not any(each.text or each.flags for each in answers):
            return []
        comments, forms = _rewritten(entry, results, None, _from_code(entry))
        return [(entry.start, entry.match.end("comments"), comments), (entry.match.start("forms"), node.end, forms)]

    def stored(self, old: Node, new: Node) -> list[Stored | None]:
        is_same = old.data.plural == new.data.plural
        return [_stored(old.data, form) if is_same else None for form in range(len(new.units))]

    def updated(self, old: Node, source: Any, new: Node, results: Sequence[Result], follows: bool) -> list[Edit]:
        """What comes from the program's code is the input's to say: references, extracted comments and formats."""
        entry, own = new.data, old.data
        is_in_place = not own.is_obsolete and own.plural == entry.plural
        is_kept = is_in_place and list(results) == self.stored(old, new)
        from_code = _from_code(entry, self._has_references)
        words, had = (sorted(" ".join(line[2:] for line in each).split()) for each in (from_code, _from_code(own)))
        if is_kept and words in ([], had) and {*entry.flags} <= {*own.flags, "fuzzy"}:
            return []
        comments, forms = _rewritten(entry, results, own, from_code or _from_code(own))
        match = (own if is_in_place else entry).match
        if is_kept:
            forms = match["forms"]
        return [(old.start, old.end, comments + match.string[match.end("comments") : match.start("forms")] + forms)]

    def entry(self, parent: Node, source: Any, new: Node, results: Results) -> str:
        text = super().entry(parent, source, new, results)
        return text if self._has_references else re.sub(r"(?m)^#:.*\n", "", text)

    @cached_property
    def _has_references(self) -> bool:
        """Many projects keep their catalogues with --no-location, so that they change less."""
        return bool(re.search("(?m)^#:", self.file.text)) or not any(entry.id for entry in self._entries)

    def retired(self, old: Node) -> list[Edit] | None:
        if old.data.is_obsolete:
            return []
        return [(old.start, old.end, _as_obsolete(old.data))] if old.text else None

    def _units_of(self, entry: Entry) -> Iterator[Unit]:
        place = f"msgid {_shortened(entry.singular)}" + (f" in {_shortened(entry.context)}" if entry.context else "")
        unit = Unit(
            place,
            entry.singular,
            context=entry.context or "",
            syntax=_syntax(entry),
            offset=entry.match.end("comments"),
        )
        if entry.plural is None:
            yield replace(unit, translation=_stored(entry, 0))
            return
        is_whole = all(_stored(entry, form) for form in range(max(entry.forms) + 1))
        if is_whole and not self._plural_forms:
            sources = [(entry.plural, tuple[str, ...]())] * len(entry.forms)
        else:
            sources = gettext_sources(entry.singular, entry.plural, self._needed_forms(), entry.flags)
        if any(form >= len(sources) and text for form, (text, _) in entry.forms.items()):
            reason = f"this entry has msgstr[{max(entry.forms)}], and Plural-Forms gives only {len(sources)} forms"
            raise self.file.damaged(unit.offset, reason)
        for form, (source, numbers) in enumerate(sources):
            yield replace(
                unit,
                source=source,
                context=plural_context(entry, form),
                numbers=numbers,
                translation=_stored(entry, form),
                is_derived=any(
                    source == other and not _stored(entry, i) for i, (other, _) in enumerate(sources[:form])
                ),
            )

    @cached_property
    def _language(self) -> Language:
        return Language.of(self._stated("Language")) or self.options.languages.target

    @cached_property
    def _plural_forms(self) -> GettextForms | None:
        return self._stated_forms() or GettextForms.of(self._language)

    def _stated(self, field: str) -> str:
        """A field of the header. It is empty for a template, which may state its source's language and plural rule."""
        return "" if self._header is self._own_header and self._is_template else header_field(self._header, field)

    @cached_property
    def _is_template(self) -> bool:
        (source, target), own = self.options.languages, Language.of(header_field(self._own_header, "Language"))
        if not target or any(text for entry in self._entries if entry.id for text, _ in entry.forms.values()):
            return False
        if own or not GettextForms.of(target):
            return own.is_like(source or Language.of("en")) and not own.is_like(target)
        return _ENGLISH_RULE.fullmatch("".join(header_field(self._own_header, "Plural-Forms").split())) is not None

    def _stated_forms(self) -> GettextForms | None:
        if self._header and (stated := self._stated("Plural-Forms")):
            try:
                return GettextForms.parse(stated)
            except ValueError as error:
                offset = self._header.match.end("comments")
                raise self.file.damaged(offset, f"the header's Plural-Forms is wrong: {error}") from None
        return None

    def _needed_forms(self) -> GettextForms:
        if not self._plural_forms:
            remedy = f"none are known for {self._language.tag!r}" if self._language else "give --target-lang"
            raise InputError(f"{self.file.name} has plurals, and no Plural-Forms in its header: {remedy}")
        return self._plural_forms

    def finishing(self, source: Any, edits: Sequence[Edit], in_utf8: bool) -> list[Edit]:
        header, own = source._full_header(in_utf8), self._own_header
        return [(own.start, own.match.end(), header) if own else (0, 0, f"{header}\n\n")]

    def _full_header(self, in_utf8: bool) -> str:
        header = self._header
        has_rule = header_field(header, "Plural-Forms") or any(e.plural and not e.is_obsolete for e in self._entries)
        forms = self._plural_forms if has_rule and not self._stated("Plural-Forms") else None
        wanted = {"Language": self._language.locale, "Plural-Forms": forms.header if forms else ""}
        wanted = {name: value for name, value in wanted.items() if value and not self._stated(name)}
        if in_utf8 and not header_field(header, "Content-Type").lower().endswith("charset=utf-8"):
            wanted["Content-Type"] = "text/plain; charset=UTF-8"
        fields, raw = header.forms[0] if header else ("", "")
        fields = fields and fields.removesuffix("\n") + "\n"
        for name, value in wanted.items():
            line = re.search(rf"^{name}:.*\n|\Z", fields, re.MULTILINE | re.IGNORECASE)
            assert line is not None
            raw = _wrapped(fields := f"{fields[: line.start()]}{name}: {value}\n{fields[line.end() :]}")
        above = header.match.string[header.start : header.match.start("forms")] if header else 'msgid ""\n'
        return f"{above}msgstr{raw}"


def _node(entry: Entry) -> Node:
    text = "\0".join(text for text, _ in entry.forms.values() if text)
    node = Node("", entry.start, entry.match.end(), entry, traits=((entry.id, entry.is_obsolete), entry.id))
    if entry.id:
        node.text, node.source = text, entry.id
    return node


def _rewritten(entry: Entry, results: Sequence[Result], old: Entry | None, from_code: list[str]) -> tuple[str, str]:
    """Its comments and its forms. Every form that it or the output had stays: in its place, or else in a comment."""
    answers = [each for each in results if isinstance(each, Answer)]
    if not all(each.text for each in answers):  # gettext refuses a plural that has only some of its forms
        results = [replace(each, text="") if isinstance(each, Answer) else each for each in results]
        answers = [each for each in results if isinstance(each, Answer)]
    texts, holders = [each.text for each in results], [each for each in (old, entry) if each]
    notes = [line for each in holders for line in _notes(each)]
    for each in holders:
        if replaced := [text for text, _ in each.forms.values() if text and text not in texts]:
            notes += [EARLIER_SOURCE_NOTE + line[3:] for line in each.comments if line.startswith("#| ")]
            notes += [EARLIER_NOTE + _quoted(text) for text in replaced]
    if raised := dict.fromkeys(flag for each in answers for flag in each.flags):
        notes.append(FLAGS_NOTE + ", ".join(raised))
    elif not answers:
        notes += [line for line in holders[0].comments if line.startswith(FLAGS_NOTE)]
    fuzzy = any(each.text for each in answers) or not all(getattr(each, "is_final", True) for each in results)
    flags = ["fuzzy"] * fuzzy + [flag for each in holders[::-1] for flag in each.flags if flag != "fuzzy"]
    lines = [*dict.fromkeys(notes), *from_code]
    lines += [f"#, {', '.join(dict.fromkeys(flags))}"] * bool(flags)
    if not any(text for each in holders for text, _ in each.forms.values()):
        lines += [line for line in entry.comments if line.startswith("#|")]
    raws = [each.raw if isinstance(each, Stored) else _wrapped(each.text) for each in results]
    forms = [f"msgstr[{form}]{raw}" for form, raw in enumerate(raws)] if entry.plural else [f"msgstr{raws[0]}"]
    return "".join(f"{line}\n" for line in lines), "\n".join(forms)


def _from_code(entry: Entry, with_references: bool = True) -> list[str]:
    return [line for line in entry.comments if line[:2] == "#." or (line[:2] == "#:" and with_references)]


def _stored(entry: Entry, form: int) -> Stored | None:
    text, raw = entry.forms.get(form, ("", ""))
    fuzzy = "fuzzy" in entry.flags
    stale = fuzzy and any(line.startswith(("#|", "#~|")) for line in entry.comments)
    return Stored(text, raw, is_final=not fuzzy, is_stale=stale) if text else None


def _syntax(entry: Entry) -> syntaxes.Syntax:
    names = [flag.removesuffix("-format") for flag in entry.flags if flag.endswith("-format")]
    strings = reduce(or_, dict.fromkeys(_FORMAT_STRINGS[n] for n in names if n in _FORMAT_STRINGS), syntaxes.LABEL)
    return replace(next((_MESSAGE_FORMATS[n] for n in names if n in _MESSAGE_FORMATS), strings), mnemonics=True)


def _notes(entry: Entry) -> list[str]:
    """The comments that translators write."""
    own = (line.rstrip() for line in entry.comments if line[1:2] not in {*".:,|~"})
    return [line for line in own if not line.startswith(FLAGS_NOTE)]


def _as_obsolete(entry: Entry) -> str:
    comments = [line.replace("#|", "#~|", line.startswith("#|")) for line in entry.comments if line[:2] != "#:"]
    body = entry.match.string[entry.match.end("comments") : entry.match.end()]
    return "\n".join([*comments, *(f"#~ {line.strip()}" for line in body.split("\n") if line.strip())])


def _shortened(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:40]}...{text[-17:]}")


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _wrapped(text: str) -> str:
    """A text as it follows its keyword, in quotes and wrapped as gettext would."""
    lines = [_quoted(line) for line in _LINE.findall(text) if line]
    return " " + (lines[0] if len(lines) == 1 and len(text) < WIDTH - 6 else "\n".join(['""', *lines]))
