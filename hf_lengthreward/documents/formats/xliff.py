"""XLIFF 1.2 and 2.0. A unit that gets no new target stays byte for byte as it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any
from xml.etree.ElementTree import Element

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.markup.syntaxes import ANY_MESSAGE
from hf_lengthreward.text.readers.xml import (
    NEEDS_REVIEW,
    UNITS,
    XliffSegment,
    check_target_language,
    children,
    name_of,
    still_open,
)

from .document import DocumentOptions, Result, Stored, Unit, step_of
from .file_text import Edit, FileText
from .keyed import Node
from .xml import XmlFormat, with_attributes

_INHERITED = ("translate", "locked", "maxwidth", "size-unit")
_OF_THE_HOLDER = ("approved", "state", "subState")  # the attributes in which it says how far its target has come
_LANGUAGES = (("source-language", "srcLang"), ("target-language", "trgLang"))  # in 1.2, and in 2.0
_AS_IT_IS = Stored("", "")  # the output has translated the unit in its own way

_Marked = tuple[str, dict[str, str | None]]  # a <target>, and the attributes for its holder


class Xliff(XmlFormat):
    noun, suffixes = "unit", ("xlf", "xliff")
    holds_sources = updates_itself = True

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self._is_version_1 = self.root.get("version", "1").startswith("1")
        self._heads = children(self.root, "file") if self._is_version_1 else [self.root]  # these name the languages
        self._segments: dict[Node, list[XliffSegment]] = {}  # those of its units
        # A template may name the source's language twice, with copies for targets. Those are no translations.
        self._is_template = bool(self._heads) and all(map(self._is_its_own_target, self._heads))
        for head in () if self._is_template else self._heads:
            check_target_language(file.name, head, options.languages.target)

    def _is_its_own_target(self, head: Element) -> bool:
        source, own = (Language.of(head.get(one) or head.get(two)) for one, two in _LANGUAGES)
        return bool(
            own and (wanted := self.options.languages.target) and own.is_like(source) and not own.is_like(wanted)
        )

    def check_root(self, name: str) -> None:
        if name != "xliff":
            raise InputError(f"{self.file.name} is not XLIFF, whose root is <xliff>")

    def find_units(self) -> Iterator[Unit]:
        if not (self._is_version_1 or self.root.get("trgLang") or self.options.languages.target):
            raise InputError(f"{self.file.name} has no trgLang, which its targets need: give --target-lang")
        return super().find_units()

    def read_tree(self) -> Node:
        return self._node(self.root, "", {})

    def _node(self, element: Element, step: str, inherited: Mapping[str, str]) -> Node:
        own = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        inherited = {**inherited, **{name: own[name] for name in _INHERITED if name in own}}
        if name_of(element) in UNITS:
            return self._unit_node(element, inherited)
        nodes = []
        for at, child in enumerate(children(element, "file", "body", "group", *UNITS)):
            kind, name = name_of(child), child.get("id") or child.get("original") or child.get("resname", "")
            node = self._node(child, step_of(name) if kind == "group" else step_of(at) * bool(at), inherited)
            node.traits = node.traits or ((kind, name), kind if kind == "file" else None)  # a tool may rename a file
            nodes.append(node)
        return self.node(element, step, children=nodes)

    def _unit_node(self, element: Element, inherited: Mapping[str, str]) -> Node:
        name, holders = element.get("id", ""), [element] if self._is_version_1 else children(element, "segment")
        is_locked = inherited.get("translate") == "no" or inherited.get("locked") in ("true", "locked", "yes")
        found, several, opened = [], len(holders) > 1, {}
        if several:  # a marker may reach over segments
            parts = children(element, "segment", "ignorable")
            opened = dict(
                zip(
                    parts,
                    accumulate(parts, lambda ids, part: still_open(part, ids), initial=frozenset[str]()),
                    strict=False,
                )
            )
        for number, holder in enumerate(holders, 1):
            segment = XliffSegment(holder, self.places, opened.get(holder, frozenset()))
            unit = self._unit(segment, name + f"/{holder.get('id', number)}" * several)
            # A target that is approved stays, even if it is empty.
            is_settled = is_locked or (segment.is_approved and segment.target is not None and not self._is_template)
            if unit.translation and is_locked:
                found.append((replace(unit, translation=replace(unit.translation, is_stale=False)), segment))
            elif unit.translation or (unit.source.strip() and not is_settled):
                found.append((replace(unit, limit=self._limit(element, segment, inherited, several)), segment))
        node = self.node(element, step_of(name), units=[unit for unit, _ in found], source=self._source(element))
        node.text = "\n".join(unit.translation.text for unit in node.units if unit.translation)
        node.traits = (name, node.source), node.source, name
        self._segments[node] = [segment for _, segment in found]
        check_in()
        self.check_count(len(self._segments))
        return node

    def _source(self, element: Element) -> str:
        """The same however a tool has segmented or indented it."""
        holders = [element] if self._is_version_1 else children(element, "segment", "ignorable")
        return " ".join("".join(_outline(source) for each in holders for source in children(each, "source")).split())

    def _unit(self, segment: XliffSegment, name: str) -> Unit:
        (source, text), offset = segment.texts(), self.places[segment.holder].start
        if segment.source is None:
            raise self.file.damaged(offset, f"unit {name} has no <source>")
        stored = None
        if text and segment.target is not None and not self._is_template:
            marks = tuple(map(segment.holder.get, _OF_THE_HOLDER))
            stored = Stored(text, self.raw(segment.target), segment.is_final, segment.is_stale, marks)
        place, can_hold = f"unit {' '.join(name[:200].split())}", segment.passage.accepts
        return Unit(place, source, syntax=ANY_MESSAGE, offset=offset, translation=stored, can_hold=can_hold)

    def filled(self, node: Node, results: Sequence[Result]) -> list[Edit]:
        edits = []
        for unit, segment, result in zip(node.units, self._segments[node], results, strict=True):
            if result.text and result != unit.translation:
                edits += self._with_target(segment, *self._target(segment, result, self, segment))
        return edits

    def stored(self, old: Node, new: Node) -> list[Stored | None]:
        if len(old.units) == len(new.units):
            return [unit.translation for unit in old.units]
        is_done = old.source == new.source and (old.text or not old.units)  # in other segments, or settled as empty
        return [_AS_IT_IS if is_done else None] * len(new.units)

    def updated(self, old: Node, source: Any, new: Node, results: Sequence[Result], follows: bool) -> list[Edit]:
        name = {"id": new.data.get("id")} if old.data.get("id") != new.data.get("id") else {}
        is_same = old.source == new.source
        if is_same and all(each in (_AS_IT_IS, None) for each in _unless_own(results, old)):
            return [self.attribute_edit(old.data, name)] * bool(name)
        if len(old.units) != len(new.units):
            return [(old.start, old.end, source.translated(new, {new: results}))]
        edits = [] if self._is_version_1 else [self.attribute_edit(old.data, name)]
        pairs = zip(self._segments[old], source._segments[new], _unless_own(results, old), strict=True)
        for segment, origin, result in pairs:
            if result is None and is_same:
                continue
            if result is None:  # a person's text, which now stands under another source
                target, marks = self._for_review(self.raw(segment.target))  # type: ignore[arg-type]
            else:
                target, marks = self._target(segment, result, source, origin)
            edits += self._with_target(segment, target, marks | (name if self._is_version_1 else {}))
            if not is_same:
                edits += self._with_source(segment, source, origin)
        return edits

    def _with_source(self, segment: XliffSegment, source: "Xliff", origin: XliffSegment) -> list[Edit]:
        """In 1.2, a <seg-source> goes with its <source>."""
        (first, *rest), new = (children(each.holder, "source", "seg-source") for each in (segment, origin))
        start, end = self.places[first].start, self.places[[first, *rest][-1]].end
        return [(start, end, self.space_before(start).join(map(source.raw, new)))]

    def finishing(self, source: Any, edits: Sequence[Edit], in_utf8: bool) -> list[Edit]:
        heads = self._heads if self._is_version_1 else ()
        named = [self.attribute_edit(head, self._language(head, "target-language")) for head in heads]
        return [*named, *super().finishing(source, edits, in_utf8)]

    def root_attributes(self) -> dict[str, str]:
        return {} if self._is_version_1 else self._language(self.root, "trgLang")

    def _language(self, head: Element, name: str) -> dict[str, str]:
        target = self.options.languages.target
        return {name: target.tag} if target and (self._is_template or not head.get(name)) else {}

    def _limit(self, unit: Element, segment: XliffSegment, inherited: Mapping[str, str], several: bool) -> int | None:
        """The most characters for a translation. It is raised by the size of the tags, which users will not see.

        A width with no unit is in pixels by the standard, but most tools mean characters. No more would fit either way.
        """
        sizes = [value for name, value in unit.attrib.items() if name.endswith("}sizeRestriction")]
        if sizes and not several and self._counts_characters:
            size = sizes[0].rpartition(",")[2]
        else:
            size = inherited.get("maxwidth", "") if inherited.get("size-unit", "char") in ("char", "glyph") else ""
        if not re.fullmatch(r"\d{1,9}", size := size.strip()):
            return None
        seen = sum(len(token.text) for token in segment.passage.tokens)
        return max(int(size) + len(segment.passage.source) - seen, 1)

    @cached_property
    def _counts_characters(self) -> bool:
        return any(element.get("generalProfile") == "xliff:codepoints" for element in self.places)

    def _target(self, segment: XliffSegment, result: Result, source: "Xliff", origin: XliffSegment) -> _Marked:
        """The <target> for a segment of this file, with the inline codes of `origin` in `source`."""
        if isinstance(result, Stored):
            return result.raw, dict(zip(_OF_THE_HOLDER, result.marks, strict=True))
        if not result.text:
            return "", dict.fromkeys(_OF_THE_HOLDER)
        assert segment.source is not None and origin.source is not None
        name = self.tag_name(segment.source).removesuffix("source").removesuffix("seg-") + "target"
        tag = f"<{name}>" if segment.target is None else re.sub(r"/>\Z", ">", self.start_tag(segment.target))
        tag = with_attributes(tag, {"xml:space": origin.source.get("http://www.w3.org/XML/1998/namespace}space")})
        target, marks = self._for_review(
            f"{tag}{source.spelled(origin.source, origin.passage.pieces(result.text))}</{name}>"
        )
        return with_attributes(target, {"state-qualifier": "mt-suggestion"} if self._is_version_1 else {}), marks

    def _for_review(self, target: str) -> _Marked:
        if self._is_version_1:
            return with_attributes(target, {"state": "needs-review-translation"}), {"approved": None}
        return target, {"state": "translated", "subState": NEEDS_REVIEW}

    def _with_target(self, segment: XliffSegment, target: str, marks: Mapping[str, str | None]) -> list[Edit]:
        assert segment.source is not None
        if segment.target is None:
            start, *_, end = self.places[segment.source]
            edit = end, end, target and self.space_before(start) + target
        else:
            edit = self.places[segment.target].start, self.places[segment.target].end, target
        return [self.attribute_edit(segment.holder, marks), edit]


def _outline(element: Element) -> str:
    """Its text, with the ids of its inline codes."""
    inner = (f"<{each.get('id', '')}>{_outline(each)}</>{each.tail or ''}" for each in element)
    return (element.text or "") + "".join(inner)


def _unless_own(results: Sequence[Result], old: Node) -> list[Result | None]:
    """None for each translation that the entry has already."""
    own = [unit.translation for unit in old.units] if len(old.units) == len(results) else [None] * len(results)
    return [None if result == stored else result for result, stored in zip(results, own, strict=True)]
