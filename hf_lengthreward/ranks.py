"""Work that several processes share. Each makes the same calls, and each gets every result or the same error."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from ..errors import InputError
from .batching import Batch, Source, share_batches

T = TypeVar("T")

# Ranks meet after this many batches each: seldom enough that they hardly wait for one another, and often enough that
# an error ends the run soon and no wait reaches the process group's timeout.
BATCHES_PER_ROUND = 8


class Ranks:
    def __init__(self, accelerator: Any = None) -> None:
        self.count: int = 1 if accelerator is None else accelerator.num_processes
        self.index: int = 0 if accelerator is None else accelerator.process_index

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

    def _exchange(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])

    def map_batches(
        self, batches: Sequence[Batch], work: Callable[[Batch], Sequence[T]], done: Callable[[Iterable[Source]], None]
    ) -> dict[Source, T]:
        """Share out whole batches. `done` hears of this rank's sources at once, and of the others' a little later."""
        results: dict[Source, T] = {}

        def run(share: list[Batch], earlier: Iterable[Source]) -> dict[Source, T]:
            done(earlier)
            found: dict[Source, T] = {}
            for batch in share:
                found.update(zip(batch, work(batch), strict=True))
                done(batch)
            return found

        size = BATCHES_PER_ROUND * self.count
        last_round: list[Source] = []
        for start in range(0, len(batches), size):
            share = share_batches(batches[start : start + size], self.count)[self.index]
            gathered = self.gather(partial(run, share, last_round))
            last_round = [source for found in gathered for source in found]
            results.update(item for found in gathered for item in found.items())
        with self.together():
            done(last_round)
        return results
