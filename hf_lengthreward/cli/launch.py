"""The processes of `accelerate launch`, or just this one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError
from ..ranks import Ranks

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


@contextmanager
def join_ranks(device: str | None) -> Iterator[Ranks]:
    if launched_ranks() == 1:
        yield Ranks()
        return
    if device and ":" in device:
        raise InputError(f"--device {device} would put every process on one device: leave it out")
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
