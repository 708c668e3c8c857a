"""What the XML formats share: elements with their places in the file. No entity is expanded or fetched."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr, unescape

import regex

from hf_lengthreward.text.markup.passage import Token
from hf_lengthreward.text.readers.xml import COMMENT, ENTITY, Place

from .document import DocumentOptions
from .file_text import Edit, FileText, character_offsets
from .keyed import Keyed, Node

_ENCODING = re.compile(r"""\s*<\?xml\s[^<>]{0,200}?encoding\s*=\s*["']([\w.-]+)""")
_ATTRIBUTE = regex.compile(r"""\s++([^\s=]++)\s*+=\s*+("[^"]*+"|'[^']*+')""")
_COMMENT = re.compile(r"[ \t]*<!--(?:(?!-->).)*-->(?=[ \t]*\n)")
_START_TAG = regex.compile(rf"(?P<head><[^\s/>]++(?:{_ATTRIBUTE.pattern})*+)\s*+/?>")


def with_attributes(tag: str, values: Mapping[str, str | None]) -> str:
    """A start tag, and whatever follows it, with these values. None takes an attribute out."""
    head, left = _START_TAG.match(tag)["head"], dict(values)

    def changed(found: re.Match[str]) -> str:
        if found[1] not in left:
            return found[0]
        return "" if (value := left.pop(found[1])) is None else found[0].removesuffix(found[2]) + quoteattr(value)

    kept = _ATTRIBUTE.sub(changed, head)
    return kept + "".join(f" {name}={quoteattr(value)}" for name, value in left.items() if value) + tag[len(head) :]


class XmlFormat(Keyed):
    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self.places: dict[Element, Place] = {}
        self.root = self._parsed()

    @staticmethod
    def declared_encoding(head: bytes) -> str | None:
        found = _ENCODING.match(head.decode("latin-1"))
        return found[1] if found and not found[1].lower().startswith("utf") else None

    @abstractmethod
    def check_root(self, name: str) -> None:
        """Refuse a file whose root is not this format's, before the rest of it is parsed."""

    def node(self, element: Element, step: str, **fields: Any) -> Node:
        """It takes in a comment that follows on its line."""
        start, *_, end = self.places[element]
        comment = _COMMENT.match(self.file.text, end)
        return Node(step, start, comment.end() if comment else end, element, **fields)

    def raw(self, element: Element) -> str:
        return self.file.text[self.places[element].start : self.places[element].end]

    def content(self, element: Element) -> str:
        return self.file.text[self.places[element].inner_start : self.places[element].inner_end]

    def start_tag(self, element: Element) -> str:
        return self.file.text[self.places[element].start : self.places[element].inner_start]

    def separator_in(self, parent: Node) -> str:
        if parent.children:
            return self.space_before(parent.children[-1].start)
        return f"{self._margin(parent)}    "

    def first_entries(self, parent: Node, entries: str) -> Edit:
        place, entries = self.places[parent.data], self.separator_in(parent) + entries + self._margin(parent)
        if place.inner_start == place.end:  # it is written as <name/>
            return place.end - 2, place.end, f">{entries}</{self.tag_name(parent.data)}>"
        return place.inner_start + len(self.content(parent.data).rstrip()), place.inner_end, entries

    def _margin(self, node: Node) -> str:
        return "\n" + self.space_before(node.start).partition("\n")[2]

    def tag_name(self, element: Element) -> str:
        """With its prefix."""
        return re.split(r"[\s/>]", self.start_tag(element), maxsplit=1)[0][1:]

    def attribute_edit(self, element: Element, values: Mapping[str, str | None]) -> Edit:
        return *self.places[element][:2], with_attributes(self.start_tag(element), values)

    def spelled(self, source: Element, pieces: Sequence[str | Token]) -> str:
        """The content of the translation of `source`. It is in CDATA if that is."""
        if not len(source) and self.content(source).strip().startswith("<![CDATA["):
            return "<![CDATA[" + "".join(map(str, pieces)).replace("]]>", "]]]]><![CDATA[>") + "]]>"
        return "".join(
            escape(each, {"\r": "&#13;"}) if isinstance(each, str) else self.file.text[each.start : each.end]
            for each in pieces
        )

    def finishing(self, source: Any, edits: Sequence[Edit], in_utf8: bool) -> list[Edit]:
        """An entry that came from the input may need one of its namespaces."""
        own, values = self._declared_namespaces(), self.root_attributes()
        for name, value in source._declared_namespaces().items():
            if name not in own and any(f"{name[len('xmlns:') :]}:" in new for *_, new in edits):
                values[name] = value
        end = self.places[self.root].start + len(head := _START_TAG.match(self.start_tag(self.root))["head"])
        done = [(self.places[self.root].start, end, with_attributes(f"{head}>", values)[:-1])]
        if in_utf8 and (found := _ENCODING.match(self.file.text)) and found[1].lower() != "utf-8":
            done.append((*found.span(1), "UTF-8"))
        return done

    def root_attributes(self) -> dict[str, str]:
        """Those that a translation must add."""
        return {}

    def _declared_namespaces(self) -> dict[str, str]:
        attributes = _ATTRIBUTE.findall(self.start_tag(self.root))
        return {name: unescape(value[1:-1]) for name, value in attributes if name.startswith("xmlns:")}

    def _parsed(self) -> Element:
        text, builder, opened = self.file.text, TreeBuilder(), list[tuple[int, int]]()
        parser, offsets = expat.ParserCreate(namespace_separator="}"), character_offsets(text)

        def start(tag: str, attributes: dict[str, str]) -> None:
            if not opened:
                self.check_root(tag.rpartition("}")[2])
            opened.append(_START_TAG.match(text, offsets[parser.CurrentByteIndex]).span())
            self.check_depth(len(opened), opened[-1][0])
            builder.start(tag, attributes)

        def end(tag: str) -> None:
            (first, inner), at = opened.pop(), offsets[parser.CurrentByteIndex]
            last = (inner, inner) if text[inner - 2] == "/" else (at, text.index(">", at) + 1)
            self.places[builder.end(tag)] = Place(first, inner, *last)

        def other(raw: str) -> None:
            """With a handler for these, the parser leaves entities as they are."""
            if opened and raw.startswith(("<!--", "<?", "&")):
                at, tag = offsets[parser.CurrentByteIndex], ENTITY if raw[0] == "&" else COMMENT
                builder.start(tag, {})
                builder.data(raw)
                self.places[builder.end(tag)] = Place(at, *[at + len(raw)] * 3)

        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.DefaultHandler = builder.data, other
        try:
            parser.Parse(text, True)
        except expat.ExpatError as error:
            if not opened and not self.places and error.lineno == 1:  # it may be no XML at all
                self.check_root("")
            at = self.file.line_starts[min(error.lineno, len(self.file.line_starts)) - 1]
            raise self.file.damaged(at, f"not valid XML ({expat.ErrorString(error.code)})") from None
        return builder.close()
