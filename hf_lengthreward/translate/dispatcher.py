"""`Dispatcher`: which callers have the model now.

It has no thread. The orders that wait are put together in a group, and one of their callers, the leader, does the work
of all. A group of short orders runs to its end. A long one pauses for it between two steps, and gives way to other long
ones between two batches. So one batch runs at any time, and at most two are in memory.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from ..models import is_out_of_memory
from .callers import Caller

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
