"""The units of formats that nest keys and lists, as JSON does."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..markup.syntaxes import Syntax
from .document import Unit

Path = tuple[str | int, ...]


def key_unit(path: Path, source: str, syntax: Syntax, offset: int, raw: str) -> Unit:
    """Its key is as in menu.items[2], with quotes around a name that has such marks itself."""
    key = "".join(f"[{each}]" if isinstance(each, int) else f".{_quoted(each)}" for each in path).removeprefix(".")
    shown = "".join(f"[{each}]" if isinstance(each, int) else f".{each[:80]}" for each in path)  # may be a sentence
    place = "key " + " ".join(shown.removeprefix(".")[-200:].split())
    return Unit(place, source, key, syntax=syntax, offset=offset, raw=raw)


def with_unique_keys(units: Iterable[Unit]) -> Iterator[Unit]:
    """Most formats let a key come twice."""
    seen = Counter[str]()
    for unit in units:
        seen[unit.key] += 1
        yield unit if seen[unit.key] == 1 else replace(unit, key=f"{unit.key}#{seen[unit.key]}")


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False) if not name or {*'.["#'} & {*name} else name
