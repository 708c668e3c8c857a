"""`SharedModel`: what all the Translators of one model have in common."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from ..forks import Lock
from .dispatcher import Dispatcher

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
