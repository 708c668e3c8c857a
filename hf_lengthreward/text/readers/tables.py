"""One way in for every kind of table."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hf_lengthreward.core.config.loading import hub_failure
from hf_lengthreward.errors import InputError

from .columns import Columns
from .delimited import find_sheet, table_lines
from .lines import display_name, is_stream, iter_lines, suffix_of
from .records import Row, json_rows, parquet_rows, record_rows

RECORD_SUFFIXES = ("jsonl", "ndjson", "json", "parquet")


def is_table(path: str) -> bool:
    """Whether a file's name says that it is a table."""
    return suffix_of(path) in ("csv", "tsv", *RECORD_SUFFIXES)


@dataclass(frozen=True)
class Table:
    """A file, a folder or a dataset on the Hub. The last two are read through `datasets`, one split at a time."""

    name: str
    columns: Columns
    encoding: str | None = None
    config: str | None = None
    split: str | None = None
    usual_splits: Sequence[str] = ("validation", "dev", "test")  # tried in turn when `split` is None

    def rows(self) -> Iterator[Row]:
        """Each row's source, followed by its references."""
        is_file = os.path.isfile(self.name) or is_stream(self.name)
        if not is_file and (os.path.isdir(self.name) or not is_table(self.name)):
            return self._dataset_rows()
        if self.config or self.split:
            raise InputError(f"{self.name} is a single file, so it has no configs or splits")
        return self._file_rows()

    def sources(self) -> Iterator[str]:
        for row in self.rows():
            yield row[0]

    def _file_rows(self) -> Iterator[Row]:
        """The content decides the format, not the name."""
        if os.path.isfile(self.name) and os.access(self.name, os.R_OK) and not is_stream(self.name):
            with open(self.name, "rb") as file:
                if file.read(4) == b"PAR1":
                    return parquet_rows(self.name, self.columns)
        lines = table_lines(self.name, self.encoding)
        first = next(filter(str.strip, lines()), "")
        if "json" in Path(self.name).suffix.lower() or re.match(r'\s*(\{\s*"|\[\s*(\{|$))', first):
            return json_rows(lines(), self.columns, display_name(self.name))
        return find_sheet(lines, self.columns, display_name(self.name)).texts() if first else iter(())

    def _dataset_rows(self) -> Iterator[Row]:
        if not os.path.isdir(self.name) and not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", self.name):
            raise InputError(f"cannot read {self.name}: No such file or directory")
        try:
            for file in (files := self._text_files()):
                if is_table(file):
                    yield from replace(self, name=file)._file_rows()
                else:
                    records = ({"text": line} for line in iter_lines(file, encoding=self.encoding))
                    yield from record_rows(enumerate(records, 1), self.columns, file)
            if not files:
                yield from record_rows(enumerate(self._load_split(), 1), self.columns, self.name)
        except InputError:
            raise
        except Exception as error:  # datasets, its file systems and its HTTP client share no base class
            known = "" if os.path.isdir(self.name) else " (it is no file or folder here)"
            reason = hub_failure(error) or error.__cause__ or error
            raise InputError(f"cannot load the dataset {self.name}{known}: {reason}") from None

    @property
    def _is_saved(self) -> bool:
        return any((Path(self.name) / marker).is_file() for marker in ("dataset_dict.json", "state.json"))

    def _text_files(self) -> list[str]:
        """A folder's CSV, TSV or text files. datasets would read "None" as no text, and split lines at a stray CR."""
        import datasets

        if not os.path.isdir(self.name) or self._is_saved:
            return []
        builder = datasets.load_dataset_builder(self.name, self.config)
        if builder.name not in ("csv", "text"):
            return []
        return list(map(str, self._choose_split(builder.config.data_files)))

    def _load_split(self) -> Any:
        import datasets

        if self._is_saved:
            if self.config:
                raise InputError(f"{self.name} is a saved dataset, so it has no configs")
            loaded = datasets.load_from_disk(self.name)
        elif self.split and re.search(r"[\[+]", self.split):  # a slice or a sum of splits
            return datasets.load_dataset(self.name, self.config, split=self.split)
        else:  # streaming fetches only the split that is read, but cannot use the cache
            loaded = datasets.load_dataset(self.name, self.config, streaming=not datasets.config.HF_HUB_OFFLINE)
        if not isinstance(loaded, dict):
            if self.split:
                raise InputError(f"{self.name} is a single saved split: leave out --split")
            return loaded
        return self._choose_split(loaded)

    def _choose_split(self, loaded: dict[str, Any]) -> Any:
        wanted = [self.split] if self.split else [*self.usual_splits, *(loaded if len(loaded) == 1 else ())]
        for split in wanted:
            if split in loaded:
                return loaded[split]
        problem = f"has no split {self.split!r}" if self.split else "needs --split"
        raise InputError(f"{self.name} {problem}; its splits are {', '.join(map(str, loaded))}")
