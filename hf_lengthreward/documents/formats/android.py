"""Android's resources: strings, arrays and plurals."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.markup.passage import Passage, Role, Token
from hf_lengthreward.text.markup.patterns import ANY_PRINTF
from hf_lengthreward.text.markup.plurals import plural_sources
from hf_lengthreward.text.markup.syntaxes import ANY_MESSAGE, PRINTF, guessed_syntax
from hf_lengthreward.text.readers.xml import COMMENT, ENTITY, children, content_tokens, name_of

from .document import UNREAD_ADVICE, DocumentOptions, Path, Result, Stored, Unit, step_of
from .file_text import Edit, FileText
from .keyed import Node
from .nested import is_for_millions
from .values import message_unit
from .xml import XmlFormat, with_attributes

_SYNTAX = re.compile(r'(?s)\\u([0-9a-fA-F]{4})|\\(.?)|"|[ \t\n\r]+')
_SPECIAL = r"""[\\"'\0-\x1f]|(?<= ) |[^\S \xa0\u2007\u202f]"""
_ESCAPES = {"n": "\n", "t": "\t"}
_SPELLINGS = {"\n": r"\n", "\t": r"\t", **{sign: "\\" + sign for sign in "\\\"'@?"}}
_REFERENCE = re.compile(r"\s*[@?]")  # to another resource


class AndroidResources(XmlFormat):
    """A node's `text` is its content as the file spells it, so that markup and references count."""

    noun, suffixes = "key", ("xml",)

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self._passages: dict[Node, tuple[Element, Passage]] = {}  # what each unit is translated from

    def check_root(self, name: str) -> None:
        if name != "resources":
            reason = ".xml files can be read only as Android's <resources>"
            raise InputError(f"{self.file.name} would be damaged, since {reason}: {UNREAD_ADVICE}")

    def read_tree(self) -> Node:
        resources = [self._resource(each) for each in self.root if each.tag not in (COMMENT, ENTITY)]
        return self.node(self.root, "", children=resources)

    def _resource(self, element: Element) -> Node:
        kind = element.get("type", "") if name_of(element) == "item" else name_of(element)
        step, items = "".join(map(step_of, _path(element))), children(element, "item")
        if kind == "string":
            node = self._string(element, step)
        elif kind == "string-array":
            strings = [self._string(item, step_of(at)) for at, item in enumerate(items)]
            node = self.node(element, step, children=strings, is_list=True)
        elif kind == "plurals":
            node = self.node(element, step, children=[self._string(i, f"\0{i.get('quantity', '')}") for i in items])
        else:  # a locale that lacks it gets the default's
            node = self.node(element, f"{step}#{kind}", is_optional=True)
        node.traits = ((kind, step),)
        node.is_dropped = "false" in (element.get("translatable"), self.root.get("translatable"))
        return node

    def _string(self, element: Element, step: str) -> Node:
        """One that is empty is a value, since a missing translation is left out."""
        is_reference = bool(_REFERENCE.match(element.text or ""))
        return self.node(element, step, text=self.content(element) or None, is_reference=is_reference)

    def find_units(self) -> Iterator[Unit]:
        for node in self.tree.children or ():
            path = _path(node.data)
            if node.children is None and not (node.is_dropped or node.is_optional):
                self._add_unit(node, path, node.data)
                node.is_optional = not node.units
            for at, item in enumerate(() if node.is_dropped else node.children or ()):
                self._add_unit(item, (*path, at) if node.is_list else path, node.data)
            if node.is_list:
                node.is_optional = not any(item.units for item in node.children or ())
            elif node.children:
                node.children = self._forms(node.children)
            yield from (unit for _, leaf in node.leaves() for unit in leaf.units)

    def _add_unit(self, node: Node, path: Path, resource: Element) -> None:
        """None for a reference, or a text that is empty or not to be translated."""
        element, passage = node.data, Passage(list(self._tokens(node.data)))
        if passage.source and not node.is_reference and element.get("translatable") != "false":
            is_format = resource.get("formatted") != "false"
            syntax = guessed_syntax("".join(element.itertext())) if is_format else ANY_MESSAGE
            unit = message_unit(path, passage.source, syntax, node.start, node.text or "")
            hidden = "".join(self.file.text[token.start : token.end] for token in passage.tokens)
            node.units = [replace(unit, hidden=hidden, can_hold=passage.accepts)]
            self._passages[node] = element, passage

    def _forms(self, items: list[Node]) -> list[Node]:
        """The target's forms. Those that the source lacks go before `other`."""
        own = {item.step[1:]: item for item in items if item.units}
        units, passages = {c: item.units[0] for c, item in own.items()}, {c: self._passages[i] for c, i in own.items()}
        # A plural's number is given to every form, so each is a format string if any is.
        syntax = PRINTF if any(unit.syntax is PRINTF for unit in units.values()) else ANY_MESSAGE
        forms, derived = {}, []
        if "other" in own and len(own) == len(items):
            forms = plural_sources({c: unit.source for c, unit in units.items()}, syntax, self.options.languages)
        for category, item in own.items():
            item.is_dropped = bool(forms) and category not in forms
        for category, (source, numbers) in (forms or {each: (each, ()) for each in own}).items():
            if (node := own.get(category)) is None:
                node = replace(own["other"], step=f"\0{category}", is_derived=True)
                node.is_optional = is_for_millions(numbers)
                derived.append(node)
            unit = replace(units[source], context=node.step, syntax=syntax, numbers=numbers)
            node.units, self._passages[node] = [replace(unit, is_derived=node.is_derived)], passages[source]
        return [each for item in items for each in (*(derived if item is own.get("other") else ()), item)]

    def filled(self, node: Node, results: Sequence[Result]) -> list[Edit]:
        edit = self._with_content(node.data, self, node, results[0])
        if node.is_derived:
            return [(node.start, node.end, with_attributes(edit[2], {"quantity": node.step[1:]}))]
        return [edit]

    def updated(self, old: Node, source: Any, new: Node, results: Sequence[Result], follows: bool) -> list[Edit]:
        is_kept = isinstance(results[0], Stored) and results[0].raw == old.text
        return [] if is_kept else [self._with_content(old.data, source, new, results[0])]

    def renamed(self, old: Node, source: Any, new: Node) -> Edit:
        return self.attribute_edit(old.data, {name: new.data.get(name) for name in ("name", "product")})

    def value(self, node: Node) -> str:
        return node.text or super().value(node)

    def spelling(self, node: Node) -> str:
        return node.text or ""

    def _with_content(self, element: Element, source: "AndroidResources", new: Node, result: Result) -> Edit:
        (unit,), (origin, passage), place = new.units, source._passages[new], self.places[element]
        content, tag = getattr(result, "raw", unit.raw), re.sub(r"\s*/>\Z", ">", self.start_tag(element))
        if not isinstance(result, Stored) and result.text not in ("", unit.source):
            content = source.spelled(origin, _escaped(passage.pieces(result.text)))
        if unit.syntax is not PRINTF and name_of(element) == "string" and result.text.count("%") > 1:
            tag = tag if content == unit.raw else with_attributes(tag, {"formatted": "false"})  # or it won't build
        end_tag = self.file.text[place.inner_end : place.end] or f"</{self.tag_name(element)}>"
        return place.start, place.end, tag + content + end_tag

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


def _path(resource: Element) -> Path:
    return (resource.get("name", ""), *filter(None, [resource.get("product")]))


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
