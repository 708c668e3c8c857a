"""`Caller`: who waits for a call. One that waits in asyncio gets a thread for the time of its call, and may cancel."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

T = TypeVar("T")

MOST_THREADS = 256  # enough calls at once to fill a batch. Further ones wait for a thread.


class Caller:
    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.wake = threading.Event()  # its thread sleeps on this while it waits for the model
        self._loop, self._cancelled = loop, False

    @staticmethod
    def current() -> "Caller":
        return _current.get() or Caller()

    def cancel(self) -> None:
        self._cancelled = True
        self.wake.set()

    @property
    def has_left(self) -> bool:
        """A program may also end without cancelling its tasks, and would then wait for their threads."""
        is_orphan = self._loop is not None and not self._loop.is_running() and not threading.main_thread().is_alive()
        return self._cancelled or is_orphan

    def check(self) -> None:
        if self.has_left:
            raise CancelledError


_current: ContextVar[Caller | None] = ContextVar("caller", default=None)


async def in_thread(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but if it is cancelled, any `Translator` that `function` calls stops at its next step.

    asyncio's own pool has too few threads to fill a batch, and keeps them when they have no work.
    """
    caller, context, future = Caller(asyncio.get_running_loop()), copy_context(), Future[T]()
    context.run(_current.set, caller)

    def work() -> None:
        if not caller.has_left and future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function))
            except BaseException as error:
                future.set_exception(error)

    try:
        _threads_of(os.getpid()).start(work)
        return await asyncio.wrap_future(future)
    finally:
        caller.cancel()


class _Threads:
    """A pool whose threads end as soon as no work is left."""

    def __init__(self) -> None:
        self._lock, self._backlog, self._count = threading.Lock(), deque[Callable[[], None]](), 0

    def start(self, work: Callable[[], None]) -> None:
        with self._lock:
            self._backlog.append(work)
            if self._count < MOST_THREADS:
                threading.Thread(target=self._work_off, name="hf_lengthreward", daemon=False).start()
                self._count += 1

    def _work_off(self) -> None:
        while True:
            with self._lock:
                if not self._backlog:
                    self._count -= 1
                    return
                work = self._backlog.popleft()
            work()


@cache
def _threads_of(process: int) -> _Threads:
    """A forked child has none of its parent's threads."""
    return _Threads()
