"""Whether a translation keeps the numbers and currencies of its source.

Numbers are compared by value, since their form may change: 1,000 to 1.000, or 3 pm to 15 Uhr.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from .language import Language, Languages
from .scripts import UNSPACED_LETTER

_NUMBER = regex.compile(r"\d++(?:[.,'’:٫٬]\d++|[ \xa0\u202f\u2009]\d{3}(?!\d))*+[\p{No}⁺⁻]*+|\p{No}++")
_GROUPED = re.compile(r"(\d{1,3}([.,' ])(?:\d{2,3}\2)*\d{3}|\d+)(?:(?!\2)[.,](\d+))?")
_DECIMAL = re.compile(r"(\d+)[.,](\d+)")
_HALF_DAY = re.compile(r" ?[ap]\.? ?m\b", re.IGNORECASE)
_DECADE = re.compile(r"\d\d(\d0)['’]?s")
_NEGATIVE = re.compile(r"(?:^|[ (])[-−]$")
_STEM = re.compile(r"[A-Za-z]*\Z")  # as in A4
_MYRIADS = re.compile("[万萬億亿만억]")  # these count in ten thousands, so only the digits stay
_SEPARATORS = str.maketrans("’٫٬\xa0\u202f\u2009", "'.,   ")
_LONGEST = 40  # characters; more, or leading zeros, make a code, which has only one form


def missing_numbers(text: str, other: str, other_language: Language) -> Iterator[tuple[int, int]]:
    """Where `text` has a number whose value is not in `other`."""
    if not (numbers := list(_NUMBER.finditer(text))):
        return
    written = list(_NUMBER.finditer(other))
    present = {value for number in written for each in _readings(number) for value in each}
    if "/" in other or "^" in other:
        present.update(re.findall(r"(?<!\d)\d+[/^]-?\d+", other))
    digits = {_significant(number) for number in written} if _MYRIADS.search(text + other) else set()
    for number in numbers:
        negative = _NEGATIVE.search(text[max(number.start() - 2, 0) : number.start()]) and number.start() > 0
        if negative and not re.search("[-−–]", other) and not _minus(other_language).search(other):
            yield number.start() - 1, number.end()
        elif not any(each <= present for each in _readings(number)) and _significant(number) not in digits:
            stem = _STEM.search(text, max(number.start() - 20, 0), number.start())
            yield number.start() - (len(stem[0]) if stem else 0), number.end()


def invented_numbers(output: str, source: str, languages: Languages) -> Iterator[tuple[int, int]]:
    """Where `output` has a number, or the month of a date, that `source` has neither in digits nor in words."""
    if not (numbers := list(_NUMBER.finditer(output))):
        return
    small = source.lower()
    given = {_significant(number) for number in _NUMBER.finditer(source)} | {""}  # 2 million may become 2,000,000
    given |= {value for number in _NUMBER.finditer(source) for each in _readings(number) for value in each}
    months = {str(month) for month, name in _months(languages.source, "abbreviated") if name.rstrip(".")[:3] in small}

    def is_given(value: str) -> bool:
        return value in given or value in months or _is_spelled(value, small, languages.source)

    for number in numbers:
        as_a_date = {_value(part, None) for part in re.findall("[0-9]+", number[0])}
        if not any(
            each and all(map(is_given, each)) for each in ({_significant(number)}, as_a_date, *_readings(number))
        ):
            yield number.span()
        elif languages.source:
            near = output[max(number.start() - 12, 0) : number.end() + 14].lower()
            named = (str(month) for month, name in _months(languages.target, "wide") if re.search(rf"\b{name}\b", near))
            if any(month not in months | given for month in named):
                yield number.span()


def places_of(value: str, text: str) -> list[tuple[int, int]]:
    """Where `text` has this number, in any digits and with any separators."""
    return [number.span() for number in _NUMBER.finditer(text) if {value} in _readings(number)[:2]]


@cache
def _minus(language: Language) -> re.Pattern[str]:
    """The words for a negative number. The neutral language takes those of any language."""
    words = set()
    for each in _or_all(language):
        word = each.spelled_out(-5).replace(each.spelled_out(5), "").strip(" \u200b\xad")
        words |= {re.escape(word), each.conventions.below_zero} - {""}
    return re.compile("|".join(sorted(words)), re.IGNORECASE)


def _is_spelled(value: str, text: str, language: Language) -> bool:
    """A part of the word is enough: "twenty" explains the 20 of "twentieth", and "a thousand" that of 1,000."""
    return value.isdecimal() and len(value) < 13 and _number_words(int(value), language).search(text) is not None


@lru_cache(maxsize=4096)
def _number_words(number: int, language: Language) -> re.Pattern[str]:
    words = set()
    for each in _or_all(language):
        for spelled in (each.spelled_out(number), each.spelled_out(number, "spellout,%spellout-ordinal")):
            words |= set(re.findall(r"\w+", spelled.replace("\xad", " ").lower()))
        words |= set(each.conventions.number_words.get(number, "").split())
    # A known language's words may have another ending. Among those of all languages, that would match too much.
    stems = {word[: max(len(word) - 1, 3)] if language else f"{word}\\b" for word in words if not word.isdecimal()}
    anywhere = {stem for stem in stems if UNSPACED_LETTER.match(stem)}
    return re.compile("|".join([rf"\b(?:{'|'.join(stems - anywhere) or '(?!)'})", *anywhere]))


@cache
def _months(language: Language, width: str) -> list[tuple[int, str]]:
    """None where they are numbered, as in Chinese and in CLDR's root."""
    names = language.cldr.months["format"][width].items()
    return [(month, name.lower()) for month, name in names if not any(map(str.isdigit, name))]


