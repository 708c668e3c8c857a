"""Lets a test decide in which order several callers meet at a model."""

import threading
import time
from concurrent.futures import Future
from dataclasses import replace

from hf_lengthreward.core.engine import decoding
from hf_lengthreward.core.engine.scheduler import Scheduler
from hf_lengthreward.core.search.constraint import Constraint

PATIENCE = 60  # seconds after which a test fails, where it would otherwise hang


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def started(function, *args, **options):
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Crowd(Constraint):
    """Notes each search and each step, and can hold a search up in the middle of its first step."""

    only_bans = True

    def __init__(self, model, monkeypatch):
        self.scheduler, self.searches, self.steps = Scheduler.of(model), [], []
        self.on_step = lambda beam: None
        self._holds, self._is_held, self.go_on = False, threading.Event(), threading.Event()
        real = decoding.search_batch

        def search_batch(decoder, requests, *others):
            self.searches.append(requests)
            return real(decoder, [replace(r, constraints=(self, *r.constraints)) for r in requests], *others)

        monkeypatch.setattr(decoding, "search_batch", search_batch)

    @property
    def sizes(self):
        return [len(requests) for requests in self.searches]

    def mask(self, beam, log_probs):
        self.steps.append((len(beam.batch.places), len(beam.sentences)))  # of the batch, and of those still live
        if self._holds:
            self._holds = False
            self._is_held.set()
            assert self.go_on.wait(PATIENCE)
        self.on_step(beam)
        return log_probs

    def hold(self, function, *args, **options):
        self._holds = True
        future = started(function, *args, **options)
        assert self._is_held.wait(PATIENCE)
        return future

    def waiting(self):
        return len(self.scheduler._waiting)

    def queue(self, function, *args, **options):
        before = self.waiting()
        future = started(function, *args, **options)
        until(lambda: self.waiting() > before or future.done())
        return future

    def results(self, *futures):
        self.go_on.set()
        return [future.exception(PATIENCE) or future.result() for future in futures]
