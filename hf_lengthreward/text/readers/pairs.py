"""Source texts with their translations: from parallel files, a dataset, or the files of translation tools."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from hf_lengthreward.errors import InputError

from ..language.language import Languages
from ..memory import Pair
from .columns import Columns
from .delimited import as_typed, paired_rows
from .lines import MAX_TEXT_CHARS, PathName, display_name, is_stream, iter_lines, suffix_of, utf8_first
from .records import Row, record_rows
from .tables import Table, is_table

_RECORDS = re.compile(r'\s*\[?\s*\{(?=\s*").*?"(text|line)"\s*:', re.DOTALL)
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.\w+)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Pairs:
    """Aligned texts: `references[r][i]` is reference `r` for `sources[i]`."""

    sources: list[str]
    references: list[list[str]]

    def __post_init__(self) -> None:
        for references in self.references:
            if len(references) != len(self.sources):
                raise InputError(f"there are {len(self.sources):,} sources but {len(references):,} references")

    def __len__(self) -> int:
        return len(self.sources)

    @classmethod
    def from_rows(cls, rows: Iterable[Row], name: str) -> "Pairs":
        columns = [list(column) for column in zip(*rows, strict=True)]
        if not columns:
            raise InputError(f"{name} is empty: it has no rows of text")
        return cls(columns[0], columns[1:])

    def subset(self, indices: Sequence[int]) -> "Pairs":
        return Pairs([self.sources[i] for i in indices], [[texts[i] for i in indices] for texts in self.references])

    def filled(self) -> list[int]:
        """The indices of the pairs that have no blank side."""
        return [i for i, texts in enumerate(zip(self.sources, *self.references, strict=True)) if _has_both(*texts)]


def _has_both(source: str, *references: str) -> bool:
    return bool(source.strip()) and (not references or any(text.strip() for text in references))


def read_parallel(
    paths: Sequence[PathName], *, encoding: str | None = None, limit: int | None = None
) -> list[list[str]]:
    """Read files whose lines answer each other, up to `limit`. They may differ only in blank lines at their ends."""
    files = [list(islice(iter_lines(path, encoding=encoding), limit)) for path in paths]
    ends = [max((number for number, line in enumerate(lines, 1) if line.strip()), default=0) for lines in files]
    if 0 in ends:
        raise InputError(f"{display_name(paths[ends.index(0)])} is empty")
    shortest = min(map(len, files))
    if max(ends) > shortest:
        sizes = (f"{'at least ' * (len(lines) == limit)}{len(lines):,}" for lines in files)
        counts = (f"{display_name(path)} has {size}" for path, size in zip(paths, sizes, strict=True))
        raise InputError(f"the files must have the same number of lines, but {' and '.join(counts)}")
    return [lines[:shortest] for lines in files]


def pairs_from_dataset(
    dataset: Any,
    *,
    source_column: str | None = None,
    reference_column: str | Sequence[str] | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    with_references: bool = True,
) -> Pairs:
    """Take the texts of a `datasets` dataset, or of any iterable of dicts.

    A column that is not named is found by its language or its usual name. In a `translation` column, name a language.
    """
    if isinstance(dataset, Mapping):
        raise InputError(f"give one split of the dataset, not all of {', '.join(map(str, dataset))}")
    references = (reference_column,) if isinstance(reference_column, str) else tuple(reference_column or ())
    columns = Columns(source_column, references if with_references else None, source_lang, target_lang)
    return Pairs.from_rows(record_rows(enumerate(dataset, 1), columns, "the dataset"), "the dataset")


def file_pairs(path: str, languages: Languages, encoding: str | None = None) -> Iterator[Pair]:
    """The finished translations in a file. The readers of PO and XML are imported only when one is needed."""
    suffix = suffix_of(path)
    if suffix in ("po", "pot"):
        from .po import po_pairs

        yield from po_pairs(path, languages, encoding)
    elif suffix in ("tmx", "xlf", "xliff"):
        from .xml import tmx_pairs, xliff_pairs

        yield from (tmx_pairs if suffix == "tmx" else xliff_pairs)(path, languages)
    elif suffix in ("csv", "tsv", "txt"):
        for _, context, source, translation, *_ in paired_rows(path, languages, encoding):
            yield as_typed(source), context, as_typed(translation)
    elif is_table(path):
        columns = Columns(None, (), languages.source.code, languages.target.code)
        yield from ((source, None, translation) for source, translation in Table(path, columns, encoding).rows())
    else:
        raise InputError(f"{path} cannot be a memory: give a PO, TMX or XLIFF file, or a table of pairs")


def read_translations(path: str, *, encoding: str | None = None, limit: int | None = None) -> list[str]:
    """The first `limit` texts: plain lines, or `translate`'s JSON Lines as any tool has rewritten them."""
    if is_stream(path):  # which cannot be read a second time
        return list(islice(_texts(path, encoding), limit))
    return utf8_first(lambda tried: list(islice(_texts(path, tried), limit)), encoding)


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
