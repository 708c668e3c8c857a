"""The XML files of translation tools: the segments of XLIFF 1.2 and 2.0, and the pairs of TMX."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse

from hf_lengthreward.errors import InputError

from ..language.language import NEUTRAL, Language, Languages
from ..markup.passage import Passage, Role, Token
from ..memory import Pair
from .lines import binary_file

MAX_DEPTH = 100  # levels of nesting
COMMENT, ENTITY = "!", "&"  # the tags of the elements that stand for a comment and for an entity
UNITS = ("trans-unit", "unit")
NEEDS_REVIEW = "mt:needs-review"  # as a subState, since 2.0 has no such state

_NO_TRANSLATION = ("new", "needs-translation", "initial")
_SIDES = {"bx": Role.OPENS, "bpt": Role.OPENS, "sc": Role.OPENS, "sm": Role.OPENS}
_SIDES |= {"ex": Role.CLOSES, "ept": Role.CLOSES, "ec": Role.CLOSES, "em": Role.CLOSES}
_PROTECTED = ("protected", "x-protected", "x-notrans")  # as the mtype of a <mrk> in 1.2
_ANGULAR = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")  # the id of the placeholder for a tag
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


class Place(NamedTuple):
    """The offsets of an element and of its content in a file's text."""

    start: int = 0
    inner_start: int = 0  # this and the next equal `end` if it is written as <name/>
    inner_end: int = 0
    end: int = 0


def name_of(element: Element) -> str:
    """Without its namespace."""
    return element.tag.rpartition("}")[2]


def children(element: Element, *names: str) -> list[Element]:
    return [child for child in element if name_of(child) in names]


def content_tokens(
    element: Element, places: Mapping[Element, Place], read: Callable[[Element], tuple[Role | None, str]]
) -> Iterator[Token]:
    """An element's text and inline codes. `read` gives a child's role and name; with no role, it wraps more text."""
    if element.text:
        yield Token(Role.TEXT, 0, 0, element.text)
    for child in element:
        role, name = {COMMENT: (Role.ASIDE, ""), ENTITY: (Role.WORD, child.text or "")}.get(child.tag) or read(child)
        start, inner_start, inner_end, end = places.get(child, Place())
        if role is None and (child.text or len(child)):
            yield Token(Role.OPENS, start, inner_start, name=name)
            yield from content_tokens(child, places, read)
            yield Token(Role.CLOSES, inner_end, end, name=name)
        else:
            yield Token(role or Role.ASIDE, start, end, name=name)
        if child.tail:
            yield Token(Role.TEXT, 0, 0, child.tail)


@dataclass
class XliffSegment:
    """One source and its target."""

    holder: Element  # <trans-unit> in 1.2, <segment> in 2.0
    places: Mapping[Element, Place]  # may be empty if the file will not be written again
    opened: frozenset[str] = frozenset()  # see `_segment_tokens`

    def __post_init__(self) -> None:
        parts = {name_of(child): child for child in self.holder}
        self.source, self.target = parts.get("seg-source", parts.get("source")), parts.get("target")
        self.is_version_1 = name_of(self.holder) == "trans-unit"
        marked = self.target if self.is_version_1 else self.holder
        self.state = "" if marked is None else marked.get("state", "")

    @cached_property
    def passage(self) -> Passage:
        return Passage(list(self._tokens(self.source)))

    def texts(self) -> tuple[str, str]:
        """Its source, and its translation or nothing. Many tools fill a new target with a copy of the source."""
        if self.source is not None and self.target is not None and not len(self.source) + len(self.target):
            source, text = self.source.text or "", self.target.text or ""
        else:
            source, tokens = self.passage.source, list(self._tokens(self.target))
            is_empty = all(token.is_blank or token.name.startswith("seg ") for token in tokens)
            text = "" if is_empty else self.passage.shown(tokens)
        return source, "" if not text.strip() or (self.is_stale and text.split() == source.split()) else text

    @property
    def is_approved(self) -> bool:
        return self.holder.get("approved") == "yes" or self.state in ("final", "signed-off", "reviewed")

    @property
    def is_stale(self) -> bool:
        return self.state in _NO_TRANSLATION and not self.is_approved

    @property
    def is_final(self) -> bool:
        doubted = self.holder.get("approved") == "no" or self.holder.get("subState") == NEEDS_REVIEW
        return self.is_approved or not (doubted or self.is_stale or self.state.startswith("needs-"))

    def _tokens(self, element: Element | None) -> Iterator[Token]:
        return iter(()) if element is None else _segment_tokens(element, self.places, self.opened)


def _segment_tokens(element: Element, places: Mapping[Element, Place], opened: Iterable[str] = ()) -> Iterator[Token]:
    """Those of a source or a target. What stands between <sm translate="no"/> and its <em/> is one code.

    `opened` has the ids of such markers in earlier segments of the unit, which have not ended yet.
    """
    inside, place = set(opened), places.get(element, Place())
    if not inside and not len(element):
        return content_tokens(element, places, _inline_code)
    starts = {each.get("id", "") for each in element.iter() if _starts_protection(each)}
    tokens, start, name = [], place.inner_start, min(inside, default="")
    for token in content_tokens(element, places, _inline_code):
        if token.role is Role.OPENS and token.name in starts:
            start, name = (start, name) if inside else (token.start, token.name)
            inside.add(token.name)
        elif not inside:
            tokens.append(token)
        elif token.role is Role.CLOSES and token.name in inside:
            inside.remove(token.name)
            tokens += [Token(Role.WORD, start, token.end, name=name)] * (not inside)
    return iter(tokens + [Token(Role.WORD, start, place.inner_end, name=name)] * bool(inside))


