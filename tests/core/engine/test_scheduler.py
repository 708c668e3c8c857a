"""The order in which callers get the model, with work that only takes notes."""

import random
import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest
import torch

from hf_lengthreward.core.callers import Caller, check_in
from hf_lengthreward.core.engine import scheduler as module
from hf_lengthreward.core.engine.scheduler import Order, Scheduler
from hf_lengthreward.core.search.strategy import Cap, Request
from tests.text.crowd import PATIENCE, started, until

ROOM = 4


class Desk:
    """A request is a letter, and its result is the capital. A batch takes `steps` steps.

    One of up to two letters has level 0, one of three has level 1, and a full one has level 2.
    """

    def __init__(self):
        self.scheduler, self.batches, self.steps, self.on_step = Scheduler(), [], 2, lambda batch: None

    def work(self, requests, places):
        self.batches.append(batch := "".join(chr(request.source[0]) for request in requests))
        for _ in range(self.steps):
            self.on_step(batch)
            check_in()
        return list(batch.upper())

    def call(self, letters, kind="usual", **more):
        found = []
        for first in range(0, len(letters), ROOM):
            batch = letters[first : first + ROOM]
            requests = [Request(source=(ord(each),), prompt=(0,), cap=Cap(9), end_tokens=(1,)) for each in batch]
            places, level = list(range(first, first + len(batch))), max(0, len(batch) - 2)
            found += self.scheduler.run(Order(requests, places, self.work, kind, ROOM, level, **more))
        return "".join(found)

    def arrive(self, *calls):
        """One after the other."""
        futures, before = [], len(self.scheduler._waiting)
        for letters in calls:
            futures.append(started(self.call, letters))
            until(lambda: len(self.scheduler._waiting) == before + len(futures))
        return futures

    def in_order(self, first, *others, **more):
        """The others arrive during the first step of the first, which the main thread calls."""
        futures, then = [], self.on_step

        def let_them_arrive(batch):
            self.on_step = then
            futures.extend(self.arrive(*others))
            then(batch)

        self.on_step = let_them_arrive
        return [self.call(first, **more), *(future.exception(PATIENCE) or future.result() for future in futures)]


@pytest.fixture
def desk():
    desk = Desk()
    yield desk
    desk.scheduler.close()
    assert (desk.scheduler._waiting, desk.scheduler._running) == ([], [])


def test_the_main_thread_alone_never_sleeps_and_starts_no_thread(desk, monkeypatch):
    monkeypatch.setattr(threading.Condition, "wait", lambda *_: pytest.fail("it waited"))
    assert [desk.call(letters) for letters in ("a", "b", "cdefghijk", "l")] == ["A", "B", "CDEFGHIJK", "L"]
    assert desk.scheduler._thread is None


def test_one_lasting_thread_runs_the_batches_of_all_but_the_main_thread(desk):
    threads = {}
    desk.on_step = lambda batch: threads.update({batch: threading.current_thread()})
    desk.in_order("wxyz", "a")
    for letters in ("b", "cde"):
        started(desk.call, letters).result(PATIENCE)
    assert threads.pop("wxyz") is threading.main_thread()
    assert threads == dict.fromkeys(["a", "b", "cde"], desk.scheduler._thread)


def test_a_batch_takes_the_orders_that_fit_in_the_order_of_their_arrival(desk):
    assert desk.in_order("a", "g", "cd", "ef", "b") == ["A", "G", "CD", "EF", "B"]
    assert desk.batches == ["a", "bcdg", "ef"]


def test_a_batch_waits_for_the_callers_of_the_last_one(desk, monkeypatch):
    monkeypatch.setattr(module, "GATHERING", 1e4)
    monkeypatch.setattr(module, "LONGEST_GATHERING", PATIENCE)
    others = []
    desk.on_step = lambda batch: others or others.extend(desk.arrive("b"))
    assert [desk.call("a"), desk.call("c"), others[0].result(PATIENCE)] == ["A", "C", "B"]
    assert desk.batches == ["a", "bc"]


def test_after_a_batch_of_hours_the_next_does_not_wait_long_for_its_callers(desk, monkeypatch):
    monkeypatch.setattr(module, "LONGEST_GATHERING", 0.01)
    desk.scheduler._last[0] = time.perf_counter(), 1e4, 1, 2
    assert started(desk.call, "a").result(PATIENCE) == "A"


