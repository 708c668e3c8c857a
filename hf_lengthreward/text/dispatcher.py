"""`Dispatcher`: which callers have the model now.

It has no thread. The orders that wait are put together in a group, and one of their callers, the leader, does the work
of all. A group of short orders runs to its end. A long one pauses for it between two steps, and gives way to other long
ones between two batches. So one batch runs at any time, and at most two are in memory.
"""

import asyncio
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from hf_lengthreward.core.decoders.decoder import is_out_of_memory
from hf_lengthreward.core.forks import Lock

# `Caller`: who waits for a call. One that waits in asyncio gets a thread for the time of its call, and may cancel.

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


OnStep = Callable[[], list[int]]  # may pause, and returns the places of the items that nobody wants any more
OnDone = Callable[[Iterable[int]], None]  # hears the places of finished items, perhaps more than once

# Callers that have just been served are often back at once. Without them the next batch would be small, and the two
# groups would take turns for ever. So it waits for them, but at most for this share of the last batch's time.
GATHERING = 0.1
MOST_BEGUN = 4  # long orders that take turns. On a GPU, each holds a copy of some weights until it ends.


@dataclass(eq=False)
class Order:
    """What one caller wants of the model."""

    items: Sequence[Any]
    work: Callable[[list[Any], OnStep, OnDone], list[Any]]  # gives a result for each item
    kind: Any  # one order's `work` may do the items of any other of an equal kind. None: it stays alone.
    room: int  # the items of a full batch
    is_short: bool
    on_done: OnDone = lambda places: None
    caller: Caller = field(default_factory=Caller.current)
    thread: threading.Thread = field(default_factory=threading.current_thread)
    # How far it has come:
    group: list["Order"] = field(default_factory=list)  # the orders that it leads, itself among them
    is_paused: bool = False
    has_begun: bool = False
    is_withdrawn: bool = False
    results: list[Any] | None = None

    @property
    def is_wanted(self) -> bool:
        return not self.is_withdrawn and not self.caller.has_left


