"""Work that several processes share. Each makes the same calls, and each gets every result or the same error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from hf_lengthreward.errors import InputError

T = TypeVar("T")


class Ranks:
    def __init__(self, accelerator: Any = None) -> None:
        self.accelerator = accelerator  # None for a single process
        self.count: int = 1 if accelerator is None else accelerator.num_processes
        self.index: int = 0 if accelerator is None else accelerator.process_index

    @property
    def is_first(self) -> bool:
        """The first rank does all reading and writing, so the others need no access to the files."""
        return self.index == 0

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for every rank at the end of the block, and raise on all of them if it failed on any."""
        try:
            yield
        except Exception as error:
            # The exception itself may not survive pickling.
            kind = InputError if isinstance(error, InputError) else RuntimeError
            self._exchange(kind(f"rank {self.index} failed: {type(error).__name__}: {error}"))
            raise
        for failure in self._exchange(None):
            if failure is not None:
                raise failure

    def gather(self, work: Callable[[], T]) -> list[T]:
        """Run `work` here, and return what it gave on every rank."""
        with self.together():
            result = work()
        return self._exchange(result)

    def from_first(self, work: Callable[[], T]) -> T:
        """Run `work` on the first rank alone, and return what it gave on every rank."""
        return cast(T, self.gather(lambda: work() if self.is_first else None)[0])

    def _exchange(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])
