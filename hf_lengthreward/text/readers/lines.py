"""The one reader of text: file names, compression, encodings and line ends."""

import codecs
import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from xopen import xopen

from hf_lengthreward.errors import InputError

logger = logging.getLogger(__name__)

T = TypeVar("T")
PathName = str | os.PathLike[str]
STANDARD_STREAM = "-"
COMPRESSIONS = ("gz", "bz2", "xz", "zst")
MAX_LINE_CHARS = 1_000_000
MAX_TEXT_CHARS = 100_000_000

_SUFFIX = re.compile(rf"\.(\w+?)(?:\.(?:{'|'.join(COMPRESSIONS)}))?$")
_REMEDY = "save it as UTF-8, or tell hf-lengthreward its encoding, as in --encoding cp1252"
# Valid text never decodes to a lone surrogate, so one can stand for bad bytes until their line's number is known.
_BAD_BYTES = "\udcff"
codecs.register_error(__name__, lambda error: (_BAD_BYTES, error.end))


def read_lines(path: PathName, *, encoding: str | None = None) -> list[str]:
    """Read a text file, or standard input for "-". Blank lines are kept, and line ends are not.

    The file may be compressed. A byte-order mark decides the encoding, else `encoding`, else it is UTF-8.
    """
    return list(iter_lines(path, encoding=encoding))


def iter_lines(
    path: PathName, *, encoding: str | None = None, max_chars: int = MAX_LINE_CHARS, remedy: str = _REMEDY
) -> Iterator[str]:
    """`read_lines`, one line at a time. From a pipe, each line comes as soon as it has ended.

    `remedy` ends the error for invalid bytes. A program with no --encoding must give its own.
    """
    name, warned = display_name(path), False
    with _opened(path, encoding, remedy) as file:
        for number, line in enumerate(iter(lambda: file.readline(max_chars + 2), ""), 1):
            if _BAD_BYTES in line:
                raise InputError(f"{name}, line {number}: not valid {file.encoding}; {remedy}")
            if len(line.removesuffix("\n").removesuffix("\r")) > max_chars:
                raise InputError(f"{name}, line {number}: over the limit of {max_chars:,} characters in a line")
            line = line.rstrip("\r\n").lstrip("\ufeff")  # files joined with `cat` have marks further down too
            if not warned and (warned := line.count("\r") > 1):
                logger.warning(
                    "%s, line %d: this has several CRs in it, which are not taken as line ends", name, number
                )
            yield line


def read_text(path: PathName, *, encoding: str | None = None, max_chars: int = MAX_TEXT_CHARS) -> str:
    """A whole file, found and decoded as by `read_lines`, with its own line ends."""
    with _opened(path, encoding) as file:
        text = file.read(max_chars + 1)
    if len(text) > max_chars:
        raise InputError(f"{display_name(path)} is over the limit of {max_chars:,} characters")
    if (bad := text.find(_BAD_BYTES)) >= 0:
        number = len(re.findall(r"\r\n?|\n", text[:bad])) + 1
        raise InputError(f"{display_name(path)}, line {number}: not valid {file.encoding}; {_REMEDY}")
    return text


def text_encoding(path: PathName, encoding: str | None = None) -> str:
    """The codec that a file is read with. It writes a byte-order mark if the file has one."""
    with _opened(path, encoding) as file:
        return file.encoding


def declared_encoding(path: PathName, find: Callable[[bytes], str | None]) -> str | None:
    """The encoding that `find` sees named in a file's first bytes, unless it is a dummy such as "CHARSET"."""
    with suppress(LookupError):
        if not is_stream(path):
            with binary_file(path) as file:
                declared = find(file.read(1 << 16))
            return declared and codecs.lookup(declared).name
    return None


def utf8_first(read: Callable[[str | None], T], encoding: str | None) -> T:
    """Call `read` with no encoding, and with `encoding` only if that fails: the user may mean it for another file."""
    try:
        return read(None)
    except InputError:
        if encoding is None:
            raise
        return read(encoding)


def suffix_of(path: str) -> str:
    """The suffix that names a file's format, in small letters: "csv" for "a.CSV.gz"."""
    return found[1] if (found := _SUFFIX.search(path.lower())) else ""


def display_name(path: PathName) -> str:
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)


def is_stream(path: PathName) -> bool:
    """Whether this is a pipe or a device, which can be read or written only once, from start to end."""
    if os.fspath(path) in (STANDARD_STREAM, "/dev/stdin", "/dev/stdout", "/dev/stderr"):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


@contextmanager
def _opened(path: PathName, given: str | None, remedy: str = _REMEDY) -> Iterator[io.TextIOWrapper]:
    with binary_file(path) as unpacked:
        head = unpacked.peek(1 << 16)
        encoding = _encoding(head, given, display_name(path), remedy)
        newline = "" if _ends_lines_with_cr(head.decode(encoding, "ignore"), is_stream(path)) else "\n"
        with io.TextIOWrapper(unpacked, encoding, __name__, newline) as file:
            yield file


@contextmanager
def binary_file(path: PathName) -> Iterator[Any]:
    """Its bytes, unpacked if it is compressed."""
    name, is_stdin = display_name(path), path == STANDARD_STREAM
    try:
        # A bare descriptor has no name, so the content decides the compression.
        descriptor = sys.stdin.fileno() if is_stdin else os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        with open(descriptor, "rb", 1 << 16, closefd=not is_stdin) as raw:
            yield xopen(raw, "rb", threads=0)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decompressor raises a kind of its own
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"cannot read {name}: {reason}") from None


def _encoding(head: bytes, given: str | None, name: str, remedy: str) -> str:
    try:
        b"test".decode(given or "utf-8", __name__)
    except (LookupError, UnicodeError):
        raise InputError(f"unknown encoding {given!r}: try utf-8, utf-16, cp1252, cp1251, gbk or shift_jis") from None
    found, given = json.detect_encoding(head), given and codecs.lookup(given).name
    marked = ("utf-8-sig", "utf-16", "utf-32")
    encoding = given if given and given not in marked and found not in marked else found
    if encoding == "utf-8" != given and head.count(0) > max(1, len(head) / 50):
        number = head.count(b"\n", 0, head.index(0)) + 1
        raise InputError(
            f"{name}, line {number}: this is binary data, or utf-16-le with no byte-order mark. "
            f"If it is an Office file or an archive, save it as CSV or text; else {remedy}"
        )
    if (
        not encoding.startswith("utf")
        and not (whole := head[:-3]).isascii()
        and _BAD_BYTES not in whole.decode("utf-8", __name__)
    ):
        logger.warning("%s looks like UTF-8, but is read as %s", name, encoding)
    return encoding


def _ends_lines_with_cr(head: str, piped: bool) -> bool:
    """Whether a bare CR is a line end. It is only if most lines end so, since a stray one would shift the lines.

    A pipe cannot wait for more lines to tell, so there one LF decides against it.
    """
    if "\n" not in head:
        return "\r" in head
    return not piped and len(re.findall(r"\r[^\r\n]", head)) >= 2 * head.count("\n")
