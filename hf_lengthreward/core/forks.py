"""What a forked child must not take over from its parent: locks that are held, and threads that did not come along."""

import logging
import os
import threading
import weakref
from typing import Any

logger = logging.getLogger(__name__)

_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()
_FIRST_PROCESS = os.getpid()


class Lock:
    """A re-entrant lock that is free in a forked child, and in a copy or a pickle."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: Any) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


def leave_the_parents_threads() -> None:
    """Call before any work of torch. In a forked child, OpenMP would wait for ever for its parent's threads."""
    import torch

    if os.getpid() != _FIRST_PROCESS and torch.get_num_threads() > 1:
        logger.warning("this process was forked, so torch is set to one thread: start workers with spawn for more")
        torch.set_num_threads(1)


def _free_locks() -> None:
    for lock in _locks:
        lock._lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_free_locks)
