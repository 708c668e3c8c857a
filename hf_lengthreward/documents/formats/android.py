"""Android's resources: strings, arrays and plurals."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple
from xml.etree.ElementTree import Element

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.plurals import CATEGORIES
from hf_lengthreward.text.markup.passage import Passage, Role, Token
from hf_lengthreward.text.markup.patterns import ANY_PRINTF
from hf_lengthreward.text.markup.plurals import plural_sources
from hf_lengthreward.text.markup.syntaxes import ANY_MESSAGE, PRINTF, guessed_syntax
from hf_lengthreward.text.readers.xml import children, content_tokens, name_of

from .document import UNREAD_ADVICE, DocumentOptions, Path, Result, Stored, Unit, key_unit, with_unique_keys
from .file_text import Edit, FileText
from .xml import XmlFormat, with_attributes

_SYNTAX = re.compile(r'(?s)\\u([0-9a-fA-F]{4})|\\(.?)|"|[ \t\n\r]+')
_SPECIAL = r"""[\\"'\0-\x1f]|(?<= ) |[^\S \xa0\u2007\u202f]"""
_ESCAPES = {"n": "\n", "t": "\t"}
_SPELLINGS = {"\n": r"\n", "\t": r"\t", **{sign: "\\" + sign for sign in "\\\"'@?"}}
_REFERENCE = re.compile(r"\s*[@?]")  # to another resource


class _Text(NamedTuple):
    unit: Unit
    element: Element
    passage: Passage
    plural: Element | None = None  # if its items are to be replaced by the target's


class AndroidResources(XmlFormat):
    noun, suffixes, has_keys = "key", ("xml",), True

    def check_root(self, name: str) -> None:
        if name != "resources":
            reason = ".xml files can be read only as Android's <resources>"
            raise InputError(f"{self.file.name} would be damaged, since {reason}: {UNREAD_ADVICE}")

    def find_units(self) -> Iterator[Unit]:
        return with_unique_keys(unit for unit, *_ in self._texts)

    def write(self, results: Sequence[Result]) -> str:
        edits, plurals = list[Edit](), dict[Element, dict[str, str]]()
        for (unit, element, passage, plural), result in zip(self._texts, results, strict=True):
            content, tag = getattr(result, "raw", unit.raw), self.start_tag(element)
            if not isinstance(result, Stored) and result.text not in ("", unit.source):
                content = self.spelled(element, _escaped(passage.pieces(result.text)))
            if unit.syntax is not PRINTF and name_of(element) == "string" and result.text.count("%") > 1:
                tag = tag if content == unit.raw else with_attributes(tag, {"formatted": "false"})  # or it won't build
            whole = tag + content + self.file.text[slice(*self.places[element][2:])]
            if plural is None:
                edits.append((self.places[element].start, self.places[element].end, whole))
            else:
                category = unit.context.lstrip("\0")
                plurals.setdefault(plural, {})[category] = with_attributes(whole, {"quantity": category})
        return self.edited([*edits, *(edit for each in plurals.items() for edit in self._plural_edits(*each))])

    def as_output(self, file: FileText) -> "AndroidResources":
        """With no language, each item of a plural is a unit as it stands."""
        return AndroidResources(file, DocumentOptions())

    def translations(self) -> dict[str, Stored]:
        """References such as @string/other count too: a person may have put one in place of a translation."""
        strings = {(each.get("name", ""),): self.content(each) for each in children(self.root, "string")}
        references = (
            key_unit(path, raw, ANY_MESSAGE, 0, raw) for path, raw in strings.items() if _REFERENCE.match(raw)
        )
        return {unit.key: Stored(unit.raw, unit.raw) for unit in references} | super().translations()

    @cached_property
    def _texts(self) -> list[_Text]:
        texts = []
        for resource in self.root if self.root.get("translatable") != "false" else ():
            name, items = resource.get("name", ""), children(resource, "item")
            path = (name, resource.attrib["product"]) if "product" in resource.attrib else (name,)
            if resource.get("translatable") == "false":
                continue
            if name_of(resource) == "string" or (name_of(resource), resource.get("type")) == ("item", "string"):
                texts += self._text(path, resource)
            elif name_of(resource) == "string-array":
                texts += [each for at, item in enumerate(items) for each in self._text((*path, at), item, resource)]
            elif name_of(resource) == "plurals":
                texts += self._forms(path, resource, items)
            self.check_count(len(texts))
        return texts

    def _text(self, path: Path, element: Element, group: Element | None = None) -> list[_Text]:
        """Nothing for a reference, or a text that is empty or not to be translated."""
        raw, passage = self.content(element), Passage(list(self._tokens(element)))
        if not passage.source or _REFERENCE.match(element.text or "") or element.get("translatable") == "false":
            return []
        is_format = (element if group is None else group).get("formatted") != "false"
        syntax = guessed_syntax("".join(element.itertext())) if is_format else ANY_MESSAGE
        unit = key_unit(path, passage.source, syntax, self.places[element].start, raw)
        hidden = "".join(self.file.text[token.start : token.end] for token in passage.tokens)
        return [_Text(replace(unit, hidden=hidden, can_hold=passage.accepts), element, passage)]

    def _forms(self, path: Path, plural: Element, items: list[Element]) -> Iterator[_Text]:
        texts = {item.get("quantity", ""): each for item in items for each in self._text(path, item, plural)}
        # A plural's number is given to every form, so each is a format string if any is.
        syntax = PRINTF if any(unit.syntax is PRINTF for unit, *_ in texts.values()) else ANY_MESSAGE
        sources, forms = {category: unit.source for category, (unit, *_) in texts.items()}, {}
        if "other" in texts and len(texts) == len(items):
            forms = plural_sources(sources, syntax, self.options.languages)
        for category, (source, numbers) in (forms or {each: (each, ()) for each in texts}).items():
            unit, item, passage, _ = texts[source]
            unit = replace(unit, key=f"{unit.key}\0{category}", context=f"\0{category}", syntax=syntax, numbers=numbers)
            yield _Text(replace(unit, is_derived=category not in texts), item, passage, plural if forms else None)

    def _plural_edits(self, plural: Element, forms: dict[str, str]) -> Iterator[Edit]:
        """The forms that the source lacks go before `other`."""
        items = {item.get("quantity"): item for item in children(plural, "item")}
        for category, item in items.items():
            space, place = self.space_before(item), self.places[item]
            own = [each for each in CATEGORIES if each == category or (category == "other" and each not in items)]
            yield place.start - len(space), place.end, "".join(space + forms[each] for each in own if each in forms)

    def _tokens(self, element: Element) -> Iterator[Token]:
        """White space is one space, and none at the edges, unless it is between quotation marks."""
        tokens, is_quoted = list(content_tokens(element, self.places, _read)), False

        def unescaped(is_first: bool, is_last: bool, found: re.Match[str]) -> str:
            nonlocal is_quoted
            if found[0] == '"':
                is_quoted = not is_quoted
                return ""
            if found[0].isspace():
                is_edge = (is_first and not found.start()) or (is_last and found.end() == len(found.string))
                return found[0] if is_quoted else " " * (not is_edge)
            return chr(int(found[1], 16)) if found[1] else _ESCAPES.get(found[2], found[2])

        for at, token in enumerate(tokens, 1):
            if token.role is Role.TEXT:  # two escapes may be the halves of one character
                text = _SYNTAX.sub(partial(unescaped, at == 1, at == len(tokens)), token.text)
                yield replace(token, text=text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
            else:  # the model is shown the placeholder that xliff:g marks, so that a plural's number is found
                yield replace(token, text=token.name) if re.fullmatch(ANY_PRINTF, token.name) else token


def _read(element: Element) -> tuple[Role | None, str]:
    if name_of(element) == "g":
        return Role.WORD, element.text or ""
    return Role.BREAK if element.tag == "br" else None, element.tag


def _escaped(pieces: list[str | Token]) -> list[str | Token]:
    def escape(sign: re.Match[str]) -> str:
        return _SPELLINGS.get(sign[0]) or f"\\u{ord(sign[0]):04x}"

    def escaped(at: int, text: str) -> str:
        edges = ["^[@? ]"] * (at == 1) + [r" \Z"] * (at == len(pieces))
        return re.sub("|".join([_SPECIAL, *edges]), escape, text)

    return [escaped(at, each) if isinstance(each, str) else each for at, each in enumerate(pieces, 1)]
