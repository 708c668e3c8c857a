"""What XLIFF 1.2 and 2.0 say of one source and its target. A memory reads these too, with no places."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from xml.etree.ElementTree import Element

from ..errors import InputError
from ..language import Language
from ..markup.passage import Passage, Role, Token
from .xml import Place, content_tokens, name_of

UNITS = ("trans-unit", "unit")
NEEDS_REVIEW = "mt:needs-review"  # as a subState, since 2.0 has no such state

_NO_TRANSLATION = ("new", "needs-translation", "initial")
_SIDES = {"bx": Role.OPENS, "bpt": Role.OPENS, "sc": Role.OPENS, "sm": Role.OPENS}
_SIDES |= {"ex": Role.CLOSES, "ept": Role.CLOSES, "ec": Role.CLOSES, "em": Role.CLOSES}
_ANGULAR = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")  # the id of the placeholder for a tag


@dataclass
class XliffSegment:
    holder: Element  # <trans-unit> in 1.2, <segment> in 2.0
    places: Mapping[Element, Place]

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
        return iter(()) if element is None else content_tokens(element, self.places, _read)


def check_target_language(name: str, element: Element, target: Language) -> None:
    """`element` is <file> in 1.2, and the root in 2.0."""
    for attribute in ("target-language", "trgLang"):
        if target and (own := Language.of(element.get(attribute))) and own.code != target.code:
            reason = f'it has {attribute}="{element.get(attribute)}", and the target language is {target.tag!r}'
            raise InputError(f"{name} is for another language: {reason}")


def _read(code: Element) -> tuple[Role | None, str]:
    """A code has the same name in a source and in its target."""
    kind, name = name_of(code), code.get("rid") or code.get("startRef") or code.get("id") or code.get("mid", "")
    if code.get("mtype") == "seg":
        return None, f"seg {name}"
    if side := kind in ("x", "ph") and _ANGULAR.fullmatch(name):
        return Role.OPENS if side[1] == "START" else Role.CLOSES, side[2]
    if code.get("ctype") == "lb" or code.get("subType") == "xlf:lb":
        return Role.BREAK, name
    if kind in ("g", "pc", "mrk") and code.get("mtype") != "protected" and code.get("translate") != "no":
        return None, name
    return _SIDES.get(kind, Role.ASIDE if kind == "it" else Role.WORD), name
