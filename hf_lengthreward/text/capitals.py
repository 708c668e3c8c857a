"""Text in capitals, which models have hardly seen."""

import re

from .codec import Codec

SHORTEST = 4  # letters; fewer are more likely an abbreviation
_WORD = re.compile(r"\w+(?:['’]\w+)*")


def in_capitals(text: str) -> bool:
    return text.isupper() and sum(map(str.isupper, text)) >= max(SHORTEST, sum(map(str.isalpha, text)) / 2)


def usual_case(text: str, codec: Codec, begins: bool) -> str:
    """Each word in its commonest case, which takes the fewest tokens. If it `begins` a sentence, with a capital."""
    words = list(dict.fromkeys(_WORD.findall(text)))
    forms = [(word.lower(), word.capitalize(), word) for word in words]
    costs = iter(codec.costs([form for each in forms for form in each]))
    usual = {word: min(each, key=lambda _: next(costs)) for word, each in zip(words, forms, strict=True)}
    text = _WORD.sub(lambda word: word[0] if any(map(str.isdigit, word[0])) else usual[word[0]], text)
    return _WORD.sub(lambda word: word[0][0].upper() + word[0][1:], text, count=1) if begins else text
