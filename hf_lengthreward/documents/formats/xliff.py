"""XLIFF 1.2 and 2.0. A unit that gets no new target stays byte for byte as it is."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from xml.etree.ElementTree import Element

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.markup.passage import Role
from hf_lengthreward.text.markup.syntaxes import ANY_MESSAGE
from hf_lengthreward.text.readers.xml import NEEDS_REVIEW, UNITS, XliffSegment, check_target_language, children, name_of

from .document import DocumentOptions, Result, Stored, Unit, with_unique_keys
from .file_text import Edit, FileText
from .xml import XmlFormat, with_attributes

_INHERITED = ("original", "translate", "locked", "maxwidth", "size-unit")
_OF_THE_HOLDER = ("approved", "state", "subState")  # the attributes in which it says how far its target has come


class Xliff(XmlFormat):
    noun, suffixes = "unit", ("xlf", "xliff")
    has_keys = holds_sources = updates_itself = True

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self._is_version_1 = self.root.get("version", "1").startswith("1")
        self._heads = children(self.root, "file") if self._is_version_1 else [self.root]  # these name the languages
        self._earlier: dict[str, XliffSegment] = {}
        for head in self._heads:
            check_target_language(file.name, head, options.languages.target)

    def check_root(self, name: str) -> None:
        if name != "xliff":
            raise InputError(f"{self.file.name} is not XLIFF, whose root is <xliff>")

    def follow(self, earlier: "Xliff") -> None:
        super().follow(earlier)
        self._earlier = {unit.key: segment for unit, (_, segment) in zip(earlier.units, earlier._segments, strict=True)}

    def find_units(self) -> Iterator[Unit]:
        if not (self._is_version_1 or self.root.get("trgLang") or self.options.languages.target):
            raise InputError(f"{self.file.name} has no trgLang, which its targets need: give --target-lang")
        return with_unique_keys(unit for unit, _ in self._segments)

    def write(self, results: Sequence[Result]) -> str:
        target = self.options.languages.target.tag
        unnamed = [head for head in self._heads if target and not head.get("target-language", head.get("trgLang"))]
        edits = [self.attribute_edit(head, {"target-language": target}) for head in unnamed if head is not self.root]
        for unit, (_, segment), result in zip(self.units, self._segments, results, strict=True):
            if isinstance(result, Stored) and result is not unit.translation:
                marks = {name: self._earlier[unit.key].holder.get(name) for name in _OF_THE_HOLDER}
                edits += self._filled(segment, result.raw, marks)
            elif not isinstance(result, Stored) and result.text:
                edits += self._translated(segment, result.text)
        return self.edited(edits, **{"trgLang": target} if self.root in unnamed else {})

    def work(self) -> Iterator[Hashable]:
        """An approval is work too, and so is a note."""
        for unit, (_, segment) in zip(self.units, self._segments, strict=True):
            if unit.translation:
                yield from ((unit.key, unit.translation.text, each) for each in {False, segment.is_approved})
        notes = (element for element in self.places if name_of(element) in ("note", "alt-trans"))
        yield from ("".join(note.itertext()) for note in notes)

    @cached_property
    def _segments(self) -> list[tuple[Unit, XliffSegment]]:
        found = []
        for element, inherited in self._units_in(self.root, {}):
            name, holders = element.get("id", ""), [element] if self._is_version_1 else children(element, "segment")
            for number, holder in enumerate(holders, 1):
                segment, several = XliffSegment(holder, self.places), len(holders) > 1
                unit = self._unit(segment, name + f"/{holder.get('id', number)}" * several, inherited)
                is_locked = inherited.get("translate") == "no" or inherited.get("locked") in ("true", "locked", "yes")
                if unit.translation and is_locked:
                    found.append((replace(unit, translation=replace(unit.translation, is_stale=False)), segment))
                elif unit.translation or (unit.source.strip() and not is_locked and not segment.is_approved):
                    found.append((replace(unit, limit=self._limit(element, segment, inherited, several)), segment))
            self.check_count(len(found))
        return found

    def _units_in(self, element: Element, inherited: Mapping[str, str]) -> Iterator[tuple[Element, Mapping[str, str]]]:
        own = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        if name_of(element) == "file" and not self._is_version_1:
            own["original"] = own.get("id", "")
        inherited = {**inherited, **{name: own[name] for name in _INHERITED if name in own}}
        if name_of(element) in UNITS:
            yield element, inherited
        for child in children(element, "file", "body", "group", *UNITS):
            yield from self._units_in(child, inherited)

    def _unit(self, segment: XliffSegment, name: str, inherited: Mapping[str, str]) -> Unit:
        (source, text), passage, offset = segment.texts(), segment.passage, self.places[segment.holder].start
        if segment.source is None:
            raise self.file.damaged(offset, f"unit {name} has no <source>")
        hidden = "".join(f"\0{token.name}" for token in passage.tokens if token.role is not Role.TEXT)
        key, stored = repr((inherited.get("original", ""), name)), None
        if text and segment.target is not None:
            stored = Stored(text, self.raw(segment.target), source + hidden, segment.is_final, segment.is_stale)
        place = f"unit {' '.join(name[:200].split())}"
        unit = Unit(place, source, key, syntax=ANY_MESSAGE, offset=offset, translation=stored)
        return replace(unit, hidden=hidden, can_hold=passage.accepts)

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

    def _translated(self, segment: XliffSegment, text: str) -> list[Edit]:
        assert segment.source is not None
        name = re.split(r"[\s/>]", self.start_tag(segment.source))[0][1:].removesuffix("source").removesuffix("seg-")
        tag = f"<{name}target>" if segment.target is None else re.sub(r"/>\Z", ">", self.start_tag(segment.target))
        marks = {"xml:space": segment.source.get("http://www.w3.org/XML/1998/namespace}space")}
        if self._is_version_1:
            marks |= {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
        target = (
            f"{with_attributes(tag, marks)}{self.spelled(segment.source, segment.passage.pieces(text))}</{name}target>"
        )
        return self._filled(
            segment, target, {} if self._is_version_1 else {"state": "translated", "subState": NEEDS_REVIEW}
        )

    def _filled(self, segment: XliffSegment, target: str, marks: Mapping[str, str | None]) -> list[Edit]:
        assert segment.source is not None
        if segment.target is None:
            end = self.places[segment.source].end
            edit = end, end, self.space_before(segment.source) + target
        else:
            edit = self.places[segment.target].start, self.places[segment.target].end, target
        return [self.attribute_edit(segment.holder, marks), edit]
