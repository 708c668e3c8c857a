"""A command's process: its rank under `accelerate launch`, and its progress and messages on standard error."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.errors import InputError

logger = logging.getLogger("hf_lengthreward")

_LAUNCHERS = (("RANK", "WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"))
_READERS = ("hf_lengthreward.text.readers", "hf_lengthreward.documents.formats")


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
    """Connect to the other processes that a launcher has started, if there are any."""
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


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        if record.name.startswith(_READERS):  # a file may be read several times, and is warned of once
            if record.getMessage() in self._said:
                return
            self._said.add(record.getMessage())
        tqdm.write(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


@contextmanager
def messages(*, quiet: bool) -> Iterator[None]:
    """Show the library's log and Python's warnings as single lines. Of several ranks, only the first speaks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has a γ
    handler, level, propagate = _Handler(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.ERROR if launched_place()[0] else logging.WARNING if quiet else logging.INFO)
    logger.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def shows_progress() -> bool:
    return logger.isEnabledFor(logging.INFO)


@contextmanager
def progress(total: int | None, done: int) -> Iterator[Any]:
    with progress_bar(total, done) as bar:
        yield bar.update


def progress_bar(total: int | None, done: int = 0, title: str = "translating") -> Any:
    """A bar with the time left. It is drawn seldom into a log file, and not at all for input of unknown length."""
    from tqdm import tqdm

    return tqdm(
        total=total,
        initial=done,
        desc=title,
        unit="line",
        smoothing=0,  # a chunk's batches go by length, so recent speed is a poor guide
        mininterval=0.1 if sys.stderr.isatty() else 30,
        maxinterval=60,
        disable=total is None or not shows_progress(),
    )
