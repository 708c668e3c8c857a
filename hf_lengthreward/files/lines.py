"""The one reader of text: compression, encodings and line ends."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any

from ..errors import InputError

logger = logging.getLogger(__name__)

PathName = str | os.PathLike[str]
STANDARD_STREAM = "-"
MAX_LINE_CHARS = 1_000_000

_BLOCK = 1 << 16
_BARE_CR = re.compile(r"\r[^\r\n]")
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ\0": lzma.open}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office file: unpack it, or save it as CSV or text",
    b"\xd0\xcf\x11\xe0\xa1": "an Office file: save it as CSV or text",
    b"%PDF-": "a PDF file: save its text first",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard: unpack it first",
}
_BYTE_ORDER_MARKS = {  # UTF-32's little-endian mark starts with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# Valid text never decodes to a lone surrogate, so one can stand for bad bytes until their line's number is known.
_BAD_BYTES = "\udcff"
codecs.register_error(__name__, lambda error: (_BAD_BYTES, error.end))


def read_lines(path: PathName, *, encoding: str | None = None) -> list[str]:
    """Read a text file, or standard input for "-". Blank lines are kept, and line ends are not.

    The file may be compressed. A byte-order mark decides the encoding, else `encoding`, else it is UTF-8.
    """
    return list(iter_lines(path, encoding=encoding))


def iter_lines(
    path: PathName,
    *,
    encoding: str | None = None,
    max_chars: int = MAX_LINE_CHARS,
    remedy: str = "save it as UTF-8, or tell hf-lengthreward its encoding, as in --encoding cp1252",
) -> Iterator[str]:
    """`read_lines`, one line at a time. From a pipe, each line comes as soon as it has ended.

    `remedy` ends the error for invalid bytes. A program with no --encoding must give its own.
    """
    name = display_name(path)
    blocks = _read_blocks(path)
    head = next(blocks, b"")
    encoding = _choose_encoding(head, encoding, name)
    texts = codecs.iterdecode(chain([head], blocks), encoding, errors=__name__)
    warned = False
    for number, line in enumerate(_split_lines(texts, max_chars, is_stream(path)), 1):
        if _BAD_BYTES in line:
            raise InputError(f"{name}, line {number}: not valid {encoding}; {remedy}")
        if len(line) > max_chars:
            raise InputError(f"{name}, line {number}: over the limit of {max_chars:,} characters in a line")
        if not warned and (warned := line.count("\r") > 1):
            logger.warning("%s, line %d: this has several CRs in it, which are not taken as line ends", name, number)
        yield line.lstrip("\ufeff")  # files joined with `cat` have marks further down too


def display_name(path: PathName) -> str:
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)


def is_stream(path: PathName) -> bool:
    """Whether this is a pipe or a device, which can be read or written only once, from start to end."""
    if os.fspath(path) in (STANDARD_STREAM, "/dev/stdin", "/dev/stdout", "/dev/stderr"):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _read_blocks(path: PathName) -> Iterator[bytes]:
    """The uncompressed bytes, as they become available."""
    try:
        with ExitStack() as stack:
            if path == STANDARD_STREAM:  # unbuffered, because a thread that waits on a buffer's lock blocks the exit
                raw = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
            else:
                raw = stack.enter_context(open(path, "rb", buffering=0))
            head = _read_head(raw)
            for magic, opener in _COMPRESSED.items():
                if head.startswith(magic):
                    unpacked = stack.enter_context(opener(_Rewound(head, raw)))
                    yield unpacked.read(_BLOCK)
                    yield from iter(lambda file=unpacked: file.read1(_BLOCK), b"")  # type: ignore[misc]
                    return
            yield head
            yield from iter(lambda: raw.read(_BLOCK), b"")
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"cannot read {display_name(path)}: {reason}") from None


def _read_head(raw: Any) -> bytes:
    """Enough bytes to tell the kind of file, but no more than a first short line that waits for its answer."""
    head = b""
    while len(head) < 8 and b"\n" not in head and (block := raw.read(_BLOCK)):
        head += block
    return head


class _Rewound(io.RawIOBase):
    """A stream that cannot seek, with the bytes already taken from it put back."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)


def _choose_encoding(head: bytes, given: str | None, name: str) -> str:
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {kind}")
    try:
        b"test".decode(given or "utf-8", __name__)
    except (LookupError, UnicodeError):
        raise InputError(f"unknown encoding {given!r}: try utf-8, utf-16, cp1252, cp1251, gbk or shift_jis") from None
    given = given and codecs.lookup(given).name
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if given in ("utf-16", "utf-32"):  # with no mark, Python's decoders want to be told the byte order
        return given + ("-be" if even > odd else "-le")
    if given:
        if not given.startswith("utf") and not head.isascii() and _BAD_BYTES not in head[:-3].decode("utf-8", __name__):
            logger.warning("%s looks like UTF-8, but is read as %s", name, given)
        return given
    # In UTF-16, spaces, digits and line ends have a zero byte, always on the same side.
    if max(even, odd) > max(1, len(head) / 50, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _split_lines(texts: Iterable[str], max_chars: int, piped: bool) -> Iterator[str]:
    """Split at LF. A bare CR ends lines only in a file that starts with at least twice as many of those.

    A pipe's first line must be answered before more is seen, so there any LF settles it.
    """
    texts, start = iter(texts), ""
    while "\n" not in start and len(start) <= MAX_LINE_CHARS and (text := next(texts, None)) is not None:
        start += text
    head = start[: MAX_LINE_CHARS + 1]
    bare_cr = "\n" not in head or (not piped and len(_BARE_CR.findall(head)) >= 2 * head.count("\n"))
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    pending = io.StringIO(newline="")
    for text in chain([start], texts):
        *ends, rest = (newlines.decode(text) if bare_cr else text).split("\n")
        for end in ends:
            yield (pending.getvalue() + end).rstrip("\r")
            pending = io.StringIO(newline="")
        pending.write(rest)
        if pending.tell() > max_chars + 1:
            break  # the caller refuses this line; the rest of it need not fit in memory
    if pending.getvalue().lstrip("\ufeff") or newlines.decode("", final=True):
        yield pending.getvalue().rstrip("\r")
