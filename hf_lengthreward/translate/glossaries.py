"""The forms that a caller may give a glossary in."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from ..errors import InputError
from ..files.glossary import read_glossary
from ..language import Languages
from ..ranks import Ranks
from ..terms import Glossary

Glossaries = Glossary | list[Glossary | None] | None  # one for all texts, or one for each


def load_glossaries(given: Any, languages: Languages, ranks: Ranks) -> Glossaries:
    if given is None or isinstance(given, Glossary):
        return given
    if isinstance(given, str | PathLike):
        return ranks.from_first(lambda: read_glossary(given, languages))
    if isinstance(given, Mapping):
        return Glossary.of(given)
    if not all(each is None or isinstance(each, Mapping) for each in given):
        raise InputError("a list of glossaries must have a mapping, or None, for each text")
    return [Glossary.of(each, f"glossary {number}") if each else None for number, each in enumerate(given, 1)]


def for_each_text(count: int, *all_glossaries: Glossaries) -> list[Sequence[Glossary]]:
    columns = [each if isinstance(each, list) else [each] * count for each in all_glossaries]
    for column in columns:
        if len(column) != count:
            raise InputError(f"there are {len(column)} glossaries for {count} texts")
    return [[glossary for glossary in row if glossary] for row in zip(*columns, strict=True)]
