"""A job's lines on their way to its `Translator`: from a file or a pipe, in chunks, and to every rank.

A chunk is what is read, written and resumed together, in bounded memory. The engine's scheduler makes the batches.
"""

import hashlib
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.errors import InputError

T = TypeVar("T")

FIRST_CHUNK_LINES = 32
BATCHES_PER_CHUNK = 16  # enough to sort by length with little padding; a crash costs at most one chunk
MAX_CHUNK_LINES = 8192
MAX_CHUNK_CHARS = 1_000_000
_PAUSE_SECONDS = 0.02  # a pipe that is silent for this long is waiting for its answers

Lines = Iterable[str | None]  # None: no more lines for now
Chunk = list[tuple[int, str, Any]]  # each line's number, its source and its `Translation`
# Given the number of lines, if that is known, and how many are done, it yields a function that hears of more.
Progress = Callable[[int | None, int], AbstractContextManager[Callable[[int], object] | None]]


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


@dataclass
class Worker:
    """Loads the `Translator` when it is first needed.

    The first rank leads, and does all reading and writing. The others follow, and decode their share.
    """

    load: Callable[[], Any]
    progress: Progress
    ranks: Ranks = field(default_factory=Ranks)
    chunk_lines: int | None = None
    _translator: Any = None
    _failed_on_all_ranks: bool = False

    def lead(self, work: Callable[[], T]) -> T | None:
        """Run `work` on the first rank, with the others at its orders. They get None, or its error."""
        while not self.ranks.is_first:
            order, value = self.ranks.from_first(lambda: ("", None))
            if order == "end":
                return None
            self._carry_out(order, value, None)
        try:
            result = work()
        except Exception:
            if self._failed_on_all_ranks:
                raise
            with self.ranks.together():  # where the others wait for their next order
                raise
        self.ranks.from_first(lambda: ("end", None))
        return result

    @property
    def translator(self) -> Any:
        return self._translator or self._order("load", None)

    def identity(self) -> dict[str, Any]:
        """What a resumed run must agree on, and only the loaded model can tell."""
        return self.translator.identity() | {"--chunk-lines": self._chunk_size()}

    def translated(
        self, feed: Feed, call: Mapping[str, Any], done: int = 0, each: Mapping[str, Sequence[Any]] | None = None
    ) -> Generator[Chunk, None, None]:
        """The chunks after the first `done` lines. `each` has the keywords that take a value for each line."""
        if call.get("total_budget") is None:
            groups = chunks(feed.lines, self._chunk_size())
        else:  # the budget ties all lines together
            groups = iter([[line for line in feed.lines if line is not None]])
        first = 1
        with self.progress(feed.count, done) as report:
            for lines in groups:
                numbers, first = range(first, first + len(lines)), first + len(lines)
                if numbers.start > done:
                    own = {name: values[numbers.start - 1 : numbers.stop - 1] for name, values in (each or {}).items()}
                    results = self._order("translate", (lines, {**call, **own, "line_numbers": numbers}), report)
                    yield list(zip(numbers, lines, results, strict=True))
                elif numbers[-1] > done:
                    raise InputError(
                        f"cannot resume after line {done}, which ends no chunk; use --restart to start again"
                    )

    def _chunk_size(self) -> int:
        return self.chunk_lines or min(BATCHES_PER_CHUNK * self.translator.batch_size, MAX_CHUNK_LINES)

    def _order(self, order: str, value: Any, report: Callable[[int], object] | None = None) -> Any:
        self._failed_on_all_ranks = True  # it stays so if the order raises
        self.ranks.from_first(lambda: (order, value))
        result = self._carry_out(order, value, report)
        self._failed_on_all_ranks = False
        return result

    def _carry_out(self, order: str, value: Any, report: Callable[[int], object] | None) -> Any:
        if self._translator is None:
            self._translator = self.load()
        if order == "load":
            return self._translator
        return self._translator.translate(value[0], on_progress=report, **value[1])
