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

from .document import DocumentOptions, Format
from .file_text import Edit, FileText, character_offsets

_ENCODING = re.compile(r"""\s*<\?xml\s[^<>]{0,200}?encoding\s*=\s*["']([\w.-]+)""")
_ATTRIBUTE = regex.compile(r"""\s++([^\s=]++)\s*+=\s*+("[^"]*+"|'[^']*+')""")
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


class XmlFormat(Format):
    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self.places: dict[Element, Place] = {}
        self.root = self._parsed()
        self._namespaces: dict[str, str] = {}  # those that an earlier output declares

    @staticmethod
    def declared_encoding(head: bytes) -> str | None:
        found = _ENCODING.match(head.decode("latin-1"))
        return found[1] if found and not found[1].lower().startswith("utf") else None

    @abstractmethod
    def check_root(self, name: str) -> None:
        """Refuse a file whose root is not this format's, before the rest of it is parsed."""

    def follow(self, earlier: Any) -> None:
        self._namespaces = earlier._declared_namespaces()

    def raw(self, element: Element) -> str:
        return self.file.text[self.places[element].start : self.places[element].end]

    def content(self, element: Element) -> str:
        return self.file.text[self.places[element].inner_start : self.places[element].inner_end]

    def start_tag(self, element: Element) -> str:
        return self.file.text[self.places[element].start : self.places[element].inner_start]

    def space_before(self, element: Element) -> str:
        """Its line break and indentation."""
        above = self.file.text[max(self.places[element].start - 200, 0) : self.places[element].start]
        return above[max(len(above.rstrip()), above.rfind("\n")) :]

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

    def edited(self, edits: list[Edit], **of_root: str) -> str:
        """A translation that is kept from an earlier output may need one of its namespaces."""
        missing = self._namespaces.keys() - self._declared_namespaces().keys()
        of_root |= {name: self._namespaces[name] for name in sorted(missing)}
        edits = [*edits, self.attribute_edit(self.root, of_root)]
        if (found := _ENCODING.match(self.file.text)) and found[1].lower() != "utf-8":
            edits = [*edits, (*found.span(1), "UTF-8")]
        return self.file.mark + self.file.edited(edits)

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
