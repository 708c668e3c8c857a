"""Translations that are to be scored: plain lines, or `translate`'s JSON Lines as any tool has rewritten them."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..errors import InputError
from .lines import MAX_TEXT_CHARS, display_name, is_stream, iter_lines

_RECORDS = re.compile(r'\s*\[?\s*\{(?=\s*").*?"(text|line)"\s*:', re.DOTALL)
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.\w+)?$", re.IGNORECASE)


def read_translations(path: str, *, encoding: str | None = None, limit: int | None = None) -> list[str]:
    """The first `limit` texts. UTF-8 is tried first: `translate` writes it whatever the references need."""
    try:
        return list(islice(_texts(path, encoding if is_stream(path) else None), limit))
    except InputError:
        if encoding is None or is_stream(path):
            raise
        return list(islice(_texts(path, encoding), limit))


def _texts(path: str, encoding: str | None) -> Iterator[str]:
    lines = iter_lines(path, encoding=encoding, max_chars=MAX_TEXT_CHARS)
    head = list(islice(lines, 1))
    if head and head[0].strip() in ("", "{", "["):  # an indented record takes many lines
        head += islice(lines, 1000)
    start = "\n".join(head)
    if _RECORDS.match(start) or (_JSON_NAME.search(path) and start.lstrip().startswith(("{", "["))):
        return _record_texts(chain(head, lines), display_name(path))
    return chain(head, lines)


def _record_texts(lines: Iterable[str], name: str) -> Iterator[str]:
    pending: list[str] = []
    for number, line in enumerate(lines, 1):
        if not pending:
            first = number
        if line.strip():
            pending.append(line)
        if len(pending) != 1 and not line.startswith(("}", "]")):
            continue
        try:
            parsed = json.loads("\n".join(pending))
        except (ValueError, RecursionError):
            continue
        pending = []
        for record in parsed if isinstance(parsed, list) else [parsed]:
            if not isinstance(record, dict) or not isinstance(record.get("text"), str):
                raise InputError(f'{name}, line {first}: a record needs its translation under "text"')
            yield record["text"]
    if pending:
        raise InputError(f"{name}, line {first}: this starts like the jsonl of translate, but is damaged")
