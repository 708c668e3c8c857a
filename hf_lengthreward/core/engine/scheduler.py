"""Which requests are decoded together, on which rank, and when.

`run_in_batches` sorts the requests of a call into batches, shares those among the ranks, and halves one that runs out
of memory. Where threads share a model, each batch is an `Order` to the model's `Scheduler`. That joins the small
batches of several callers into one, and lets a quick batch run between two steps of a slow one.
"""

import hashlib
import os
import threading
import time
import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from hf_lengthreward.errors import InputError

from ..callers import Caller, check_in, on_check_in
from ..decoders.decoder import is_out_of_memory
from ..decoders.graphs import forget_graphs
from ..forks import Lock
from ..internals import device_of
from ..options import Search
from ..ranks import Ranks
from ..scorers import BeamScorer
from ..search.constraint import Constraint
from ..search.hypotheses import Continuations
from ..search.strategy import Request

Places = list[int]  # places among the requests of a call
Work = Callable[[list[Request], Places], list[Any]]  # gives a result for each request of one batch
OnDone = Callable[[Iterable[int]], None]  # hears the places of finished requests, perhaps more than once

CPU_ROWS = 256  # matrix products gain nothing past this, and the scores stay within the cache
GPU_SCORE_BYTES = 2**30
TOKENS_PER_SENTENCE = 128  # a batch of longer sources has fewer of them, so that its memory stays bounded
# Ranks meet after this many batches each: seldom enough that they hardly wait for one another, and often enough that
# an error ends the run soon and no wait reaches the process group's timeout.
BATCHES_PER_ROUND = 8
# A batch's level says how slow it is. These are the longest sources of each level, in a batch of few rows.
LEVELS = (64, 256, 1024)
SLOWEST = len(LEVELS)
FEW_ROWS = 1 / 16  # of a full batch: up to this, a step's time goes into reading the weights
# Callers that have just been served are often back at once. Without them the next batch would be small, and the two
# groups would take turns for ever. So it waits for them, but at most for this share of the last batch's time.
GATHERING = 0.1
LONGEST_GATHERING = 1.0  # seconds: a caller that is not back by then is not coming


