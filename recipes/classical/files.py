"""Read model files line by line, and name the file and line of a fault."""

import codecs
import gzip
import math
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

from hf_lengthreward.errors import InputError


class ModelFileError(InputError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}, line {line}: {problem}")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Number the stripped lines of a text file, which may be gzipped. Equivalent Unicode is spelled one way."""
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise ModelFileError(path, data.count(b"\n", 0, error.start) + 1, "this is not UTF-8 text") from error
    if "\0" in text:
        raise ModelFileError(path, text.count("\n", 0, text.index("\0")) + 1, "this is not UTF-8 text")
    lines = unicodedata.normalize("NFC", text.removesuffix("\x1a")).split("\n" if "\n" in text else "\r")
    return enumerate((line.strip(" \t\r") for line in (lines if lines[-1] else lines[:-1])), 1)


def split_words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def read_sentences(path: Path) -> list[tuple[str, ...]]:
    return [split_words(line) for _, line in read_lines(path)]


def read_fields(path: Path, form: str) -> Iterator[tuple[int, list[tuple[str, ...]]]]:
    """The words of each line's fields, as many as `form` has. Later ones, such as alignments, are dropped."""
    count, empty = form.count("|||") + 1, True
    for number, line in read_lines(path):
        fields = line.split("|||")
        if len(fields) >= count:
            empty = False
            yield number, [split_words(field) for field in fields[:count]]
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
