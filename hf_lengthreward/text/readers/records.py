"""Rows from tables whose records name their fields: JSON, Parquet and `datasets`."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from hf_lengthreward.errors import InputError

from .columns import Columns
from .lines import MAX_LINE_CHARS, PathName, display_name

Row = list[str]  # the source, then the references


def record_rows(records: Iterable[tuple[int, Any]], columns: Columns, table: str, unit: str = "row") -> Iterator[Row]:
    """Pick the columns from numbered records. A field inside another is named as in `translation.en`."""
    flat = ((f"{table}, {unit} {number}", record) for number, record in records)
    fields = ((where, _flatten(record, where)) for where, record in flat)
    head = list(islice(fields, 100))
    if not head:
        return
    names = list(dict.fromkeys(name for _, record in head for name in record))
    if columns.source is None and columns.references is None and len(names) == 1:
        wanted = names
    else:
        wanted = [names[place] for place in columns.find(names, table)]
    for where, record in chain(head, fields):
        yield [_text(record, name, where) for name in wanted]


def json_rows(text: Iterable[str], columns: Columns, name: str) -> Iterator[Row]:
    """Read JSON Lines, or one JSON array of objects."""
    lines = enumerate(text, 1)
    filled = ((number, line) for number, line in lines if line.strip())
    start, first = next(filled, (0, ""))
    if first.lstrip().startswith("["):
        array = _parse("\n".join([first, *(line for _, line in lines)]), name, start)
        yield from record_rows(enumerate(array, 1), columns, name, "item")
    elif first:
        records = ((number, _parse(line, name, number)) for number, line in chain([(start, first)], filled))
        yield from record_rows(records, columns, name, "line")


def parquet_rows(path: PathName, columns: Columns) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            records = (record for batch in file.iter_batches(1024) for record in batch.to_pylist())
            yield from record_rows(enumerate(records, 1), columns, display_name(path))
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _parse(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line, reason = first_line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", "too deep or too long")
        raise InputError(
            f"{name}, line {line}: not valid JSON ({reason}); give one object a line, or one array of objects"
        ) from None


def _flatten(record: Any, where: str) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise InputError(f"{where}: expected an object with named fields, not {type(record).__name__}")
    fields: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, Mapping):
            fields |= {f"{name}.{inner}": text for inner, text in value.items()}
        else:
            fields[str(name)] = value
    return fields


def _text(record: Mapping[str, Any], name: str, where: str) -> str:
    if name not in record and record.get(name.partition(".")[0], "") is not None:
        raise InputError(f"{where} has no {name!r}; it has {', '.join(map(repr, record)) or 'no fields'}")
    value = record.get(name)
    if value is None or (isinstance(value, float) and math.isnan(value)):  # NaN is pandas' empty cell
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{where}: {name!r} must be text, not {type(value).__name__}")
    text = str(value)
    if len(text) > MAX_LINE_CHARS:
        raise InputError(f"{where}: {name!r} is over the limit of {MAX_LINE_CHARS:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{where}: {name!r} holds half of a character (a lone surrogate)") from None
    return text