def _or_all(language: Language) -> Iterable[Language]:
    from babel.messages.plurals import PLURALS

    return [language] if language else map(Language.of, PLURALS)


def _readings(number: "regex.Match[str]") -> list[set[str]]:
    """The ways to read a number. Each is a set of values, with several for a time, a date or a list."""
    text = "".join(str(unicodedata.decimal(each, each)) for each in number[0]).translate(_SEPARATORS)
    if not text.isascii():  # a fraction or a power
        spelled = unicodedata.normalize("NFKC", re.sub("(?<=[0-9])(?=[^0-9.,])", "^", text, count=1))
        return [{text}, {spelled.replace("⁄", "/").replace("−", "-")}]
    if len(text) > _LONGEST or re.fullmatch(r"0\d{3,}", text):
        return [{text}]
    readings = [{_value(whole[1], whole[3])}] if (whole := _GROUPED.fullmatch(text)) else []
    if decimal := _DECIMAL.fullmatch(text):
        readings.append({_value(*decimal.groups())})
    first, *rest = parts = [_value(part, None) for part in re.split(r"\D", text)]
    after = number.string[number.end() : number.end() + 6]
    if not readings or (" " in text and " 0" not in text) or re.fullmatch(r"[0-2]?\d\.[0-5]\d", text):
        readings.append(set(parts) - {"0"} or {"0"})
    if _HALF_DAY.match(after) and int(first) <= 12:
        readings.append({str(int(first) % 12 + 12 * ("p" in after[:2].lower())), *(set(rest) - {"0"})})
    if decade := _DECADE.match(text + after):
        readings.append({_value(decade[1], None)})
    return readings


def _value(whole: str, fraction: str | None) -> str:
    return f"{re.sub('[^0-9]', '', whole).lstrip('0') or 0}.{fraction or ''}".rstrip("0").rstrip(".")


def _significant(number: "regex.Match[str]") -> str:
    return "".join(str(unicodedata.decimal(each, "")) for each in number[0]).strip("0")


# The currencies that a text mentions, by sign, code or name.

# A language's word for a family, such as "dollar", is what CLDR's names of these members have in common.
_FAMILIES = {
    "dollar": ("USD", "CAD"),
    "euro": ("EUR",),
    "pound": ("GBP", "EGP"),
    "yen": ("JPY",),
    "yuan": ("CNY",),
    "franc": ("CHF", "DJF"),
    "rupee": ("INR", "PKR"),
    "ruble": ("RUB", "BYN"),
    "peso": ("MXN", "ARS"),
    "lira": ("TRY",),
    "leu": ("RON", "MDL"),
}
_SIGNS = {"$": "dollar peso", "€": "euro", "£": "pound", "¥": "yen yuan", "₹": "rupee", "₽": "ruble", "₺": "lira"}
_SIGNED_NUMBER = regex.compile(rf" ?(?:{_NUMBER.pattern})(?:[A-Za-z]{{1,2}}\b)?")  # after the sign in $3.6bn
_TO_CURRENCY = regex.compile(r"(?:\s?[\p{L}'’]++[.-]?){0,2}\s?(?:\p{L}['’])?")  # as in 5 Mio. US-Dollar


