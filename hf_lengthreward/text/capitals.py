"""Text in capitals, which models have hardly seen."""

import regex

from .codec import Codec

SHORTEST = 4  # letters; fewer, beside a number, are more likely a unit
MOST_SMALL = 0.2  # the share of small letters that a text in capitals may have, as in "5 kg" or "iPHONE"
_WORD = regex.compile(r"\w+(?:['’]\w+)*")
_RUN = regex.compile(r"(?<![\w'’])\p{Lu}[\p{Lu}'’]*+(?:,? \p{Lu}[\p{Lu}'’]*+(?!\w)){2,}")


def in_capitals(text: str) -> bool:
    capitals, small = sum(map(str.isupper, text)), sum(map(str.islower, text))
    fewest = SHORTEST if any(map(str.isdigit, text)) else 2
    return capitals >= max(fewest, sum(map(str.isalpha, text)) / 2) and small <= MOST_SMALL * (capitals + small)


def shouted(output: str, source: str) -> str:
    """In capitals, but for the words that the source has with small letters."""
    kept = {word for word in _WORD.findall(source) if word != word.upper()}
    return _WORD.sub(lambda word: word[0] if word[0] in kept else word[0].upper(), output)


def usual_case(text: str, codec: Codec, begins: bool) -> str:
    """Each word in its commonest case, which takes the fewest tokens. If it `begins` a sentence, with a capital."""
    words = [word for word in dict.fromkeys(_WORD.findall(text)) if word.isupper() and not any(map(str.isdigit, word))]
    forms = [(word.lower(), word.capitalize(), word) for word in words if word != "I"]
    costs = iter(codec.costs([form for each in forms for form in each]))
    usual = {each[-1]: min(each, key=lambda _: next(costs)) for each in forms} | {"A": "a"}  # which may take two tokens
    text = _WORD.sub(lambda word: usual.get(word[0], word[0]), text)
    return _WORD.sub(lambda word: word[0][0].upper() + word[0][1:], text, count=1) if begins else text


def without_shouting(text: str, codec: Codec, begins: bool) -> str:
    """With each run of three or more words in capitals in its usual case."""
    return _RUN.sub(lambda run: usual_case(run[0], codec, begins and not run.start()), text)
