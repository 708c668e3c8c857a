"""Glossaries in CSV and TSV files: a term, then its translations."""

from os.path import abspath

from hf_lengthreward.errors import InputError

from ..language.language import Languages
from ..terms import MAX_TERMS, Glossary
from .delimited import paired_rows
from .lines import PathName, display_name


class GlossaryFile(Glossary):
    files: list[str]  # the one that it was read from, which no output may replace


def read_glossary(path: PathName, languages: Languages = Languages(), *, encoding: str | None = None) -> Glossary:
    rows = paired_rows(path, languages, encoding, MAX_TERMS)
    entries = ((f"line {line}", term, "|".join(others).split("|")) for line, _, term, *others in rows)
    if not (glossary := GlossaryFile(entries, display_name(path))):
        raise InputError(f"{display_name(path)} has no terms")
    glossary.files = [abspath(path)]
    return glossary