class _Amount(NamedTuple):
    start: int
    end: int
    digits: str  # the significant ones, since $2m may become 2,000,000 dollars
    families: frozenset[str]


def changes_currency(source: str, source_language: Language, output: str, output_language: Language) -> bool:
    """Whether each text has a currency that the other lacks."""
    if not (before := set(_mentions(source, source_language).values())):
        return False
    after = set(_mentions(output, output_language).values())
    return all(any(not any(own & other for other in b) for own in a) for a, b in ((before, after), (after, before)))


def changed_amounts(source: str, output: str, languages: Languages) -> Iterator[tuple[int, int]]:
    """Where `source` has an amount whose number gets another currency, or whose currency gives way to others."""
    if not (before := _mentions(source, languages.source)) or not (after := _mentions(output, languages.target)):
        return
    mentioned, written = frozenset().union(*after.values()), dict[str, frozenset[str]]()
    for amount in _amounts(output, after):
        written[amount.digits] = written.get(amount.digits, frozenset()) | amount.families
    for amount in _amounts(source, before):
        if not amount.families & written.get(amount.digits, mentioned):
            yield amount.start, amount.end


def _amounts(text: str, mentions: Mapping[tuple[int, int], frozenset[str]]) -> Iterator[_Amount]:
    """A currency belongs to the number that it touches. Else a name follows its number, and a sign or code may lead."""
    for (start, end), families in mentions.items():
        before = [None, *_NUMBER.finditer(text, max(start - _LONGEST, 0), start)][-1]
        after = None if any(map(str.islower, text[start:end])) else _SIGNED_NUMBER.match(text, end)
        is_taken = before and text[end : end + 1] == " " and not text[before.end() : start].strip()  # as in 5 € 6 $
        if after and not is_taken:
            yield _Amount(start, after.end(), _significant(after), families)
        elif before and _TO_CURRENCY.fullmatch(text, before.end(), start):
            yield _Amount(before.start(), end, _significant(before), families)


def _mentions(text: str, language: Language) -> dict[tuple[int, int], frozenset[str]]:
    """For the place of each currency in the text, the families that it may be: $ is a dollar or a peso."""
    pattern, families = _currency_words(language)
    small = text.lower()
    if not any(word in (text if word.isupper() else small) for word in families):  # far quicker than the pattern
        return {}
    found = ((word.span(), families.get(word[1]) or families.get(word[1].lower())) for word in pattern.finditer(text))
    return {place: own for place, own in found if own}


@cache
def _currency_words(language: Language) -> tuple["regex.Pattern[str]", dict[str, frozenset[str]]]:
    from babel.numbers import get_currency_name

    families = {sign: frozenset(names.split()) for sign, names in _SIGNS.items()}
    for family, codes in _FAMILIES.items():
        words = {family, codes[0]}  # a code counts only in capitals, since TRY and RON are words too
        for count in (1, 5):
            names = [get_currency_name(code, count, language.cldr).lower() for code in codes]
            shared = SequenceMatcher(None, names[0], names[-1]).find_longest_match()
            parts = names[0][shared.a : shared.a + shared.size].split(" ")
            # A whole word comes first: "britisches Pfund" and "ägyptisches Pfund" share "tisches" too.
            whole = set(names[0].split()) & set(names[-1].split())
            word = max(parts, key=lambda part: (part in whole, len(part))).strip("-")
            words |= {names[0], word * (len(word) > 2 and len(codes) > 1)}
        for word in words - {""}:
            families[word] = families.get(word, frozenset()) | {family}
    ways = map(_as_a_word, sorted(families, key=len, reverse=True))
    return regex.compile(rf"({'|'.join(ways)})(?:(?<=\p{{Latin}})\p{{Ll}}*+)?", regex.IGNORECASE), families


def _as_a_word(word: str) -> str:
    """A long word may have a short ending, as in "долларов". "Euro" may not, or it would be found in "Europa"."""
    if word in _SIGNS or UNSPACED_LETTER.match(word):
        return regex.escape(word)
    ending = r"\p{L}{0,2}" if len(word) > 5 else "s?"
    return rf"(?<!\p{{L}}){regex.escape(word)}(?={ending}(?!\p{{L}}))"
