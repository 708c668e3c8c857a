"""One split of a folder or of a dataset on the Hub, through `datasets`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError


@dataclass(frozen=True)
class DatasetSplit:
    name: str
    config: str | None
    split: str | None
    usual_splits: Sequence[str]  # tried in turn when `split` is None

    @property
    def _is_saved(self) -> bool:
        return any((Path(self.name) / marker).is_file() for marker in ("dataset_dict.json", "state.json"))

    def text_files(self) -> list[str]:
        """A folder's CSV, TSV or text files. datasets would read "None" as no text, and split lines at a stray CR."""
        import datasets

        if not os.path.isdir(self.name) or self._is_saved:
            return []
        builder = datasets.load_dataset_builder(self.name, self.config)
        if builder.name not in ("csv", "text"):
            return []
        return list(map(str, self._choose_split(builder.config.data_files)))

    def load(self) -> Any:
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
