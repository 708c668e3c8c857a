"""The processes of `accelerate launch`, or just this one."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import InputError

T = TypeVar("T")
_LAUNCHERS = (("RANK", "WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"))


def launched_ranks() -> int:
    """How many processes a launcher has started."""
    return launched_place()[1]


def launched_place() -> tuple[int, int]:
    """This process's rank and the number of ranks, known before torch is imported."""
    for names in _LAUNCHERS:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), max(int(size), 1)
    return 0, 1


@dataclass(frozen=True)
class Ranks:
    """The first rank does all reading and writing, so the others need no access to the files."""

    accelerator: Any = None  # None for a single process

    @property
    def is_first(self) -> bool:
        return self.accelerator is None or self.accelerator.is_main_process

    def from_first(self, make: Callable[[], T]) -> T:
        """Call `make` on the first rank, and give every rank its result."""
        if self.accelerator is None:
            return make()
        from accelerate.utils import broadcast_object_list

        return broadcast_object_list([make() if self.is_first else None])[0]


@contextmanager
def join_ranks(device: str | None) -> Iterator[Ranks]:
    if launched_ranks() == 1:
        yield Ranks()
        return
    if device and ":" in device:
        raise InputError(f"--device {device} would put every rank on one device: leave it out")
    import torch
    from accelerate import Accelerator

    kind = getattr(torch.accelerator.current_accelerator(), "type", None) if torch.accelerator.is_available() else None
    if device not in (None, "cpu", kind):
        raise InputError(f"--device {device} is not available here")
    with _stdout_to_stderr():  # Gloo announces its connections there
        # Unless it is told about the CPU, each process takes itself for the only one.
        accelerator = Accelerator(cpu=device == "cpu" or kind is None)
        if accelerator.num_processes != launched_ranks():
            raise InputError(f"{launched_ranks()} processes were launched, but they have not found each other")
        accelerator.wait_for_everyone()
    yield Ranks(accelerator)
    accelerator.wait_for_everyone()
    accelerator.end_training()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
