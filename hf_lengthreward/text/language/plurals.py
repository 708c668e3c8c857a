"""A language's plural forms, as CLDR and as gettext have them, with numbers that take each."""

import gettext
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from .language import Language

CATEGORIES = ("zero", "one", "two", "few", "many", "other")
# 0 is late, since few sentences have it. Some forms serve only millions, or only fractions.
_SAMPLES = (*range(1, 200), 0, 1_000_000, Decimal("1.5"))
_RULE = re.compile(r"\s*nplurals\s*=\s*(\d{1,2})\s*;\s*plural\s*=([^;]+);?\s*")

Numbers = tuple[str, ...]  # that take one form, the most natural first


@cache
def categories(language: Language, *, ordinal: bool = False) -> dict[str, Numbers]:
    """CLDR's categories, in their order. None for a language whose rules are not known."""
    if language.cldr.language == "root":
        return {}
    found = _by_form(language.cldr.ordinal_form if ordinal else language.cldr.plural_form, _SAMPLES)
    return {category: found[category] for category in CATEGORIES if category in found}


def source_categories(language: Language, *, ordinal: bool = False) -> dict[str, Numbers]:
    """In a language that is not known, only 1 has a form of its own."""
    return categories(language, ordinal=ordinal) or {"one": ("1",), "other": ()}


@dataclass(frozen=True)
class GettextForms:
    header: str  # as in "nplurals=2; plural=(n != 1);"
    numbers: tuple[Numbers, ...]  # for each form

    @classmethod
    def parse(cls, header: str) -> "GettextForms":
        """Raises ValueError for a rule that gettext could not use."""
        if not (rule := _RULE.fullmatch(header)):
            raise ValueError("it must look like nplurals=2; plural=(n != 1);")
        try:
            found = _by_form(gettext.c2py(rule[2].strip()), _SAMPLES[:-1])
        except ZeroDivisionError:
            raise ValueError("it divides by zero") from None
        if not 0 <= min(found) <= max(found) < int(rule[1]):
            raise ValueError(f"it picks form {max(found)} of {rule[1]}, which are counted from 0")
        return cls(header, tuple(found.get(form, ()) for form in range(int(rule[1]))))

    @classmethod
    def of(cls, language: Language) -> "GettextForms | None":
        """The rule that catalogues in this language usually have, or else CLDR's."""
        from babel.messages.plurals import PLURALS
        from babel.plural import to_gettext

        if known := PLURALS.get(f"{language.code}_{language.region}") or PLURALS.get(language.code):
            return cls.parse("nplurals={}; plural={};".format(*known))
        return cls.parse(to_gettext(language.cldr.plural_form)) if categories(language) else None


def _by_form(form_of: Callable[[Any], Any], samples: tuple[Any, ...]) -> dict[Any, Numbers]:
    found: dict[Any, Numbers] = {}
    for number in samples:
        form = form_of(number)
        found[form] = (*found.get(form, ()), str(number))
    return found
