"""The lines of a long job, a chunk at a time, in bounded memory."""

import hashlib
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ..errors import InputError

FIRST_CHUNK_LINES = 32
MAX_CHUNK_CHARS = 1_000_000
_PAUSE_SECONDS = 0.02  # a pipe that is silent for this long is waiting for its answers

Lines = Iterable[str | None]  # None: no more lines for now


def chunks(lines: Lines, limit: int) -> Iterator[list[str]]:
    """Group lines into chunks that double up to `limit`: the first output comes soon, and later ones sort well.

    The chunks of a file depend only on the file and `limit`, so a resumed run gets the batches of an unbroken one.
    """
    chunk: list[str] = []
    size, chars = min(FIRST_CHUNK_LINES, limit), 0
    for line in lines:
        if line is not None:
            chunk.append(line)
            chars += len(line)
        if chunk and (line is None or len(chunk) == size or chars >= MAX_CHUNK_CHARS):
            yield chunk
            chunk, size, chars = [], min(2 * size, limit), 0
    if chunk:
        yield chunk


@dataclass(frozen=True)
class Feed:
    """Lines to work through. Only a file's have a count and a digest."""

    lines: Lines
    count: int | None = None
    digest: str | None = None

    @classmethod
    def from_file(cls, read: Callable[[], Iterable[str]], name: str) -> "Feed":
        """Read the whole file once now, so that a bad line is found before any work is done."""
        digest, count, filled = hashlib.sha256(), 0, False
        for line in read():
            digest.update(_framed(line))
            count, filled = count + 1, filled or bool(line.strip())
        if not filled:
            raise InputError(f"{name} is empty")
        return cls(_unchanged(read(), digest.hexdigest(), name), count, digest.hexdigest())

    @classmethod
    def from_pipe(cls, lines: Iterable[str], name: str) -> "Feed":
        """Read in a thread, to tell a pause from a line that is on its way."""
        pipe = _Pipe(lines, name)
        pipe.start()
        pipe.join(_PAUSE_SECONDS)
        if pipe.error:
            raise pipe.error
        return cls(pipe)


def _framed(line: str) -> bytes:
    return line.encode() + b"\xff"  # a byte that UTF-8 never uses


def _unchanged(lines: Iterable[str], expected: str, name: str) -> Iterator[str]:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(_framed(line))
        yield line
    if digest.hexdigest() != expected:
        raise InputError(f"{name} changed while it was being translated")


class _Pipe(threading.Thread):
    def __init__(self, lines: Iterable[str], name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.error: Exception | None = None
        self._lines = lines
        self._waiting: queue.Queue[str | None] = queue.Queue(4096)  # None: the end

    def run(self) -> None:
        try:
            line = None
            for line in self._lines:
                self._waiting.put(line)
            if line is None:
                raise InputError(f"{self.name} is empty")
        except Exception as error:
            self.error = error
        self._waiting.put(None)

    def __iter__(self) -> Iterator[str | None]:
        while True:
            try:
                line = self._waiting.get(timeout=_PAUSE_SECONDS)
            except queue.Empty:
                yield None
                line = self._waiting.get()
            yield line  # at the end too, so that the lines before a bad one are answered
            if line is None:
                break
        if self.error:
            raise self.error
