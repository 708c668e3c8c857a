"""When a step is captured, and what a capture leaves behind. Only the tests marked for a GPU use the real CUDA."""

import gc
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data._utils.pin_memory import _pin_memory_loop
from tqdm import TMonitor, tqdm

from hf_lengthreward.core.decoders import graphs
from hf_lengthreward.core.decoders.gpu import GpuDecoder, read_in_place
from hf_lengthreward.core.engine.scheduler import Scheduler
from tests.core.decoders.test_gpu import gpu_decoder
from tests.core.decoders.test_native import largest_error
from tests.tiny import tiny_batch, tiny_model


@pytest.fixture
def use_recorder(monkeypatch):
    """Gives the CPU graphs, which are made by the function that a test passes."""
    monkeypatch.setattr(graphs, "only_our_threads", threading.Event())
    strays, threads = set(threading.enumerate()) - {threading.current_thread()}, threading.enumerate
    monkeypatch.setattr(threading, "enumerate", lambda: [each for each in threads() if each not in strays])
    return lambda record: monkeypatch.setitem(graphs.RECORDERS, "cpu", lambda: lambda step, device: record(step))


def raising(error):
    def record(step):
        raise error

    return record


def first_time_only(step):
    """As if the step had a value of the host's frozen into it."""
    left = [step]
    return lambda: left and left.pop()()


@pytest.mark.parametrize(
    ("record", "messages"),
    [
        (lambda step: step, []),
        (first_time_only, ["other results"]),
        (raising(RuntimeError("operation not permitted")), ["RuntimeError: operation not permitted"]),
        (raising(torch.OutOfMemoryError("CUDA out of memory")), []),
    ],
)
def test_a_graph_that_fails_is_given_up_with_one_warning(record, messages, use_recorder):
    tried, model = [], tiny_model()
    use_recorder(lambda step: tried.append(1) or record(step))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(largest_error(model, tiny_batch(), make=gpu_decoder, steps=6) < 2e-4 for _ in range(2))
    assert len(caught) == len(messages) and all(x in str(y.message) for x, y in zip(messages, caught, strict=True))
    assert len(tried) == 1 if messages else len(tried) >= 2


@pytest.fixture
def captures(use_recorder):
    """Whether a decode with this value of `compile` records a graph."""
    recorded, model = [], tiny_model()
    use_recorder(lambda step: recorded.append(1) or step)

    def decode(wanted=None):
        recorded.clear()
        largest_error(
            model, tiny_batch(), make=lambda _: GpuDecoder(model, read_in_place(model), graphs=wanted), steps=6
        )
        return bool(recorded)

    return decode


def test_beside_a_thread_of_the_callers_a_step_is_captured_only_on_request(captures):
    assert [captures(wanted) for wanted in (None, True, False)] == [True, True, False]
    with ThreadPoolExecutor(1) as pool:
        assert [pool.submit(captures, wanted).result() for wanted in (None, True)] == [False, True]
        assert not captures()
        graphs.only_our_threads.set()
        assert captures() and pool.submit(captures).result()


def test_the_threads_of_the_scheduler_a_data_loader_and_a_progress_bar_do_not_stop_graphs(captures, monkeypatch):
    monitor, running = TMonitor(tqdm, 10), threading.enumerate
    others = [threading.Thread(target=target) for target in (_pin_memory_loop, Scheduler()._serve)]
    monkeypatch.setattr(threading, "enumerate", lambda: [*running(), *others])
    try:
        assert captures()
    finally:
        monitor.exit()


def test_ever_larger_batches_do_not_pile_up_in_one_pool(monkeypatch):
    pools = []
    monkeypatch.setitem(graphs.RECORDERS, "cpu", lambda: pools.append([]) or (lambda step, device: step))
    held = graphs.Graphs(torch.device("cpu"))
    for rows in [*range(128, 4097, 128), *[4096, 128] * 5]:
        held.capture(lambda: None, [torch.zeros(rows)], "a kind")
        pools[-1] += [rows] * (rows > max(pools[-1], default=0))
        assert sum(pools[-1]) <= 2048 + 3 * max(pools[-1])
    assert len(pools) <= 12


class PretendCuda:
    """What torch 2.6 does: a capture that has been spoilt ends with an error, and the allocator is not told."""

    def __init__(self, monkeypatch):
        self.capturing, self.spoilt, self.allocating_to = False, False, set()
        graph = SimpleNamespace(capture_end=self.end, replay=lambda: None, pool=lambda: self.pool)
        functions = {
            "CUDAGraph": lambda: graph,
            "Stream": lambda priority: "side",
            "current_stream": lambda: "own",
            "current_device": lambda: 0,
            "device": nullcontext,
            "stream": nullcontext,
            "graph_pool_handle": object,
            "is_current_stream_capturing": lambda: self.capturing,
        }
        for name, function in functions.items():
            monkeypatch.setattr(torch.cuda, name, function)
        monkeypatch.setattr(graphs, "_begin_capture", self.begin)
        monkeypatch.delattr(torch._C, "_cuda_endAllocateToPool", raising=False)
        monkeypatch.setattr(torch._C, "_cuda_endAllocateCurrentStreamToPool", self.end_pool, raising=False)

    def begin(self, graph, pool):
        self.capturing, self.pool = True, pool
        self.allocating_to.add(pool)

    def end(self):
        self.capturing = False
        if self.spoilt:
            raise RuntimeError("operation failed due to a previous error during capture")
        self.end_pool(0, self.pool)

    def end_pool(self, device, pool):
        if pool not in self.allocating_to:
            raise RuntimeError("not currently recording to mempool_id")
        self.allocating_to.remove(pool)


@pytest.mark.parametrize("spoils", [False, True])
@pytest.mark.parametrize("error", [RuntimeError("not permitted"), KeyboardInterrupt(), None])
def test_however_a_capture_ends_torch_is_left_as_it_was_and_the_first_error_is_raised(error, spoils, monkeypatch):
    cuda, collecting = PretendCuda(monkeypatch), []

    def step():
        cuda.spoilt = spoils
        collecting.append(gc.isenabled())
        if error:
            raise error

    with pytest.raises((RuntimeError, KeyboardInterrupt)) if error or spoils else nullcontext() as caught:
        graphs.RECORDERS["cuda"]()(step, torch.device("cuda", 0))
    assert error is None or caught.value is error
    assert not cuda.capturing and not cuda.allocating_to
    assert collecting == [False] and gc.isenabled()


@pytest.mark.gpu
def test_cuda_works_on_after_a_capture_that_waited_for_the_device():
    total = torch.zeros(1, device="cuda")
    with pytest.warns(UserWarning, match="runs without CUDA graphs"):
        assert graphs.Graphs(total.device).capture(lambda: total.add_(1).item(), [total], "waits") is None
    torch.cuda.empty_cache()
    assert torch.rand(2, device="cuda").isfinite().all()
    graphs.Graphs(total.device).capture(lambda: total.add_(1), [total], "adds")()
    assert total.item() == 1
