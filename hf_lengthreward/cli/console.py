"""Progress, notes and warnings, all on standard error."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .launch import launched_place

logger = logging.getLogger("hf_lengthreward")


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        if record.name.startswith(
            ("hf_lengthreward.files", "hf_lengthreward.formats")
        ):  # a file may be read several times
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