class Dispatcher:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: list[Order] = []
        self._short: Order | None = None  # the leaders of the two batches that may be under way
        self._long: Order | None = None
        self._short_began = 0.0
        # What the next short group waits for:
        self._share_ends = self._gathering_ends = -math.inf
        self._expected = 0

    def run(self, order: Order) -> list[Any]:
        """Its results, or the error that it would have raised alone."""
        if not order.items:
            return []
        if any(leader and leader.thread is order.thread for leader in (self._short, self._long)):
            return order.work(list(order.items), list, order.on_done)  # a call from within a search
        try:
            with self._lock:
                self._waiting.append(order)
            while order.results is None:
                self._wait(order, lambda: order.results is not None or bool(order.group))
                if order.group:
                    self._lead(order)
        finally:
            with self._lock:
                order.is_withdrawn = True
                self._waiting = [each for each in self._waiting if each is not order]
                self._give_up_the_model(order)
        order.caller.check()  # its search may have been cut short
        order.on_done(range(len(order.items)))
        return order.results

    def _lead(self, leader: Order) -> None:
        group = leader.group
        items = [item for order in group for item in order.items]
        reports = len(group) == 1 and not leader.is_short
        on_done = partial(self._between_batches, leader, set(range(len(items)))) if reports else lambda places: None
        try:
            results = iter(leader.work(items, partial(self._between_steps, leader, group), on_done))
            for order in group:
                order.results = list(islice(results, len(order.items)))
        except CancelledError:
            raise
        except Exception as error:
            was_crowded = leader.is_short and self._long is not None and is_out_of_memory(error)
            if len(group) == 1 and not was_crowded:
                raise
            for order in group:  # Nobody knows whose fault it was. Each tries again, with all the memory to itself.
                order.kind, order.is_short = None, False
        with self._lock:
            self._give_up_the_model(leader)

    def _between_steps(self, leader: Order, group: list[Order]) -> list[int]:
        wanted = [order.is_wanted for order in group]
        if not any(wanted):
            raise CancelledError
        if leader is self._long and self._waiting:
            with self._lock:
                leader.is_paused = True
            self._wait(leader, lambda: not leader.is_paused)
        if all(wanted):
            return []
        owners = (is_wanted for order, is_wanted in zip(group, wanted, strict=True) for _ in order.items)
        return [place for place, is_wanted in enumerate(owners) if not is_wanted]

    def _between_batches(self, leader: Order, left: set[int], places: Iterable[int]) -> None:
        """The caller's own code runs without the model, so it holds nobody up."""
        if not (new := left.intersection(places)):
            return
        left -= new
        with self._lock:
            leader.group, leader.kind, leader.has_begun = [], None, True
            self._give_up_the_model(leader)
        leader.on_done(new)
        if left:
            with self._lock:
                self._waiting.append(leader)
            self._wait(leader, lambda: bool(leader.group))

    def _wait(self, order: Order, is_over: Callable[[], bool]) -> None:
        while True:
            with self._lock:
                self._dispatch(now := time.perf_counter())
                order.caller.wake.clear()
                order.caller.check()
                if is_over():
                    return
                gathering = self._gathering_ends - now
            order.caller.wake.wait(gathering if gathering >= 0 else None)

    def _give_up_the_model(self, leader: Order) -> None:
        """Those of its group that have no results are the next in line. Harmless for an order that leads nothing."""
        now, group = time.perf_counter(), leader.group
        if leader is self._short:
            took, self._short = now - self._short_began, None
            self._gathering_ends = now + took * GATHERING
            self._share_ends = now + took * max(GATHERING, 1 / len(group))  # a long order gets what each short one got
            self._expected = len(group) + sum(order.is_short for order in self._waiting)
        if leader is self._long:
            self._long = None
        self._waiting[:0] = [order for order in group if order.results is None and not order.is_withdrawn]
        leader.group = []
        for order in group:
            order.caller.wake.set()
        self._dispatch(now)

    def _dispatch(self, now: float) -> None:
        """If the model is free, give it to whoever is next."""
        if self._short or (self._long and not self._long.is_paused):
            return
        shorts, longs = [order for order in self._waiting if order.is_short], self._longs_that_may_run()
        if shorts and (now > self._share_ends if self._long or longs else self._have_gathered(shorts, now)):
            self._short, self._short_began = self._start(shorts), now
        elif self._long:
            self._long.is_paused = False
            self._long.caller.wake.set()
        elif longs:
            self._long = self._start(longs)
        elif shorts:
            shorts[0].caller.wake.set()  # so that it sets itself an alarm for the end of the gathering

    def _have_gathered(self, shorts: list[Order], now: float) -> bool:
        is_full = sum(len(order.items) for order in shorts) >= shorts[0].room
        return len(shorts) >= self._expected or is_full or now > self._gathering_ends

    def _longs_that_may_run(self) -> list[Order]:
        longs = [order for order in self._waiting if not order.is_short]
        if sum(order.has_begun for order in longs) < MOST_BEGUN - 1:
            return longs
        return [order for order in longs if order.has_begun or len(order.items) <= order.room]

    def _start(self, orders: list[Order]) -> Order:
        """The leader of a group: the first of these orders, and all that fit in its batch."""
        first, *others = orders
        group, room = [first], first.room - len(first.items)
        for order in others:
            if first.kind is not None and len(order.items) <= room and order.kind == first.kind:
                group.append(order)
                room -= len(order.items)
        # Ctrl-C and the errors of signal handlers are raised in the main thread, so it does no work for others.
        leader = min(group, key=lambda order: order.thread is threading.main_thread())
        leader.group = group
        self._waiting = [order for order in self._waiting if order not in group]
        leader.caller.wake.set()
        return leader


# `SharedModel`: what all the Translators of one model have in common.

# model → process → its SharedModel. A forked child must not wait for its parent's callers.
_shared: "WeakKeyDictionary[Any, dict[int, SharedModel]]" = WeakKeyDictionary()
_lock = Lock()


class SharedModel:
    """Holds no reference to the model while nobody uses it."""

    def __init__(self) -> None:
        self.dispatcher = Dispatcher()
        self._users: set[object] = set()
        self._training: list[Any] = []

    @staticmethod
    def of(model: Any) -> "SharedModel":
        with _lock:
            by_process = _shared.setdefault(model.get_encoder(), {})  # a wrapper has the same encoder
            return by_process.get(os.getpid()) or by_process.setdefault(os.getpid(), SharedModel())

    @contextmanager
    def in_eval_mode(self, model: Any) -> Iterator[None]:
        """The last user to leave gives each module its own mode back."""
        user = object()
        try:
            with _lock:
                self._users.add(user)
                self._training += [module for module in model.modules() if module.training]
                for module in self._training:
                    module.training = False
            yield
        finally:
            with _lock:
                self._users.discard(user)
                while self._training and not self._users:
                    self._training.pop().training = True
