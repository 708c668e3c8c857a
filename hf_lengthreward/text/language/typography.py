"""What a language's readers expect of letters and punctuation, and models often get wrong."""

from collections.abc import Iterable
from functools import cache

import regex

from .language import QUOTATION_MARKS, Language

NO_BREAK_SPACE = "\xa0"


def quotation_marks(language: Language) -> tuple[str, str] | None:
    """The opening and the closing one, with any space that belongs to it. None if they are not known."""
    for name in (language.tag, language.code):
        for (opening, closing), codes in QUOTATION_MARKS.items():
            if name in codes.split():
                space = NO_BREAK_SPACE * (closing in language.conventions.spaced_marks)
                return opening + space, space + closing
    return None


def typeset(text: str, language: Language, source: str, kept: Iterable[str] = ()) -> str:
    """`text` with the language's own letters and spaces. Words from `source`, and the `kept` phrases, stay."""
    own = language.conventions
    if not (own.misspelled[0] or own.spaced_marks):
        return text
    letters = str.maketrans(*own.misspelled)
    fixed = {at for phrase in kept for each in regex.finditer(regex.escape(phrase), text) for at in range(*each.span())}

    def mended(found: "regex.Match[str]") -> str:
        if found.start() in fixed or (found["word"] and found[0] in source):
            return found[0]
        if found[0] == "«":
            return found[0] + NO_BREAK_SPACE
        return found[0].translate(letters) if found["word"] else NO_BREAK_SPACE + found[0]

    return _faults(language).sub(mended, text)


@cache
def _faults(language: Language) -> "regex.Pattern[str]":
    """A word that has a wrong letter, or marks that lack their space. Those inside 10:30 or a?b=c need none."""
    wrong, marks = language.conventions.misspelled[0], language.conventions.spaced_marks
    word = rf"\b(?=\w*?[{wrong}])\w++" if wrong else "(?!)"
    unspaced = rf"""(?<=[^\s(\[{marks}]|»)[{marks}]++(?![^\s"'”’),.\]])""" if marks else "(?!)"
    return regex.compile(f"(?P<word>{word})|{unspaced}" + r"|«(?=\S)" * ("»" in marks))
