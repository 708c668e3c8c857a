"""The ways in which programs mark where a value goes."""

import re
from collections.abc import Iterator
from itertools import count

from ..language import Language


def printf(flags: str, conversions: str) -> str:
    """A directive as in C, Python, Java, Ruby and Objective-C, with these flags and conversion letters."""
    argument, number = r"(?:\([^()%\n]{0,99}\)|<\w{1,99}>|\d{1,2}\$)?", r"(?:\d{1,3}|\*(?:\d{1,2}\$)?)"
    return rf"%{argument}[{flags}]{{0,3}}{number}?(?:\.{number}?)?(?:<PRI\w{{2,9}}>|(?:hh|ll|[hlLjzq])?{conversions})"


# In a text that is known to be a format. PHP pads with the character after an apostrophe.
ANY_PRINTF = printf("-+#0',( ", r"(?:[tT][A-Za-z](?![a-z])|[A-Za-z@])") + r"|%(?:\d\$)?-?'[^\w\s]\d{1,3}[sd]"
BRACES = r"\{(?:[^{}\n]|\{\w*+\})*+\}"
# Prose has "50% sure" and "100%off", so these are stricter.
PLACEHOLDERS = (
    rf"\$?\{{\{{\{{?[^{{}}\n]*+\}}?\}}\}}|[%$#]?{BRACES}",
    r"(?<!\d)%(?:[A-Z_]{2,50}%|[a-z_]{3,50}%(?![\w%(]))|%%|\[\[\w{1,50}\]\]",
    r"(?:(?<!\d)|(?=%(?:[(<]|\d\d?\$)))" + printf("-+#0',", r"(?:[sdifuxXeEgcr@]|[oFGaAbpSC](?![a-z]))"),
    r"(?<!\d)%(?:L?[1-9]\d?|Ln|[A-Za-z]|<\w{1,99}>)(?![A-Za-z0-9])",  # Qt's, and strftime's
    r"(?<![A-Za-z0-9])\$(?:[A-Za-z_][A-Za-z0-9_]*+\$?|\(\w++\)|[1-9](?!\w|[.,]\d| ?(?:[mb]|tr)illion| ?[mb]n\b))",
    r"\\[nrtN]|(?<![^\s(]):[a-z]{3,40}+(?:_[a-z]++)*+(?![\w:])",
)
STAND_IN = re.compile(r"\{\d+\}")

_NUMBERED = re.compile(r"\$([1-9])")
_BY_POSITION = re.compile(r"%(?![(<%{]|\d+\$|L?\d+$|L?n$|\w+%)|\{(?:[:!][^}]*)?\}")
_COUNT = re.compile(
    r"#|%L?n|%(?:\(\w+\)|<\w+>|\d+\$)?[',]?(?:[hljz]*[diu]|<PRI\w+>)"
    r"|\W+(?i:n|num|\w*count|num_\w+|total|number|\w+, *number[^}]*|\w*:,?d)\W+s?"
)


def is_placeholder(found: re.Match[str], language: Language) -> bool:
    """Turkish writes ten per cent as %10. And $5 is a price, unless the text also has $1 to $4."""
    text = found[0]
    if text[0] == "%" and text[1:].isdecimal():
        return not language.cldr.percent_formats[None].pattern.startswith("%")
    if number := _NUMBERED.fullmatch(text):
        near = found.string[max(found.start() - 1000, 0) : found.end() + 1000]
        return all(f"${lower}" in near for lower in range(1, int(number[1])))
    return True


def is_positional(placeholder: str) -> bool:
    """Whether it takes its value by its place among the others, as %s and {} do. %1$s and {name} do not."""
    return _BY_POSITION.match(placeholder) is not None


def is_count(placeholder: str) -> bool:
    return _COUNT.fullmatch(placeholder) is not None


def stand_ins(text: str) -> Iterator[str]:
    """{0}, {1} and so on, less those that `text` has. A format hides its own syntax behind these placeholders."""
    taken = set(STAND_IN.findall(text))
    return (name for number in count() if (name := f"{{{number}}}") not in taken)