def test_orders_whose_kinds_cannot_be_compared_run_apart(desk):
    futures = []

    def let_them_arrive(batch):
        for letter in "" if futures else "bc":
            futures.append(started(desk.call, letter, (np.arange(3),)))
            until(lambda: len(desk.scheduler._waiting) == len(futures))

    desk.on_step = let_them_arrive
    assert [desk.call("a"), *(future.result(PATIENCE) for future in futures)] == ["A", "B", "C"]
    assert desk.batches == ["a", "b", "c"]


def test_long_calls_take_turns(desk):
    def let_the_other_queue(batch):
        until(lambda: desk.scheduler._waiting or len(desk.batches) == 6)

    desk.on_step = let_the_other_queue
    desk.in_order("a" * 3 * ROOM, "b" * 3 * ROOM)
    assert "".join(batch[0] for batch in desk.batches) == "ababab"


def test_a_slow_batch_takes_a_step_between_two_quick_ones(desk):
    steps = []
    desk.on_step = steps.append
    desk.in_order("wxyz", "ab", "cd", "ef")
    assert steps == ["wxyz", "abcd", "abcd", "wxyz", "ef", "ef"]


def test_a_batch_that_came_in_between_gives_way_to_a_still_quicker_one(desk):
    steps, late = [], []

    def note(batch):
        steps.append(batch)
        if batch == "klm" and not late:
            late.extend(desk.arrive("a"))

    desk.on_step = note
    desk.in_order("wxyz", "klm")
    assert late[0].result(PATIENCE) == "A"
    assert steps == ["wxyz", "klm", "a", "a", "klm", "wxyz"]


def test_a_slow_batch_gets_its_number_of_threads_back_from_a_quick_one(desk):
    steps, before = [], torch.get_num_threads()

    def note(batch):
        steps.append((batch, torch.get_num_threads()))
        torch.set_num_threads(1 if batch == "a" else 2)

    desk.on_step = note
    started(desk.in_order, "wxyz", "a").result(PATIENCE)
    torch.set_num_threads(before)
    assert steps[-2:] == [("a", 1), ("wxyz", 2)]


def test_a_quick_batch_that_finds_no_memory_beside_a_slow_one_tries_again_after_it(desk):
    def lack_memory(batch):
        if batch == "a" and desk.batches.count("a") == 1:
            raise MemoryError

    desk.on_step = lack_memory
    assert desk.in_order("wxyz", "a") == ["WXYZ", "A"]
    assert desk.batches == ["wxyz", "a", "a"]


@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_after_an_error_in_a_shared_batch_each_caller_tries_alone(desk, error):
    def fail(batch):
        if "b" in batch:
            raise error

    desk.on_step = fail
    _, failed, *others = desk.in_order("a", "b", "c", "d")
    assert type(failed) is error and others == ["C", "D"]
    assert desk.batches == ["a", "bcd", "b", "c", "d"]


def test_a_call_from_within_a_search_does_not_wait_for_that_search(desk):
    desk.steps, inner = 1, []
    desk.on_step = lambda batch: batch == "a" and inner.append(desk.call("b"))
    assert desk.call("a") == started(desk.call, "a").result(PATIENCE) == "A" and inner == ["B", "B"]


@pytest.mark.parametrize("seed", range(5))
def test_in_any_crowd_one_batch_runs_at_a_time_and_each_caller_gets_its_own_outcome(desk, seed):
    model, overlaps = threading.Lock(), []

    def use_the_model(batch):
        if not model.acquire(blocking=False):
            overlaps.append(batch)
            return
        threading.Event().wait(1e-4)  # lets other threads run
        model.release()
        if "!" in batch:
            raise ValueError

    def caller(draw):
        for _ in range(15):
            kind, who = draw.choice(["abc", "xyz"]), Caller()
            letters = "".join(draw.choices(kind + "!", [9, 9, 9, 1], k=draw.choice([1, 1, 1, 2, 3, 9])))
            if leaves := draw.random() < 0.2:
                threading.Timer(draw.random() / 500, who.cancel).start()
            try:
                assert desk.call(letters, kind, caller=who) == letters.upper() and "!" not in letters
            except ValueError:
                assert "!" in letters
            except CancelledError:
                assert leaves

    desk.steps, desk.on_step = 3, use_the_model
    futures = [started(caller, random.Random(f"{seed} {number}")) for number in range(8)]
    caller(random.Random(seed))
    for future in futures:
        future.result(PATIENCE)
    assert overlaps == [] and not any({*batch} & {*"abc"} and {*batch} & {*"xyz"} for batch in desk.batches)
