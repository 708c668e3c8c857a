"""The checks of the kinds. Each yields the spans of its kind that a translation lost."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from ..language.currencies import changes_currency
from ..language.numbers import invented_numbers, missing_numbers
from ..terms import missing_terms
from .placeholders import is_positional
from .spans import UNKNOWN, Carried, Comparison, Kind, Span, covered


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
