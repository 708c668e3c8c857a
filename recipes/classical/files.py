"""Read model files line by line, and name the file and line of a fault."""

import math
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.lines import iter_lines

_END_OF_FILE = "\x1a"  # which Windows' `copy` appends


class ModelFileError(InputError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}, line {line}: {problem}")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Number the stripped lines of a text file. Equivalent Unicode is spelled one way, so that words match."""
    for number, line in enumerate(iter_lines(path, remedy="save the file as UTF-8"), 1):
        if "\0" in line:
            raise ModelFileError(path, number, "this is binary data, not text")
        if line != _END_OF_FILE:
            yield number, unicodedata.normalize("NFC", line.removesuffix(_END_OF_FILE)).strip(" \t\r")


def read_sentences(path: Path) -> list[tuple[str, ...]]:
    return [tuple(line.split()) for _, line in read_lines(path)]


def read_fields(path: Path, form: str) -> Iterator[tuple[int, list[tuple[str, ...]]]]:
    """The words of each line's fields, as many as `form` has. Later ones, such as alignments, are dropped."""
    count, empty = form.count("|||") + 1, True
    for number, line in read_lines(path):
        fields = line.split("|||")
        if len(fields) >= count:
            empty = False
            yield number, [tuple(field.split()) for field in fields[:count]]
        elif line and not (line.startswith("#") and len(fields) == 1):
            raise ModelFileError(path, number, f"expected '{form}'")
    if empty:
        raise ModelFileError(path, 1, f"the file is empty; expected lines of '{form}'")


def read_number(path: Path, line: int, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) <= 1e90:  # the engine adds these up, and takes scores of up to 1e100
        raise ModelFileError(path, line, f"{text!r} is not a finite number within ±1e90")
    return value
