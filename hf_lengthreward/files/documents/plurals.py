"""gettext's plural forms: a language's own, and which of an entry's two sources each form answers."""

import gettext
import re
from dataclasses import dataclass

_RULE = re.compile(r"\s*nplurals\s*=\s*(\d{1,2})\s*;\s*plural\s*=([^;]+);?\s*")
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[-+#.$\d]*\w|\{[^{}]*\}")


@dataclass(frozen=True)
class PluralForms:
    header: str  # as in "nplurals=2; plural=(n != 1);"
    count: int
    form_of: tuple[int, ...]  # for n = 0, 1, 2...

    @classmethod
    def parse(cls, header: str) -> "PluralForms":
        """Raises ValueError for a rule that gettext could not use."""
        if not (rule := _RULE.fullmatch(header)):
            raise ValueError("it must look like nplurals=2; plural=(n != 1);")
        try:
            forms = tuple(map(gettext.c2py(rule[2].strip()), range(200)))
        except ZeroDivisionError:
            raise ValueError("it divides by zero") from None
        if not 0 <= min(forms) <= max(forms) < int(rule[1]):
            raise ValueError(f"it picks form {max(forms)} of {rule[1]}, which are counted from 0")
        return cls(header, int(rule[1]), forms)

    @classmethod
    def of_language(cls, locale: str) -> "PluralForms | None":
        from babel.messages.plurals import PLURALS

        known = [name for name in (locale, locale.partition("_")[0]) if name in PLURALS]
        return cls.parse("nplurals={}; plural={};".format(*PLURALS[known[0]])) if known else None

    def sources(self, singular: str, plural: str, strict: bool) -> list[str]:
        """A form that also serves 0 or 21 must have the plural's placeholders, and so must all that are `strict`."""
        if strict or self.form_of.count(self.form_of[1]) > 1:
            singular = _with_the_count(singular, plural)
        return [singular if form == self.form_of[1] != self.form_of[5] else plural for form in range(self.count)]


def _with_the_count(singular: str, plural: str) -> str:
    """From "One file" and "%d files", "%d file". The plural itself, unless they match word for word."""
    wanted = sorted(_PLACEHOLDER.findall(plural))
    words, others = singular.split(" "), plural.split(" ")
    if sorted(_PLACEHOLDER.findall(singular)) != wanted and len(words) == len(others):
        pairs = zip(words, others, strict=True)
        singular = " ".join(other if _PLACEHOLDER.fullmatch(other.strip()) else word for word, other in pairs)
    return singular if sorted(_PLACEHOLDER.findall(singular)) == wanted else plural
