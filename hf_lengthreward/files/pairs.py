"""Source texts with their references."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..errors import InputError
from .columns import Columns
from .lines import PathName, display_name, iter_lines
from .records import Row, record_rows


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
