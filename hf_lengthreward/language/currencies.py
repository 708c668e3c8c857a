"""The currencies that a text mentions, by sign, code or name."""

from difflib import SequenceMatcher
from functools import cache

import regex

from .language import Language
from .scripts import UNSPACED_LETTER

# A name stands for a family: what CLDR's names of these members have in common is the word for it.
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


def changes_currency(source: str, source_language: Language, output: str, output_language: Language) -> bool:
    """Whether each text has a currency that the other lacks."""
    if not (before := _mentions(source, source_language)):
        return False
    after = _mentions(output, output_language)
    return all(any(not any(own & other for other in b) for own in a) for a, b in ((before, after), (after, before)))


def _mentions(text: str, language: Language) -> set[frozenset[str]]:
    """Each is the families that it may stand for."""
    pattern, families = _words(language)
    small = text.lower()
    if not any(word in (text if word.isupper() else small) for word in families):  # far quicker than the pattern
        return set()
    found = (families.get(word) or families.get(word.lower()) for word in pattern.findall(text))
    return set(filter(None, found))


@cache
def _words(language: Language) -> tuple["regex.Pattern[str]", dict[str, frozenset[str]]]:
    from babel.numbers import get_currency_name

    families = {sign: frozenset(names.split()) for sign, names in _SIGNS.items()}
    for family, codes in _FAMILIES.items():
        words = {family, codes[0]}  # a code counts only in capitals, since TRY and RON are words too
        for count in (1, 5):
            names = [get_currency_name(code, count, language.cldr).lower() for code in codes]
            shared = SequenceMatcher(None, names[0], names[-1]).find_longest_match()
            word = max(names[0][shared.a : shared.a + shared.size].split(" "), key=len).strip("-")
            words |= {names[0], word * (len(word) > 2 and len(codes) > 1)}
        for word in words - {""}:
            families[word] = families.get(word, frozenset()) | {family}
    ways = map(_as_a_word, sorted(families, key=len, reverse=True))
    return regex.compile(f"({'|'.join(ways)})", regex.IGNORECASE), families


def _as_a_word(word: str) -> str:
    """A long word may have a short ending, as in "долларов". "Euro" may not, or it would be found in "Europa"."""
    if word in _SIGNS or UNSPACED_LETTER.match(word):
        return regex.escape(word)
    ending = r"\p{L}{0,2}" if len(word) > 5 else "s?"
    return rf"(?<!\p{{L}}){regex.escape(word)}(?={ending}(?!\p{{L}}))"
