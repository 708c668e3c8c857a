"""The order in which callers get the model, with work that only takes notes."""

import random
import threading
from concurrent.futures import CancelledError

import pytest

from hf_lengthreward.text import dispatcher as module
from hf_lengthreward.text.dispatcher import MOST_BEGUN, Dispatcher, Order
from tests.text.crowd import PATIENCE, started, until

ROOM = 4


class Desk:
    """An item's result is its name in capitals. A batch takes `steps` steps."""

    def __init__(self, steps=2):
        self.dispatcher, self.batches, self.steps, self.on_step = Dispatcher(), [], steps, lambda batch: None

    def work(self, items, on_step, on_done):
        for first in range(0, len(items), ROOM):
            self.batches.append(batch := "".join(items[first : first + ROOM]))
            for _ in range(self.steps):
                self.on_step(batch)
                on_step()
            on_done(range(first, first + len(batch)))
        return [item.upper() for item in items]

    def call(self, items, kind="usual", **more):
        return "".join(self.dispatcher.run(Order(list(items), self.work, kind, ROOM, len(items) < 3, **more)))

    def in_order(self, first, *others):
        """The others arrive, one after the other, during the first step of the first."""
        futures, then = [], self.on_step

        def let_them_arrive(batch):
            self.on_step = then
            for items in others:
                futures.append(started(self.call, items))
                until(lambda: len(self.dispatcher._waiting) == len(futures))
            then(batch)

        self.on_step = let_them_arrive
        leading = started(self.call, first)
        return [leading.result(PATIENCE), *(future.exception(PATIENCE) or future.result() for future in futures)]


def test_a_lone_caller_never_sleeps(monkeypatch):
    monkeypatch.setattr(threading.Event, "wait", lambda *_: pytest.fail("it waited"))
    desk = Desk()
    assert [desk.call(items) for items in ("a", "b", "cdefghijk", "l")] == ["A", "B", "CDEFGHIJK", "L"]


def test_a_batch_takes_the_orders_that_fit_in_the_order_of_their_arrival():
    desk = Desk()
    assert desk.in_order("a", "b", "cd", "ef", "g") == ["A", "B", "CD", "EF", "G"]
    assert desk.batches == ["a", "bcdg", "ef"]


def test_a_batch_waits_for_the_callers_of_the_last_one(monkeypatch):
    monkeypatch.setattr(module, "GATHERING", 1e4)
    desk = Desk()

    def another_arrives(batch):
        desk.on_step = lambda batch: None
        others.append(started(desk.call, "b"))
        until(lambda: desk.dispatcher._waiting)

    desk.on_step, others = another_arrives, []
    assert [desk.call("a"), desk.call("c"), others[0].result(PATIENCE)] == ["A", "C", "B"]
    assert desk.batches == ["a", "bc"]


def test_long_orders_take_turns_but_only_a_few_have_begun_at_any_time():
    desk, letters = Desk(), "abcdefg"
    desk.in_order(*(letter * 3 * ROOM for letter in letters))
    turns = "".join(batch[0] for batch in desk.batches)
    assert turns.startswith("abc")
    begun = [sum(turns.index(each) <= now <= turns.rindex(each) for each in letters) for now in range(len(turns))]
    assert max(begun) == MOST_BEGUN


def test_a_long_order_takes_a_step_between_two_short_batches():
    desk, steps = Desk(), []
    desk.on_step = steps.append
    desk.in_order("wxyz", "ab", "cd", "ef")
    assert steps == ["wxyz", "abcd", "abcd", "wxyz", "ef", "ef"]


def test_a_short_order_that_finds_no_memory_beside_a_long_batch_tries_again_after_it():
    desk = Desk()

    def lack_memory(batch):
        if batch == "a" and desk.batches.count("a") == 1:
            raise MemoryError

    desk.on_step = lack_memory
    assert desk.in_order("wxyz", "a") == ["WXYZ", "A"]
    assert desk.batches == ["wxyz", "a", "a"]


def test_if_the_leader_is_interrupted_the_others_start_again():
    desk = Desk()

    def interrupt(batch):
        if batch == "bcd":
            raise SystemExit

    desk.on_step = interrupt
    _, interrupted, *others = desk.in_order("a", "b", "c", "d")
    assert isinstance(interrupted, SystemExit) and others == ["C", "D"]
    assert desk.batches == ["a", "bcd", "cd"]


def test_a_call_from_within_a_search_does_not_wait_for_that_search():
    desk, inner = Desk(steps=1), []
    desk.on_step = lambda batch: batch == "a" and inner.append(desk.call("b"))
    assert started(desk.call, "a").result(PATIENCE) == "A" and inner == ["B"]


@pytest.mark.parametrize("seed", range(5))
def test_in_any_crowd_one_batch_runs_at_a_time_and_each_caller_gets_its_own_outcome(seed):
    desk, model, overlaps = Desk(steps=3), threading.Lock(), []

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
            kind, who = draw.choice(["abc", "xyz"]), module.Caller()
            items = "".join(draw.choices(kind + "!", [9, 9, 9, 1], k=draw.choice([1, 1, 1, 2, 3, 9])))
            if leaves := draw.random() < 0.2:
                threading.Timer(draw.random() / 500, who.cancel).start()
            try:
                assert desk.call(items, kind, caller=who) == items.upper() and "!" not in items
            except ValueError:
                assert "!" in items
            except CancelledError:
                assert leaves

    desk.on_step = use_the_model
    for future in [started(caller, random.Random(f"{seed} {number}")) for number in range(8)]:
        future.result(PATIENCE)
    assert overlaps == [] and not any({*batch} & {*"abc"} and {*batch} & {*"xyz"} for batch in desk.batches)
    assert (desk.dispatcher._waiting, desk.dispatcher._short, desk.dispatcher._long) == ([], None, None)
