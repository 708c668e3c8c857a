"""Where a line may break."""

import regex
from icu4py.breakers import LineBreaker

from .language import Language
from .scripts import UNSPACED_LETTER

_AFTER_SPACES = regex.compile(r"(?<!«) ++(?![!?:;»]++(?!\w))")  # French has spaces at which no line may break
_NO_LETTER = regex.compile(r"[\u3000-\u303f\uff00-\uffef]")  # the punctuation of Chinese and Japanese


def line_breaks(text: str, language: Language) -> list[int]:
    """The places after spaces, and those that ICU's dictionaries find in a script that has none."""
    places = {spaces.end() for spaces in _AFTER_SPACES.finditer(text)}
    if UNSPACED_LETTER.search(text):
        place = 0
        for word in LineBreaker(text, f"{language.locale}@lb=strict"):
            place += len(word)
            if UNSPACED_LETTER.search(sides := text[place - 1 : place + 1]) or _NO_LETTER.search(sides):
                places.add(place)
    return sorted(places - {0, len(text)})
