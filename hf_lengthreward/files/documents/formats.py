"""The formats by name, and which one a file has."""

import json
import re
from contextlib import closing, suppress
from itertools import islice

from ...errors import InputError
from ...options import changed, flag
from ..columns import Columns
from ..lines import COMPRESSIONS, is_stream, iter_lines
from ..tables import Table
from .catalogue import Catalogue
from .document import MAX_DOCUMENT_CHARS, Document, DocumentOptions
from .key_value import KeyValueJson
from .spreadsheet import CommaSheet, TabSheet
from .subtitles import SubRip, WebVtt

FORMATS: dict[str, type[Document]] = {
    "srt": SubRip,
    "vtt": WebVtt,
    "po": Catalogue,
    "json": KeyValueJson,
    "csv": CommaSheet,
    "tsv": TabSheet,
}
SHEETS = ("csv", "tsv")
_ALIASES = {"pot": "po", "arb": "json"}
_SUFFIX = re.compile(rf"\.(\w+?)(?:\.(?:{'|'.join(COMPRESSIONS)}))?$")


def named_format(path: str) -> str | None:
    suffix = found[1] if (found := _SUFFIX.search(path.lower())) else ""
    return suffix if suffix in FORMATS else _ALIASES.get(suffix)


def format_of(path: str, output: str, options: DocumentOptions) -> str | None:
    """The format that the names call for. None for lines of text, and for a table, which must be asked for."""
    wanted = named_format(output)
    kind = named_format(path) or (wanted if is_stream(path) and wanted != "json" else None)
    if kind in (None, *SHEETS) or options.source_column or (kind == "json" and _is_table(path, wanted, options)):
        return None
    if wanted not in (None, kind):
        raise InputError(f"{path} comes out as {kind}, as it went in, so the output cannot be {output}")
    return kind


def read_document(path: str, kind: str, options: DocumentOptions) -> Document:
    if kind not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {kind!r}")
    if unused := [name for name in changed(options) if name not in FORMATS[kind].takes]:
        raise InputError(f"{flag(unused[0])} does not apply to the format {kind}")
    return FORMATS[kind](path, options)


def _is_table(path: str, wanted: str | None, options: DocumentOptions) -> bool:
    """An array of objects is one, and so are JSON Lines. A single such line is one unless JSON is wanted back."""
    if is_stream(path):
        return True
    with closing(iter_lines(path, encoding=options.encoding, max_chars=5 * MAX_DOCUMENT_CHARS)) as lines:  # type: ignore[type-var]
        head = list(islice(filter(str.strip, lines), 3))
    start = "".join(line.strip()[:80] for line in head)
    if not start.startswith("{"):
        return not re.match(r'\[\s*["\[]', start)
    if len(head) > 1:
        with suppress(ValueError, RecursionError):
            return isinstance(json.loads(head[0]), dict)
    elif wanted != "json" and len(head[0]) <= MAX_DOCUMENT_CHARS:
        with suppress(InputError):
            return bool(list(Table(path, Columns(None, None, options.source_lang), options.encoding).rows()))
    return False
