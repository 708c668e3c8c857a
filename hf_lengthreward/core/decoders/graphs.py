"""A step as a CUDA graph: one launch in place of some hundred, with no compiler.

A graph holds addresses, so it is recorded for one batch's own tensors and ends with them. That should cost about
two plain steps. In return no shape is padded, no weight can be stale, and batches that take turns share nothing.
"""

import gc
import logging
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from ..forks import Lock
from ..wrappers import inner_model
from .decoder import is_out_of_memory

logger = logging.getLogger(__name__)

Step = Callable[[], None]  # changes tensors in place. It keeps none that it makes, and never waits for the device.

FEWEST_STEPS = 4  # with fewer to come, a graph does not pay
_CHECKED_STEPS = 2  # the second shows a value that was frozen into the graph
_SPARE_ROWS = 2048  # a pool may keep blocks for so many rows, however small the steps are
_one_capture = Lock()  # torch allows one at a time in a process
# Modules whose threads cannot mind a capture: ours, a DataLoader's, and those of notebooks, progress bars and trackers.
_QUIET_MODULES = (
    *("hf_lengthreward.", "torch.utils.data._utils.pin_memory", "multiprocessing.queues", "tqdm.", "wandb."),
    *("tensorboard.", "tensorboardX.", "ipykernel.", "IPython.", "google.colab.", "debugpy.", "_pydev", "pydevd"),
)
only_our_threads = threading.Event()  # set by a program of ours, whose libraries may start threads of any kind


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
            # torch hands the same few streams to everyone. Those of high priority are seldom in another's use.
            side, last = self._pools.get(own) or (torch.cuda.Stream(priority=-1), None)
            graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
            try:
                gc.disable()  # it might destroy another graph, which a capture does not survive
                with torch.cuda.stream(side):
                    _capture(graph, last.pool() if last else torch.cuda.graph_pool_handle(), step)
            finally:
                if collects:
                    gc.enable()
            self._pools[own] = side, graph
        return graph.replay


def _capture(graph: Any, pool: Any, step: Step) -> None:
    """If it fails, the error is the first one, and neither the stream nor torch's allocator goes on capturing.

    Up to torch 2.12 the allocator would, so it could never free its cache again, and `empty_cache()` would raise.
    """
    try:
        _begin_capture(graph, pool)
        step()
        graph.capture_end()
    except BaseException:
        with suppress(RuntimeError):
            if torch.cuda.is_current_stream_capturing():
                graph.capture_end()
        for name in ("_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"):  # from torch 2.8, and before
            with suppress(AttributeError, RuntimeError):
                getattr(torch._C, name)(torch.cuda.current_device(), pool)
        raise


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
        self._most_rows = self._pooled_rows = 0
        self.failed = False

    def capture(self, step: Step, state: Sequence[Tensor], kind: Hashable) -> Step | None:
        """What replays `step`, or None. The first of each `kind` must change `state` just as `step` does."""
        self._bound_memory(len(state[0]))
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
        self.free_memory()
        warnings.warn(f"this model runs without CUDA graphs, which is slower, because a graph {cause}", stacklevel=2)
        return None

    def free_memory(self) -> None:
        self._record, self._most_rows, self._pooled_rows = RECORDERS[self._device.type](), 0, 0

    def _bound_memory(self, rows: int) -> None:
        """A step with more rows than any before adds blocks to the pool, which gives none back while it is in use."""
        if rows > self._most_rows:
            if self._pooled_rows > max(2 * rows, _SPARE_ROWS):
                self.free_memory()
            self._most_rows, self._pooled_rows = rows, self._pooled_rows + rows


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

    def __init__(self, graphs: Graphs | None, state: Sequence[Tensor], kind: Hashable, *, insists: bool) -> None:
        """`state` is all that the step changes and then reads again, but for the KV cache. Its first has the rows.

        One that `insists` captures whatever other threads there are.
        """
        self._graphs, self._state, self._kind, self._insists = graphs, state, kind, insists
        self._replay: Step | None = None
        self._runs = 0

    def run(self, step: Step, room: int) -> None:
        """There is `room` for so many steps. `step` is not kept: a cycle would hold its tensors past the batch."""
        self._runs += 1
        if self._runs == 2 and room >= FEWEST_STEPS and self._graphs and not self._graphs.failed:
            if not self._insists and (neighbour := _neighbour()):
                logger.debug("no CUDA graph, since the thread %r may use the GPU: see compile=True", neighbour.name)
            else:
                self._replay = self._graphs.capture(step, self._state, self._kind)
        (self._replay or step)()


def _neighbour() -> threading.Thread | None:
    """Another thread that might mind a capture.

    The capture is local to its thread, so others may copy, pin memory and launch kernels. But one that waits for the
    whole GPU, empties torch's cache or draws random numbers on the GPU can get an error, and any unknown one might.
    """
    for thread in () if only_our_threads.is_set() else threading.enumerate():
        origin = getattr(getattr(thread, "_target", None) or type(thread), "__module__", None) or ""
        if not origin.startswith(_QUIET_MODULES) and thread is not threading.current_thread():
            return thread
    return None


_graphs: weakref.WeakKeyDictionary[Any, dict[torch.device, Graphs]] = weakref.WeakKeyDictionary()


def graphs_for(model: Any) -> Graphs | None:
    """None where the model's device has no graphs."""
    if (device := model.device).type not in RECORDERS:
        return None
    by_device = _graphs.setdefault(model, {})
    return by_device.get(device) or by_device.setdefault(device, Graphs(device))


def forget_graphs(model: Any) -> None:
    """Free the memory that the model's graphs keep between batches."""
    for graphs in list(_graphs.get(inner_model(model), {}).values()):
        graphs.free_memory()