def still_open(holder: Element, opened: frozenset[str]) -> frozenset[str]:
    """`opened`, for the segment after this one."""
    codes = [each for source in children(holder, "source") for each in source.iter()]
    ended = {each.get("startRef") for each in codes if name_of(each) == "em"}
    return (opened | {each.get("id", "") for each in codes if _starts_protection(each)}) - ended


def _starts_protection(code: Element) -> bool:
    return name_of(code) == "sm" and _says_not_to_translate(code)


def _says_not_to_translate(code: Element) -> bool:
    """In 1.2, the attribute is that of another namespace, such as its:translate."""
    return any(name.rpartition("}")[2] == "translate" and value == "no" for name, value in code.attrib.items())


def check_target_language(name: str, element: Element, target: Language) -> None:
    """`element` is <file> in 1.2, and the root in 2.0."""
    for attribute in ("target-language", "trgLang"):
        if target and (own := Language.of(element.get(attribute))) and own.code != target.code:
            reason = f'it has {attribute}="{element.get(attribute)}", and the target language is {target.tag!r}'
            raise InputError(f"{name} is for another language: {reason}")


def _inline_code(code: Element) -> tuple[Role | None, str]:
    """Its role, and a name that is the same in a source and in its target."""
    kind, name = name_of(code), code.get("rid") or code.get("startRef") or code.get("id") or code.get("mid", "")
    if code.get("mtype") == "seg":
        return None, f"seg {name}"
    if side := kind in ("x", "ph") and _ANGULAR.fullmatch(name):
        return Role.OPENS if side[1] == "START" else Role.CLOSES, side[2]
    if code.get("ctype") == "lb" or code.get("subType") == "xlf:lb":
        return Role.BREAK, name
    if kind in ("g", "pc", "mrk") and code.get("mtype") not in _PROTECTED and not _says_not_to_translate(code):
        return None, name
    return _SIDES.get(kind, Role.ASIDE if kind == "it" else Role.WORD), name


def xliff_pairs(path: str, languages: Languages) -> Iterator[Pair]:
    """The final translations. Inline codes become simple tags, as they do when a file is translated."""
    for element in _elements(path):
        name = name_of(element)
        if name in ("trans-unit", "segment") and (segment := XliffSegment(element, {})).is_final:
            try:
                source, translation = segment.texts()
            except RecursionError:
                raise InputError(f"{path} is over the limit of {MAX_DEPTH} levels of nesting") from None
            yield source, None, translation
        if name in UNITS:
            element.clear()
        elif name in ("file", "xliff"):
            check_target_language(path, element, languages.target)


def tmx_pairs(path: str, languages: Languages) -> Iterator[Pair]:
    """An inline code holds the markup that it stands for, so a segment's text is the original one."""
    seen, found, targets = set[str](), False, set[Language]()

    @cache
    def places(codes: tuple[str, ...]) -> tuple[int | None, int | None]:
        """Which of a unit's variants are the source and the target, given their languages."""
        nonlocal languages
        own = list(map(Language.of, codes))
        languages = languages.or_else(Languages(*own[:1]))
        targets.update(each for each in own if each.code != languages.source.code)
        seen.update(codes)
        if not languages.target and len(targets) > 1:
            raise InputError(f"{path} has {', '.join(sorted(seen))}: give one of them as --target-lang")
        return _place(languages.source, own), _place(languages.target or next(iter(targets), NEUTRAL), own)

    for element in _elements(path):
        if element.tag.endswith(("tuv", "seg")):  # most elements
            continue
        if (name := name_of(element)) == "tu":
            variants = element.findall(f"{element.tag}v")  # in the same namespace, if there is one
            source, target = places(tuple(each.get(_XML_LANG) or each.get("lang", "") for each in variants))
            if source is not None and target is not None:
                found = True
                yield _segment(variants[source]), None, _segment(variants[target])
            element.clear()
        elif name == "header":
            languages = languages.or_else(Languages.of(element.get("srclang")))
    if seen and not found:
        wanted = f"from {languages.source.tag} into {languages.target.tag or 'another language'}"
        raise InputError(f"{path} has no pairs {wanted}: it has {', '.join(sorted(seen))}")


def _place(wanted: Language, variants: list[Language]) -> int | None:
    """The index of the variant in the wanted language. One for the same region is preferred."""
    same = [place for place, own in enumerate(variants) if own.is_like(wanted) and own.script == wanted.script]
    return min(same, key=lambda place: variants[place] != wanted, default=None)


def _segment(variant: Element) -> str:
    return "" if (segment := variant.find(f"{variant.tag[:-3]}seg")) is None else "".join(segment.itertext())


def _elements(path: str) -> Iterator[Element]:
    """This parser fetches nothing, and refuses entities that multiply."""
    with binary_file(path) as file:
        try:
            yield from (element for _, element in iterparse(file))
        except ParseError as error:
            raise InputError(f"{path} is not valid XML: {error}") from None
