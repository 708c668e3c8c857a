"""The record of one method on one sentence, stored as a line of JSON."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from recipes.classical.files import ModelFileError, read_lines

_VERSION = 1


@dataclass(frozen=True)
class Run:
    settings: str
    line: int
    words: int
    edges: int
    build_seconds: float
    method: str
    time_limit: float
    seconds: float
    score: float
    certified: bool
    rounds: list[Any]  # lower bound, upper bound, beam width, seconds

    def __post_init__(self) -> None:
        numbers = (self.line, self.words, self.edges, self.build_seconds, self.time_limit, self.seconds, self.score)
        if not all(isinstance(number, int | float) for row in (numbers, *self.rounds) for number in row):
            raise ValueError("a number is missing")
        if any(len(row) != 4 for row in self.rounds):
            raise ValueError("a round must have four numbers")

    @property
    def found(self) -> bool:
        return self.score > -math.inf


def append_run(path: Path, run: Run) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"version": _VERSION, **asdict(run)}) + "\n")


def read_runs(path: Path) -> list[Run]:
    runs = []
    for line, text in read_lines(path):
        if not text:
            continue
        try:
            fields = dict(json.loads(text))
            if fields.pop("version", None) != _VERSION:
                raise ValueError(f"its version is not {_VERSION}")
            runs.append(Run(**fields))
        except (ValueError, TypeError) as error:
            raise ModelFileError(path, line, f"not a run that `compare` wrote: {error}") from error
    return runs
