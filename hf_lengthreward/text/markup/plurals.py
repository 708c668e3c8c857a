"""Which of a plural's sources each form of the target language is translated from, and with which numbers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..language.language import Languages
from ..language.plurals import GettextForms, Numbers, categories, source_categories
from .kinds import placeholders_in
from .message import Message, Part
from .patterns import is_count, is_positional
from .syntaxes import Syntax

GENERAL = 100  # a form that more of the sample numbers take is the general one, which a singular would mislead


def count_place(message: Message, argument: str = "") -> int | None:
    """The place among the pieces of the placeholder for a plural's number. In "%d of %d files", it is the last."""
    parts = {at: piece.raw for at, piece in enumerate(message.pieces) if isinstance(piece, Part) and not piece.choice}
    if argument:
        counts = [at for at, raw in parts.items() if raw == "#" or raw[1:-1].split(",")[0].strip() == argument]
    else:
        counts = [at for at, raw in parts.items() if is_count(raw)] or list(parts)[: len(parts) == 1]
    return counts[-1] if counts else None


def category_sources(
    shows_count: Mapping[str, bool], languages: Languages, *, ordinal: bool = False
) -> dict[str, tuple[str, Numbers]]:
    """For each of CLDR's categories of the target: the source's category, and the numbers that take both.

    `shows_count` has the source's categories, with "other" among them. Nothing if the target's are not known.
    """
    known = source_categories(languages.source, ordinal=ordinal)

    def source_of(number: str) -> str:
        return next((own for own, numbers in known.items() if number in numbers and own in shows_count), "other")

    found = dict[str, tuple[str, tuple[str, ...]]]()
    for category, numbers in categories(languages.target, ordinal=ordinal).items():
        if category in shows_count and category not in known and len(numbers) == 1:
            found[category] = category, numbers  # English has no "zero", so its author wrote one for just that number
            continue
        if len(numbers) > GENERAL:
            numbers = tuple(sorted(numbers, key=lambda number: source_of(number) != "other"))
        # Russian's "one" also serves 21, so it cannot come from "one file", which does not show the number.
        usable = [number for number in numbers if len(numbers) == 1 or shows_count[source_of(number)]]
        source = source_of((usable or numbers)[0])
        found[category] = source, tuple(number for number in usable if source_of(number) == source)
    return found


def plural_sources(
    sources: Mapping[str, str], syntax: Syntax, languages: Languages, *, ordinal: bool = False
) -> dict[str, tuple[str, Numbers]]:
    """The same, for a format in which each category is a message of its own."""
    shows_count = dict.fromkeys(sources, False)
    for category, source in sources.items():
        with suppress(ValueError):  # that is reported where the message is translated
            shows_count[category] = count_place(syntax.read(source)) is not None
    return category_sources(shows_count, languages, ordinal=ordinal)


def gettext_sources(singular: str, plural: str, forms: GettextForms, flags: Sequence[str]) -> list[tuple[str, Numbers]]:
    """A form that also serves 0 or 21 must show its number. So must any in Python, which fails on a value left over."""
    strict = "python-format" in flags and any(map(is_positional, placeholders_in(plural)))
    found = []
    for numbers in forms.numbers:
        if "1" in numbers and "5" not in numbers:
            source = with_the_count(singular, plural) if strict or len(numbers) > 1 else singular
            numbers = ("1",) if source != plural or singular == plural else tuple(n for n in numbers if n != "1")
            found.append((source, numbers))
        else:
            found.append((plural, tuple(number for number in numbers if number != "1")))
    return found


def with_the_count(singular: str, plural: str) -> str:
    """From "One file" and "%d files", "%d file". The plural itself, unless they match word for word."""
    wanted, words, others = sorted(placeholders_in(plural)), singular.split(" "), plural.split(" ")
    if sorted(placeholders_in(singular)) != wanted and len(words) == len(others):
        singular = " ".join(
            other if other.strip() in wanted else word for word, other in zip(words, others, strict=True)
        )
    return singular if sorted(placeholders_in(singular)) == wanted else plural
