"""Every kind of protected text: how it is found, how it gets through the model, how it is checked, and its flag."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import regex

from ..language import NEUTRAL, Language
from . import checks, icu, patterns, placeholders
from .spans import Carried, Comparison, Flag, Kind, Span, covered

_FAITHFUL = "To repair placeholders, tags, numbers and signs, add --faithful."
_UNKNOWN_TOKEN = Flag("unknown_token", "characters were lost to the unknown token")
_PLACEHOLDER = Flag("placeholder", "a placeholder, address or piece of code was lost or changed", _FAITHFUL)
_TAG = Flag("tag", "a tag or entity was lost or changed", _FAITHFUL)
_NUMBER = Flag("number", "a number or date was lost, changed or added", _FAITHFUL)

# Where two patterns match at one place, the earlier kind wins. A summary lists the flags in this order too.
KINDS = (
    HOLE := Kind("hole", _UNKNOWN_TOKEN, Carried.NOT, checks.no_holes, always=True),
    LACKING := Kind("lacking", _UNKNOWN_TOKEN, Carried.SHOWN, checks.in_any_case),
    PROTECTED := Kind("protected", _PLACEHOLDER, Carried.HIDDEN, checks.as_often, always=True),
    SYNTAX := Kind("syntax", _PLACEHOLDER, Carried.HIDDEN, checks.as_often, patterns.SYNTAX),
    Kind("code", _PLACEHOLDER, Carried.HIDDEN, checks.as_often, patterns.CODE),
    TAG := Kind("tag", _TAG, Carried.HIDDEN, checks.as_often, patterns.TAG, accepts=patterns.is_tag),
    Kind("address", _PLACEHOLDER, Carried.HIDDEN, checks.as_whole_address, patterns.ADDRESS),
    PLACEHOLDER := Kind(
        "placeholder",
        _PLACEHOLDER,
        Carried.HIDDEN,
        checks.in_order,
        placeholders.PLACEHOLDERS,
        accepts=placeholders.is_placeholder,
    ),
    Kind("identifier", _PLACEHOLDER, Carried.HIDDEN, checks.as_often, patterns.IDENTIFIER),
    Kind(
        "entity",
        _TAG,
        Carried.SPELLED,
        checks.as_sign,
        patterns.ENTITY,
        accepts=lambda found, _: html.unescape(found[0]) != found[0],
        spelled=html.unescape,
    ),
    Kind("escape", _TAG, Carried.SPELLED, checks.as_sign, patterns.ESCAPE, spelled=lambda text: text[1:]),
    Kind("number", _NUMBER, Carried.SHOWN, checks.by_value),
    Kind("new number", _NUMBER, Carried.NOT, checks.no_new_numbers),
    Kind("currency", Flag("currency", "a currency became another"), Carried.NOT, checks.same_currency),
    SIGN := Kind(
        "sign",
        Flag("symbol", "an emoji or sign was lost", _FAITHFUL),
        Carried.HIDDEN,
        checks.as_often,
        (patterns.SIGN,),
    ),
    TERM := Kind(
        "term",
        Flag("missing_term", "a term of the glossary lacks its translation"),
        Carried.TRANSLATED,
        checks.by_translation,
        always=True,
    ),
)

_BY_NAME = {kind.name: kind for kind in KINDS}
_ANY = regex.compile("|".join(f"(?P<{k.name}>{'|'.join(k.patterns)})" for k in KINDS if k.patterns), regex.V1)
_HINT = regex.compile(patterns.HINT)


def find_spans(text: str, language: Language = NEUTRAL, protect: Sequence[str | re.Pattern[str]] = ()) -> list[Span]:
    """In their order, with no overlap. The caller's patterns come first."""
    spans: list[Span] = []
    for start, end in sorted(match.span() for pattern in protect for match in re.finditer(pattern, text) if match[0]):
        if spans and start < spans[-1].end:
            spans[-1] = replace(spans[-1], end=max(end, spans[-1].end))
        else:
            spans.append(Span(start, end, PROTECTED))
    if _HINT.search(text):
        choices = icu.syntax_places(covered(text, spans, "\0"))
        spans += [Span(start, end, SYNTAX if parts_texts else PLACEHOLDER) for start, end, parts_texts in choices]
        spans += _by_pattern(covered(text, spans, "\v"), language)
    return sorted(spans, key=lambda span: span.start)


def lost_spans(texts: Comparison) -> list[Span]:
    return [span for kind in KINDS for span in kind.check(kind, texts)]


def _by_pattern(text: str, language: Language) -> Iterator[Span]:
    for part in regex.finditer(r"[^\v]+", text):
        for found in _ANY.finditer(text, *part.span()):
            kind = _BY_NAME[found.lastgroup]
            if kind.accepts is None or kind.accepts(found, language):
                yield Span(found.start(), found.end(), kind)
