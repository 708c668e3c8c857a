"""Protected text. A `Span` is a part of a text that its translation must keep, and its `Kind` says how.

Each entry of `KINDS` says how the kind is found, how it gets through the model, how it is checked, and its flag.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

import regex

from hf_lengthreward.core.callers import check_in

from ..language.language import NEUTRAL, Language, Languages
from ..language.numbers import changed_amounts, changes_currency, invented_numbers, missing_numbers
from ..terms import missing_terms
from . import patterns
from .message import syntax_places

UNKNOWN = "\ufffd"  # stands for an unknown token in a decoded text
BARE_AMPERSAND = re.compile(f"(?!{patterns.ENTITY[0]})&")
_MAY_GO = regex.compile(r"[\p{L}\p{P}+=°\xad]")


class Flag(NamedTuple):
    name: str
    meaning: str
    advice: str = ""  # for the summary of a run


class Carried(Enum):
    """How a span gets through the model. That decides how it is repaired if it does not."""

    HIDDEN = auto()  # the model reads a stand-in such as X1, and the span comes back letter for letter
    SPELLED = auto()  # the model reads the character that the span stands for; if that is lost, it is hidden
    SHOWN = auto()  # the model reads the span; if that is lost, it is hidden
    TRANSLATED = auto()  # the model reads the span; if it takes another word, the right one is written in or forced
    NOT = auto()  # the fault is something that the output added, so only another hypothesis can mend it


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    flag: Flag  # raised when `check` finds a loss
    carried: Carried
    check: Callable[["Kind", "Comparison"], Iterable["Span"]]
    patterns: tuple[str, ...] = ()  # none if its spans come from elsewhere, as terms do
    accepts: Callable[[Any, Language], bool] | None = None  # of a match: for what a pattern cannot tell
    spelled: Callable[[str], str] = str  # the character that a `SPELLED` span stands for
    always: bool = False  # it is repaired without `faithful` too

    @property
    def is_literal(self) -> bool:
        """Whether it must come back letter for letter."""
        return self.carried is Carried.HIDDEN

    @property
    def is_hidden_if_lost(self) -> bool:
        return self.carried in (Carried.SPELLED, Carried.SHOWN)

    @property
    def is_markup(self) -> bool:
        """Whether its characters are no prose, so that nothing may split them or change their case."""
        return self.carried in (Carried.HIDDEN, Carried.SPELLED)


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    kind: Kind
    allowed: tuple[str, ...] = ()  # a term's translations, or the characters that a vocabulary lacks

    def shifted(self, by: int) -> "Span":
        return replace(self, start=self.start + by, end=self.end + by)


@dataclass(frozen=True)
class Swap:
    """The model reads `reading` in place of a part of the text."""

    start: int
    end: int
    reading: str
    back: str | None = None  # for a stand-in: what takes its place in the output


class Comparison(NamedTuple):
    """What a check looks at."""

    source: str
    spans: Sequence[Span]  # the source's, of all kinds
    output: str
    languages: Languages = Languages()
    damaged: frozenset[str] = frozenset()  # words that the model wrote with an unknown token, without that token

    @property
    def shown(self) -> str:
        """The source at the same length, without the spans that the model does not read as they are."""
        return covered(self.source, [span for span in self.spans if span.kind.carried is not Carried.SHOWN], "\0")

    def of_kind(self, kind: Kind) -> list[tuple[Span, str]]:
        return [(span, self.source[span.start : span.end]) for span in self.spans if span.kind is kind]


def covered(text: str, spans: Sequence[Span | Swap], filler: str) -> str:
    """`text` at the same length, with `filler` all over the spans."""
    if not spans:
        return text
    characters = list(text)
    for span in spans:
        characters[span.start : span.end] = filler * (span.end - span.start)
    return "".join(characters)


# The checks. Each gives the spans of its kind that a translation lost, or an empty span for each fault that it added.


def _as_often(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """It must come through letter for letter, as often as the source has it."""
    return _miscounted(kind, texts, lambda text, within: within.count(text))


def _as_whole_address(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """An address with further letters after it is another address, so it does not count."""
    return _miscounted(kind, texts, lambda text, within: len(re.findall(rf"{re.escape(text)}(?![A-Za-z0-9])", within)))


def _as_sign(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """A translation has letters and punctuation of its own, and may have a word for & or %. Other signs must stay."""
    for span in _as_often(kind, texts):
        character = kind.spelled(texts.source[span.start : span.end])
        if not _MAY_GO.fullmatch(character):
            yield span
        elif character == "&":  # it is lost only if the output has one that is not escaped
            output, source = (len(BARE_AMPERSAND.findall(text)) for text in (texts.output, texts.source))
            yield from [span] * (output > source)


def _in_order(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """Placeholders such as %s and %d take their values in order, so they may not change places either."""
    yield from (lost := list(_as_often(kind, texts)))
    ordered = [(span, text) for span, text in texts.of_kind(kind) if patterns.is_positional(text)]
    if not lost and len(distinct := {text for _, text in ordered}) > 1:
        found = re.findall("|".join(map(re.escape, sorted(distinct, key=len, reverse=True))), texts.output)
        yield from (span for (span, text), each in zip(ordered, found, strict=False) if text != each)


def _in_any_case(kind: Kind, texts: Comparison) -> Iterator[Span]:
    """For characters that the vocabulary lacks."""
    if spans := texts.of_kind(kind):
        source, output = texts.source.lower(), texts.output.lower()
        for span, _ in spans:
            if source.count(lacking := span.allowed[0].lower()) != output.count(lacking):
                yield span


def _by_value(kind: Kind, texts: Comparison) -> Iterator[Span]:
    return (Span(*place, kind) for place in missing_numbers(texts.shown, texts.output, texts.languages.target))


def _in_its_currency(kind: Kind, texts: Comparison) -> Iterator[Span]:
    return (Span(*place, kind) for place in changed_amounts(texts.shown, texts.output, texts.languages))


def _no_new_numbers(kind: Kind, texts: Comparison) -> list[Span]:
    return [Span(0, 0, kind) for _ in invented_numbers(texts.output, texts.source, texts.languages)]


def _same_currency(kind: Kind, texts: Comparison) -> list[Span]:
    return [Span(0, 0, kind)] * changes_currency(
        texts.source, texts.languages.source, texts.output, texts.languages.target
    )


def _by_translation(kind: Kind, texts: Comparison) -> list[Span]:
    terms = [span for span, _ in texts.of_kind(kind)]
    return [terms[place] for place in missing_terms([term.allowed for term in terms], texts.output)]


def _no_holes(kind: Kind, texts: Comparison) -> list[Span]:
    """Unknown tokens in the output that nothing could explain."""
    count = texts.output.count(UNKNOWN) - texts.source.count(UNKNOWN)
    if texts.damaged:
        count += sum(word in texts.damaged for word in re.findall(rf"[\w{UNKNOWN}]+", texts.output))
    return [Span(0, 0, kind)] * count


def _miscounted(kind: Kind, texts: Comparison, count: Callable[[str, str], int]) -> Iterator[Span]:
    if spans := texts.of_kind(kind):
        differs = cache(lambda text: count(text, texts.source) != count(text, texts.output))
        yield from (span for span, text in spans if differs(text))


_UNKNOWN_TOKEN = Flag("unknown_token", "characters were lost to the unknown token")
_PLACEHOLDER = Flag("placeholder", "a placeholder, address or piece of code was lost or changed")
_TAG = Flag("tag", "a tag or entity was lost or changed")
_NUMBER = Flag("number", "a number or date was lost, changed or added")
_CURRENCY = Flag("currency", "a currency became another")

# Where two patterns match at one place, the earlier kind wins. A summary lists the flags in this order too.
KINDS = (
    HOLE := Kind("hole", _UNKNOWN_TOKEN, Carried.NOT, _no_holes, always=True),
    LACKING := Kind("lacking", _UNKNOWN_TOKEN, Carried.SHOWN, _in_any_case),
    PROTECTED := Kind("protected", _PLACEHOLDER, Carried.HIDDEN, _as_often, always=True),
    SYNTAX := Kind("syntax", _PLACEHOLDER, Carried.HIDDEN, _as_often, patterns.SYNTAX),
    Kind("code", _PLACEHOLDER, Carried.HIDDEN, _as_often, patterns.CODE),
    TAG := Kind("tag", _TAG, Carried.HIDDEN, _as_often, patterns.TAG, accepts=patterns.is_tag),
    Kind("address", _PLACEHOLDER, Carried.HIDDEN, _as_whole_address, patterns.ADDRESS),
    PLACEHOLDER := Kind(
        "placeholder",
        _PLACEHOLDER,
        Carried.HIDDEN,
        _in_order,
        patterns.PLACEHOLDERS,
        accepts=patterns.is_placeholder,
    ),
    Kind("identifier", _PLACEHOLDER, Carried.HIDDEN, _as_often, patterns.IDENTIFIER),
    Kind(
        "entity",
        _TAG,
        Carried.SPELLED,
        _as_sign,
        patterns.ENTITY,
        accepts=lambda found, _: html.unescape(found[0]) != found[0],
        spelled=html.unescape,
    ),
    Kind("escape", _TAG, Carried.SPELLED, _as_sign, patterns.ESCAPE, spelled=lambda text: text[1:]),
    NUMBER := Kind("number", _NUMBER, Carried.SHOWN, _by_value),
    Kind("new number", _NUMBER, Carried.NOT, _no_new_numbers),
    AMOUNT := Kind("amount", _CURRENCY, Carried.SHOWN, _in_its_currency),
    Kind("currency", _CURRENCY, Carried.NOT, _same_currency),
    SIGN := Kind(
        "sign",
        Flag("symbol", "an emoji or sign was lost"),
        Carried.HIDDEN,
        _as_often,
        (patterns.SIGN,),
    ),
    TERM := Kind(
        "term",
        Flag("missing_term", "a term of the glossary lacks its translation"),
        Carried.TRANSLATED,
        _by_translation,
        always=True,
    ),
)

_BY_NAME = {kind.name: kind for kind in KINDS}
_ANY = regex.compile("|".join(f"(?P<{k.name}>{'|'.join(k.patterns)})" for k in KINDS if k.patterns), regex.V1)
_HINT = regex.compile(patterns.HINT)


def find_spans(text: str, language: Language = NEUTRAL, protect: Sequence[str | re.Pattern[str]] = ()) -> list[Span]:
    """The text's spans in order, with no overlap. What the caller's patterns match wins over the other kinds."""
    check_in()
    spans: list[Span] = []
    for start, end in sorted(match.span() for pattern in protect for match in re.finditer(pattern, text) if match[0]):
        if spans and start < spans[-1].end:
            spans[-1] = replace(spans[-1], end=max(end, spans[-1].end))
        else:
            spans.append(Span(start, end, PROTECTED))
    if _HINT.search(text):
        choices = syntax_places(covered(text, spans, "\0"))
        spans += [Span(start, end, SYNTAX if parts_texts else PLACEHOLDER) for start, end, parts_texts in choices]
        spans += _by_pattern(covered(text, spans, "\v"), language)
    return sorted(spans, key=lambda span: span.start)


def lost_spans(texts: Comparison) -> list[Span]:
    return [span for kind in KINDS for span in kind.check(kind, texts)]


def _by_pattern(text: str, language: Language) -> Iterator[Span]:
    for part in regex.finditer(r"[^\v]+", text):
        for found in _ANY.finditer(text, *part.span()):
            check_in()
            kind = _BY_NAME[found.lastgroup]
            if kind.accepts is None or kind.accepts(found, language):
                yield Span(found.start(), found.end(), kind)


def placeholders_in(text: str) -> list[str]:
    return [text[span.start : span.end] for span in find_spans(text) if span.kind is PLACEHOLDER]
