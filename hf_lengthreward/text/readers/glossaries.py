"""Glossaries in each form that a caller may give them: a CSV or TSV file, a mapping, or a mapping for each text."""

from collections.abc import Mapping, Sequence
from os import PathLike
from os.path import abspath
from typing import Any

from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.errors import InputError

from ..language.language import Languages
from ..terms import MAX_TERMS, Glossary
from .delimited import paired_rows
from .lines import PathName, display_name

Glossaries = Glossary | list[Glossary | None] | None  # one for all texts, or one for each


class GlossaryFile(Glossary):
    path: str  # no output may replace it


def read_glossary(path: PathName, languages: Languages = Languages(), *, encoding: str | None = None) -> Glossary:
    rows = paired_rows(path, languages, encoding, MAX_TERMS)
    entries = ((f"line {line}", term, "|".join(others).split("|")) for line, _, term, *others in rows)
    if not (glossary := GlossaryFile(entries, display_name(path))):
        raise InputError(f"{display_name(path)} has no terms")
    glossary.path = abspath(path)
    return glossary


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
