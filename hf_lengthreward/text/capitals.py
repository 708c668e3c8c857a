"""Letter case that models have hardly seen: text in capitals, and sentences that begin with a small letter."""

import regex

from .language.language import Language
from .tokenizer.codec import Codec

SHORTEST = 4  # letters; fewer, beside a number, are more likely a unit
MOST_SMALL = 0.2  # the share of small letters that a text in capitals may have, as in "5 kg" or "iPHONE"
_WORD = regex.compile(r"\w+(?:['’]\w+)*")
_RUN = regex.compile(r"(?<![\w'’])\p{Lu}[\p{Lu}'’]*+(?:,? \p{Lu}[\p{Lu}'’]*+(?!\w)){2,}")
_SMALL_START = regex.compile(r"""["'\p{Pi}(¿¡]*+\K\p{Ll}(?=[\p{Ll}'’]*+,? (?:\S++ \S|\S+[.!?]))""")
_CAPITAL_START = regex.compile(r"""["'„\p{Pi}(¿¡\s]*+\K\p{Lu}[\p{Ll}\p{M}]*+(?!\w)""")


def in_capitals(text: str) -> bool:
    capitals, small = sum(map(str.isupper, text)), sum(map(str.islower, text))
    fewest = SHORTEST if any(map(str.isdigit, text)) else 2
    return capitals >= max(fewest, sum(map(str.isalpha, text)) / 2) and small <= MOST_SMALL * (capitals + small)


def shouted(output: str, source: str, language: Language) -> str:
    """In capitals, but for the words that the source has with small letters. A name stays as the source has it."""
    own = {word.upper(): word for word in _WORD.findall(source)}

    def in_its_case(word: "regex.Match[str]") -> str:
        known = own.get(word[0].upper())
        return known if known in (word[0], word[0].upper()) else language.upper(word[0])

    return _WORD.sub(in_its_case, output)


def usual_case(text: str, codec: Codec, language: Language, begins: bool) -> str:
    """Each word in its commonest case, which takes the fewest tokens. If it `begins` a sentence, with a capital."""
    words = {word for word in _WORD.findall(text) if word.isupper() and not any(map(str.isdigit, word))}
    forms = [
        (small := language.lower(word), language.capitalized(small), word)
        for word in words.difference(language.conventions.capital_words)
    ]
    costs = iter(codec.costs([form for each in forms for form in each]))
    usual = {each[-1]: min(each, key=lambda _: next(costs)) for each in forms} | {"A": "a"}  # which may take two tokens
    text = _WORD.sub(lambda word: usual.get(word[0], word[0]), text)
    return _WORD.sub(lambda word: language.capitalized(word[0]), text, count=1) if begins else text


def without_shouting(text: str, codec: Codec, language: Language, begins: bool) -> str:
    """With each run of three or more words in capitals in its usual case."""
    return _RUN.sub(lambda run: usual_case(run[0], codec, language, begins and not run.start()), text)


def begins_small(text: str) -> bool:
    """Whether this is a sentence, and no mere label, that lacks its capital."""
    return _SMALL_START.match(text) is not None


def with_capital(text: str, language: Language) -> str:
    first = _SMALL_START.match(text)
    return text[: first.start()] + language.capitalized(text[first.start() :]) if first else text


def without_capital(output: str, source: str, language: Language) -> str:
    """As the source begins, unless the first word may be a noun or a name that needs its capital."""
    first, own = _CAPITAL_START.match(output), language.conventions
    if not first or own.capital_nouns or first[0] in (*own.capital_words, *_WORD.findall(source)):
        return output
    return output[: first.start()] + language.lower(first[0]) + output[first.end() :]
