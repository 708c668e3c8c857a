"""Calls that can be cancelled. One that is awaited gets a thread, and stops there once its caller has left."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

T = TypeVar("T")

MOST_THREADS = 256  # enough calls at once to fill a batch. Further ones wait for a thread.


class Caller:
    """Who waits for a call."""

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
_on_check_in: ContextVar[Callable[[], object]] = ContextVar("on_check_in", default=lambda: None)


def check_in() -> None:
    """Call between the parts of any work that can take long. It costs next to nothing.

    It raises `CancelledError` if nobody waits for the work any more. Within a batch, quicker batches may run first.
    """
    _on_check_in.get()()


@contextmanager
def on_check_in(action: Callable[[], object]) -> Iterator[None]:
    token = _on_check_in.set(action)
    try:
        yield
    finally:
        _on_check_in.reset(token)


async def in_thread(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but if it is cancelled, `function` stops at its next `check_in`.

    asyncio's own pool has too few threads to fill a batch, and keeps them when they have no work.
    """
    caller, context, future = Caller(asyncio.get_running_loop()), copy_context(), Future[T]()
    context.run(_current.set, caller)
    context.run(_on_check_in.set, caller.check)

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