def max_rows(model: Any) -> int:
    """How many hypotheses to extend in one step."""
    if device_of(model).type == "cpu":
        return CPU_ROWS
    vocabulary = getattr(getattr(model.config, "decoder", model.config), "vocab_size", 2**16)
    return min(4096, GPU_SCORE_BYTES // (4 * vocabulary))


def sentences_per_batch(model: Any, search: Search) -> int:
    fitting = max(1, max_rows(model) // search.num_beams)
    return min(fitting, search.batch_size or fitting)


def run_in_batches(
    model: Any, requests: Sequence[Request], search: Search, work: Work, ranks: Ranks, on_done: OnDone, kind: Any = None
) -> list[Any]:
    """The result of `work` for each request, in their order and on every rank.

    With a `kind`, the batches go to the model's `Scheduler`, and `work` may get those of other calls of an equal kind.
    """
    size = _agreed_batch_size(ranks, requests, sentences_per_batch(model, search))
    halving = partial(_in_halves, work, model, search)
    results: dict[int, Any] = {}

    def run(share: list[Places], earlier: Places) -> dict[int, Any]:
        on_done(earlier)  # of the other ranks, this one hears a round late
        found: dict[int, Any] = {}
        for places in share:
            batch = [requests[place] for place in places]
            if kind is None:
                found.update(zip(places, halving(batch, places), strict=True))
            else:
                # Every rank must make the same batches, whatever its other threads do.
                order = _order(model, batch, places, search, halving, kind if ranks.count == 1 else object(), size)
                found.update(zip(places, Scheduler.of(model).run(order), strict=True))
            on_done(places)
        return found

    batches, in_round = make_batches(requests, size), BATCHES_PER_ROUND * ranks.count
    last_round: Places = []
    for start in range(0, len(batches), in_round):
        share = share_batches(requests, batches[start : start + in_round], ranks.count)[ranks.index]
        gathered = ranks.gather(partial(run, share, last_round))
        last_round = [place for found in gathered for place in found]
        results.update(item for found in gathered for item in found.items())
    with ranks.together():
        on_done(last_round)
    return [results[place] for place in range(len(requests))]


def make_batches(requests: Sequence[Request], batch_size: int) -> list[Places]:
    """The longest come first: there is little padding, and a lack of memory shows at once.

    The batches depend on nothing but the requests and the size, not even on their order.
    """
    sizes, kinds = [each.size for each in requests], [(len(each.prompt), each.end_tokens) for each in requests]
    batches: list[Places] = []
    for place in sorted(range(len(requests)), key=lambda i: (kinds[i], _longest_first(requests[i]))):
        first = batches[-1][0] if batches else place
        if batches and kinds[place] == kinds[first] and len(batches[-1]) < _room(batch_size, sizes[first]):
            batches[-1].append(place)
        else:
            batches.append([place])
    return batches


def share_batches(requests: Sequence[Request], batches: Sequence[Places], ranks: int) -> list[list[Places]]:
    """Give each batch, the largest first, to the rank that has the fewest tokens so far."""

    def tokens(batch: Places) -> int:
        return sum(requests[place].size for place in batch)

    shares: list[list[Places]] = [[] for _ in range(ranks)]
    loads = [0] * ranks
    for batch in sorted(batches, key=tokens, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest].append(batch)
        loads[lightest] += tokens(batch)
    return shares


def _longest_first(request: Request) -> tuple[int, tuple[int, ...]]:
    return -request.size, request.source


def _room(batch_size: int, longest: int) -> int:
    return batch_size * TOKENS_PER_SENTENCE // max(longest, TOKENS_PER_SENTENCE)


def _agreed_batch_size(ranks: Ranks, requests: Sequence[Request], size: int) -> int:
    """Ranks that made different batches would wait for each other for ever."""
    if ranks.count == 1:
        return size
    digest = hashlib.sha256(repr([request.source for request in requests]).encode()).digest()
    sizes, digests = zip(*ranks.gather(lambda: (size, digest)), strict=True)
    if len(set(digests)) > 1:
        raise InputError("the ranks were given different texts: each must pass them all, and they share the work")
    return min(sizes)


def _in_halves(work: Work, model: Any, search: Search, batch: list[Request], places: Places) -> list[Any]:
    """Do the work. If memory runs out, do it in halves, with the same beam."""
    try:
        return work(batch, places)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0]
    # Only out here has the traceback let go of the failed attempt's tensors.
    forget_graphs(model)
    if len(batch) == 1:
        raise MemoryError(
            f"sentence {places[0]} of the batch does not fit in memory on its own with {search.num_beams} beams: "
            f"use fewer beams or a shorter text ({cause})"
        )
    middle = (len(batch) + 1) // 2
    halves = slice(middle), slice(middle, None)
    return [found for half in halves for found in _in_halves(work, model, search, batch[half], places[half])]


@dataclass(eq=False)
class Order:
    """One batch of one caller."""

    requests: list[Request]
    places: Places
    work: Work
    kind: Any  # one order's `work` may do the requests of any other of an equal kind
    room: int  # how many requests like these fill a batch
    level: int
    caller: Caller = field(default_factory=Caller.current)
    is_withdrawn: bool = False
    outcome: list[Any] | BaseException | None = None

    @property
    def is_wanted(self) -> bool:
        return not self.is_withdrawn and not self.caller.has_left

    def goes_with(self, other: "Order") -> bool:
        try:
            return self.level == other.level and bool(self.kind == other.kind)
        except Exception:  # as `==` of arrays does. It would end the scheduler's thread, and all callers would hang.
            return False


def _order(model: Any, batch: list[Request], places: Places, search: Search, work: Work, kind: Any, size: int) -> Order:
    """Torch keeps autocast, the CUDA stream and the number of threads for each thread, so an order takes them along."""
    device, first = device_of(model).type, batch[0]
    dtype, threads = autocast_dtype(device), torch.get_num_threads()
    stream = torch.cuda.current_stream(device_of(model)) if device == "cuda" else None

    def as_the_caller_would(batch: list[Request], places: Places) -> list[Any]:
        use_threads(threads)  # and they stay: to set an old number back would make it that of every new thread
        is_same = dtype == autocast_dtype(device)
        with _on(stream), nullcontext() if is_same else torch.autocast(device, dtype, enabled=dtype is not None):
            return work(batch, places)

    slowness = first.size * max(1, len(batch) * search.num_beams / (FEW_ROWS * max_rows(model)))
    level = SLOWEST if search.certify else bisect_left(LEVELS, slowness)
    # A user's scorer may inherit an `==` that overlooks its own attributes.
    own_scorer = None if type(search.scorer).__module__ == BeamScorer.__module__ else id(search.scorer)
    kind = kind, id(model), own_scorer, search, dtype, threads, stream, len(first.prompt), first.end_tokens
    return Order(batch, places, as_the_caller_would, kind, _room(size, first.size), level)


@contextmanager
def _on(stream: Any) -> Iterator[None]:
    """The device comes first, or leaving the stream would set up a context on GPU 0, which may be another rank's."""
    if stream is None:
        yield
    else:
        with torch.cuda.device(stream.device), torch.cuda.stream(stream):
            yield


def autocast_dtype(device: str) -> torch.dtype | None:
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def use_threads(count: int) -> None:
    if count != torch.get_num_threads():
        torch.set_num_threads(count)


# encoder → process → its Scheduler. A forked child must not wait for its parent's callers.
_schedulers: "weakref.WeakKeyDictionary[Any, dict[int, Scheduler]]" = weakref.WeakKeyDictionary()
_lock = Lock()


class Scheduler:
    """Runs the batches of all the callers of one model, one at a time, the oldest first.

    They run in one lasting thread, since a GPU's libraries keep plans and graphs for each thread. Only the main thread
    runs a batch itself, when nobody else wants the model. It never works for others, since signals raise errors in it.

    When a batch checks in, a waiting one of a lower level runs to its end, and then the first goes on. So at most one
    batch of each level is in memory. The scheduler holds no reference to a model that nobody uses.
    """

    def __init__(self) -> None:
        self._changed, self._process = threading.Condition(), os.getpid()
        self._thread: threading.Thread | None = None
        self._waiting: list[Order] = []
        self._running: list[list[Order]] = []  # groups of orders that share a batch; all but the last are paused
        self._handed_over: list[Order] = []  # a group that the main thread has paused for
        self._main_group: list[Order] | None = None
        # For each level: when its last batch ended, how long that took, its callers, and those with the waiting ones.
        self._last = [(0.0, 0.0, 1, 0)] * (SLOWEST + 1)
        self._users: set[object] = set()
        self._training: list[Any] = []

    @classmethod
    def of(cls, model: Any) -> "Scheduler":
        with _lock:
            by_process = _schedulers.setdefault(encoder := model.get_encoder(), {})  # a wrapper has the same encoder
            if os.getpid() not in by_process:
                by_process[os.getpid()] = scheduler = cls()
                weakref.finalize(encoder, scheduler.close)  # also at exit, which a thread in torch's code would crash
            return by_process[os.getpid()]

    @contextmanager
    def in_eval_mode(self, model: Any) -> Iterator[None]:
        """The last user to leave gives each module its own mode back."""
        user = object()
        try:
            with self._changed:
                self._users.add(user)
                self._training += [module for module in model.modules() if module.training]
                for module in self._training:
                    module.training = False
            yield
        finally:
            with self._changed:
                self._users.discard(user)
                while self._training and not self._users:
                    self._training.pop().training = True

    def run(self, order: Order) -> list[Any]:
        """Its results, or the error that it would have raised alone."""
        is_main, group = _is_main_thread(), [order]
        if threading.current_thread() is self._thread or (is_main and self._main_group):
            return order.work(order.requests, order.places)  # a call from within a search
        try:
            with self._changed:
                if is_main and not self._running and not self._waiting and self._delay(order) <= 0:
                    self._main_group = group
                    self._running.append(group)
                else:
                    self._waiting.append(order)
                    self._wake_thread()
            if self._main_group is group:
                self._run(group)
            while order.outcome is None and not order.caller.has_left:
                order.caller.wake.wait()
                order.caller.wake.clear()
            order.caller.check()  # its search may have been cut short
            if not isinstance(order.outcome, list):
                raise order.outcome or CancelledError
            return order.outcome
        finally:
            with self._changed:
                order.is_withdrawn, order.outcome = True, None  # an error's traceback holds the batch's tensors
                self._waiting = [each for each in self._waiting if each is not order]
                if self._main_group is group:
                    self._main_group = None
                    self._end(group)  # Ctrl-C may have come outside of `_run`

    def close(self) -> None:
        """End the thread after its current batch."""
        if self._process == os.getpid():
            with self._changed:
                thread, self._thread = self._thread, None
                self._changed.notify_all()
            if thread and thread is not threading.current_thread():
                thread.join()

    def _wake_thread(self) -> None:
        if self._thread is None:
            thread = threading.Thread(target=self._serve, name="hf_lengthreward scheduler", daemon=True)
            thread.start()
            self._thread = thread
        self._changed.notify_all()

    def _serve(self) -> None:
        while group := self._wait_for_group():
            self._run(group)
            del group  # it holds the model

    def _wait_for_group(self) -> list[Order]:
        with self._changed:
            while self._thread is threading.current_thread():
                group, self._handed_over = self._handed_over, []
                if group := group or ([] if self._running else self._start_group()):
                    return group
                self._changed.wait(None if self._running else min(map(self._delay, self._oldest()), default=None))
        return []

    def _oldest(self) -> list[Order]:
        """Of each level, the order that has waited longest."""
        oldest: dict[int, Order] = {}
        for order in self._waiting:
            oldest.setdefault(order.level, order)
        return list(oldest.values())

    def _delay(self, order: Order) -> float:
        """The seconds until the order may start."""
        ended, took, served, expected = self._last[order.level]
        if not self._running:
            alike = {order, *(each for each in self._waiting if each.level == order.level)}
            has_gathered = len(alike) >= expected or sum(len(each.requests) for each in alike) >= order.room
            return 0 if has_gathered else ended + min(took * GATHERING, LONGEST_GATHERING) - time.perf_counter()
        if order.level < self._running[-1][0].level:  # the slow batch first gets what each quick caller got
            return ended + took * max(GATHERING, 1 / served) - time.perf_counter()
        return np.inf

    def _start_group(self) -> list[Order]:
        """The oldest order that may start, and all that fit in its batch."""
        if not (first := next((order for order in self._oldest() if self._delay(order) <= 0), None)):
            return []
        self._waiting.remove(first)
        group, size, room = [first], len(first.requests), first.room
        for order in self._waiting:
            fits = size + len(order.requests) <= min(room, order.room)
            if fits and order.goes_with(first):
                group.append(order)
                size, room = size + len(order.requests), min(room, order.room)
        self._waiting = [order for order in self._waiting if order not in group]
        self._running.append(group)
        return group

    def _run(self, group: list[Order]) -> None:
        began, level, outcomes = time.perf_counter(), group[0].level, self._outcomes(group)
        with self._changed:
            now, expected = time.perf_counter(), len(group) + sum(order.level == level for order in self._waiting)
            self._last[level] = now, now - began, len(group), expected
            for order, outcome in zip(group, outcomes, strict=False):
                order.outcome = outcome
                order.caller.wake.set()
            if not outcomes:
                self._waiting[:0] = [order for order in group if not order.is_withdrawn]
            self._end(group)

    def _outcomes(self, group: list[Order]) -> Sequence[list[Any] | BaseException]:
        """One for each order, or none if they must try again."""
        owners = [order for order in group for _ in order.requests]
        requests = [request for order in group for request in order.requests]
        places = group[0].places if len(group) == 1 else list(range(len(requests)))
        between = _BetweenSteps(dict(zip(places, owners, strict=True)))
        ordered = sorted(range(len(requests)), key=lambda i: _longest_first(requests[i]))
        batch = [replace(requests[i], constraints=(between, *requests[i].constraints)) for i in ordered]
        try:
            with on_check_in(partial(self._give_way, group)):
                found = dict(zip(ordered, group[0].work(batch, [places[i] for i in ordered]), strict=True))
        except BaseException as error:
            was_crowded = len(self._running) > 1 and isinstance(error, MemoryError)
            if len(group) == 1 and not was_crowded:
                return [error]
            for order in group:  # Nobody knows whose fault it was. Each tries again, with all the memory to itself.
                order.kind, order.level = object(), SLOWEST
            return []
        results = (found[i] for i in range(len(requests)))
        return [list(islice(results, len(order.requests))) for order in group]

    def _end(self, group: list[Order]) -> None:
        self._running = [each for each in self._running if each is not group]
        self._changed.notify_all()

    def _give_way(self, group: list[Order]) -> None:
        if self._waiting:
            with self._changed:
                quick = self._start_group()
                if quick and _is_main_thread():
                    self._handed_over, quick = quick, []
                    self._wake_thread()
                    self._changed.wait_for(lambda: self._running[-1] is group)
            if quick:
                threads = torch.get_num_threads()
                self._run(quick)
                use_threads(threads)
        if not any(order.is_wanted for order in group):
            raise CancelledError


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class _BetweenSteps(Constraint):
    """Checks in after each step, and ends the sentences that nobody waits for any more."""

    only_bans = dispensable = True

    def __init__(self, owners: dict[int, Order]) -> None:
        self._owners, self._orders = owners, set(owners.values())

    def stop(self, step: Continuations) -> Continuations:
        check_in()
        if all(order.is_wanted for order in self._orders):
            return step
        unwanted = [not self._owners[place].is_wanted for place in step.beam.batch.places[step.beam.sentences].tolist()]
        return replace(step, ends=step.ends | np.array(unwanted)[:, None])
