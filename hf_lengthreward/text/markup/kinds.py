"""Every kind of protected text: how it is found, how it gets through the model, how it is checked, and its flag."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import regex

from ..language.language import NEUTRAL, Language
from ..language.numbers import changes_currency, invented_numbers, missing_numbers
from ..terms import missing_terms
from . import message as icu
from . import patterns
from .patterns import is_positional
from .spans import UNKNOWN, Carried, Comparison, Flag, Kind, Span, covered

# The checks of the kinds. Each yields the spans of its kind that a translation lost.


def as_often(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """It must come through letter for letter, as often as the source has it."""
    return _miscounted(kind, texts, lambda text, within: within.count(text))


def as_whole_address(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """One that goes on is another address."""
    return _miscounted(kind, texts, lambda text, within: len(re.findall(rf"{re.escape(text)}(?![A-Za-z0-9])", within)))


def as_sign(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """A translation has letters, quotation marks and apostrophes of its own, so those need not come through."""
    for span in as_often(kind, texts):
        character = kind.spelled(texts.source[span.start : span.end])
        if not character.isalpha() and character not in "\"'‘’“”«»\xad":
            yield span


def in_order(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """Placeholders such as %s and %d take their values in order, so they may not change places either."""
    yield from (lost := list(as_often(kind, texts)))
    ordered = [(span, text) for span, text in texts.of_kind(kind) if is_positional(text)]
    if not lost and len(distinct := {text for _, text in ordered}) > 1:
        found = re.findall("|".join(map(re.escape, sorted(distinct, key=len, reverse=True))), texts.output)
        yield from (span for (span, text), each in zip(ordered, found, strict=False) if text != each)


def in_any_case(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """For characters that the vocabulary lacks."""
    if spans := texts.of_kind(kind):
        source, output = texts.source.lower(), texts.output.lower()
        for span, _ in spans:
            if source.count(lacking := span.allowed[0].lower()) != output.count(lacking):
                yield span


def by_value(kind: Kind, texts: Comparison) -> Iterator[Span]:
    prose = covered(texts.source, [span for span in texts.spans if span.kind.carried is not Carried.SHOWN], "\0")
    return (Span(*place, kind) for place in missing_numbers(prose, texts.output, texts.languages.target))


def no_new_numbers(kind: Kind, texts: Comparison) -> list[Span]:
    return [Span(0, 0, kind) for _ in invented_numbers(texts.output, texts.source, texts.languages)]


def same_currency(kind: Kind, texts: Comparison) -> list[Span]:
    return [Span(0, 0, kind)] * changes_currency(
        texts.source, texts.languages.source, texts.output, texts.languages.target
    )


def by_translation(kind: Kind, texts: Comparison) -> list[Span]:
    terms = [span for span, _ in texts.of_kind(kind)]
    return [terms[place] for place in missing_terms([term.allowed for term in terms], texts.output)]


def no_holes(kind: Kind, texts: Comparison) -> list[Span]:
    """Unknown tokens in the output that nothing could explain."""
    count = texts.output.count(UNKNOWN) - texts.source.count(UNKNOWN)
    if texts.damaged:
        count += sum(word in texts.damaged for word in re.findall(rf"[\w{UNKNOWN}]+", texts.output))
    return [Span(0, 0, kind)] * count


def _miscounted(kind: Kind, texts: Comparison, count: Callable[[str, str], int]) -> Iterator[Span]:
    if spans := texts.of_kind(kind):
        differs = cache(lambda text: count(text, texts.source) != count(text, texts.output))
        yield from (span for span, text in spans if differs(text))


_FAITHFUL = "To repair placeholders, tags, numbers and signs, add --faithful."
_UNKNOWN_TOKEN = Flag("unknown_token", "characters were lost to the unknown token")
_PLACEHOLDER = Flag("placeholder", "a placeholder, address or piece of code was lost or changed", _FAITHFUL)
_TAG = Flag("tag", "a tag or entity was lost or changed", _FAITHFUL)
_NUMBER = Flag("number", "a number or date was lost, changed or added", _FAITHFUL)

# Where two patterns match at one place, the earlier kind wins. A summary lists the flags in this order too.
KINDS = (
    HOLE := Kind("hole", _UNKNOWN_TOKEN, Carried.NOT, no_holes, always=True),
    LACKING := Kind("lacking", _UNKNOWN_TOKEN, Carried.SHOWN, in_any_case),
    PROTECTED := Kind("protected", _PLACEHOLDER, Carried.HIDDEN, as_often, always=True),
    SYNTAX := Kind("syntax", _PLACEHOLDER, Carried.HIDDEN, as_often, patterns.SYNTAX),
    Kind("code", _PLACEHOLDER, Carried.HIDDEN, as_often, patterns.CODE),
    TAG := Kind("tag", _TAG, Carried.HIDDEN, as_often, patterns.TAG, accepts=patterns.is_tag),
    Kind("address", _PLACEHOLDER, Carried.HIDDEN, as_whole_address, patterns.ADDRESS),
    PLACEHOLDER := Kind(
        "placeholder",
        _PLACEHOLDER,
        Carried.HIDDEN,
        in_order,
        patterns.PLACEHOLDERS,
        accepts=patterns.is_placeholder,
    ),
    Kind("identifier", _PLACEHOLDER, Carried.HIDDEN, as_often, patterns.IDENTIFIER),
    Kind(
        "entity",
        _TAG,
        Carried.SPELLED,
        as_sign,
        patterns.ENTITY,
        accepts=lambda found, _: html.unescape(found[0]) != found[0],
        spelled=html.unescape,
    ),
    Kind("escape", _TAG, Carried.SPELLED, as_sign, patterns.ESCAPE, spelled=lambda text: text[1:]),
    Kind("number", _NUMBER, Carried.SHOWN, by_value),
    Kind("new number", _NUMBER, Carried.NOT, no_new_numbers),
    Kind("currency", Flag("currency", "a currency became another"), Carried.NOT, same_currency),
    SIGN := Kind(
        "sign",
        Flag("symbol", "an emoji or sign was lost", _FAITHFUL),
        Carried.HIDDEN,
        as_often,
        (patterns.SIGN,),
    ),
    TERM := Kind(
        "term",
        Flag("missing_term", "a term of the glossary lacks its translation"),
        Carried.TRANSLATED,
        by_translation,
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
