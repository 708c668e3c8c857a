"""A step as a CUDA graph: one launch in place of some hundred, with no compiler.

A graph holds addresses, so it is recorded for one batch's own tensors and ends with them. That should cost about
two plain steps. In return no shape is padded, no weight can be stale, and batches that take turns share nothing.
"""

import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..forks import Lock
from ..wrappers import inner_model
from .decoder import is_out_of_memory

Step = Callable[[], None]  # changes tensors in place. It keeps none that it makes, and never waits for the device.

FEWEST_STEPS = 4  # with fewer to come, a graph does not pay
_CHECKED_STEPS = 2  # the second shows a value that was frozen into the graph
_one_capture = Lock()  # torch allows one at a time in a process


class _CudaRecorder:
    """Its graphs share the memory for their passing values, which is safe as long as they run on one stream.

    It does without `torch.cuda.graph`, which waits for the device and empties torch's cache of memory every time.
    """

    def __init__(self) -> None:
        # The stream that replays → the one that captures, and the last graph, which keeps the shared memory alive.
        self._pools: dict[Any, tuple[Any, Any]] = {}

    def __call__(self, step: Step, device: torch.device) -> Step:
        with _one_capture, torch.cuda.device(device):
            own = torch.cuda.current_stream()
            side, last = self._pools.get(own) or (torch.cuda.Stream(), None)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.stream(side):
                _begin_capture(graph, last and last.pool())
                try:
                    step()
                finally:
                    graph.capture_end()
            self._pools[own] = side, graph
        return graph.replay


def _begin_capture(graph: Any, pool: Any) -> None:
    """A capture locks the state of the random generator, for ever if it fails. So it gets a copy to lock."""
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    state = generator.graphsafe_get_state()
    generator.graphsafe_set_state(generator.clone_state())
    try:
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
    finally:
        generator.graphsafe_set_state(state)


RECORDERS: dict[str, Callable[[], Callable[[Step, torch.device], Step]]] = {"cuda": _CudaRecorder}


class Graphs:
    """What lasts from batch to batch, for one model on one device."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._record = device, RECORDERS[device.type]()
        self._checked: set[Hashable] = set()
        self.failed = False

    def capture(self, step: Step, state: Sequence[Tensor], kind: Hashable) -> Step | None:
        """What replays `step`, or None. The first of each `kind` must change `state` just as `step` does."""
        try:
            replay = self._record(step, self._device)
            if kind in self._checked or all(map(_agree, _tried(step, state), _tried(replay, state))):
                self._checked.add(kind)
                return replay
            cause = "gave other results than the plain step"
        except RuntimeError as error:
            if is_out_of_memory(error):  # a capture cannot free torch's cached memory, and the plain step can
                self.free_memory()
                return None
            cause = f"raised {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        self.failed = True
        warnings.warn(f"this model runs without CUDA graphs, which is slower, because a graph {cause}", stacklevel=2)
        return None

    def free_memory(self) -> None:
        self._record = RECORDERS[self._device.type]()


def _tried(step: Step, state: Sequence[Tensor]) -> list[Tensor]:
    """What a few steps would make of `state`."""
    before = [each.clone() for each in state]
    try:
        for _ in range(_CHECKED_STEPS):
            step()
        return [each.clone() for each in state]
    finally:
        for each, saved in zip(state, before, strict=True):
            each.copy_(saved)


def _agree(expected: Tensor, found: Tensor) -> bool:
    """Both come from the same kernels, so they should not differ at all."""
    if not expected.is_floating_point():
        return torch.equal(expected, found)
    return torch.allclose(expected, found, rtol=0.01, atol=0.01, equal_nan=True)


class Repeated:
    """Runs one step again and again: first as it is, which lets the GPU's libraries set up, and then as a graph."""

    def __init__(self, graphs: Graphs | None, state: Sequence[Tensor], kind: Hashable) -> None:
        """`state` is all that the step changes and then reads again, but for the KV cache."""
        self._graphs, self._state, self._kind = graphs, state, kind
        self._replay: Step | None = None
        self._runs = 0

    def run(self, step: Step, room: int) -> None:
        """There is `room` for so many steps. `step` is not kept: a cycle would hold its tensors past the batch."""
        self._runs += 1
        if self._runs == 2 and room >= FEWEST_STEPS and self._graphs and not self._graphs.failed:
            self._replay = self._graphs.capture(step, self._state, self._kind)
        (self._replay or step)()


_graphs: weakref.WeakKeyDictionary[Any, dict[torch.device, Graphs]] = weakref.WeakKeyDictionary()


def graphs_for(model: Any, wanted: bool | None) -> Graphs | None:
    """None where this thread should not use any.

    Another thread that waits for the whole GPU during a capture gets an error, and so may one that draws random
    numbers on it. Threads of the caller's own are likely to have such neighbours, so they capture only on request.
    """
    thread, device = threading.current_thread(), model.device
    if wanted is None:
        wanted = thread is threading.main_thread() or thread.name.startswith("hf_lengthreward")
    if not wanted or device.type not in RECORDERS:
        return None
    by_device = _graphs.setdefault(model, {})
    return by_device.get(device) or by_device.setdefault(device, Graphs(device))


def forget_graphs(model: Any) -> None:
    """Free the memory that the model's graphs keep between batches."""
    for graphs in list(_graphs.get(inner_model(model), {}).values()):
        graphs.free_memory()
