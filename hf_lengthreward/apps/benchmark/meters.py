"""Time and memory. Systems take turns on the same batches, so that a busy or drifting machine slows all alike."""

import ctypes
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch

System = Callable[..., list[Any]]  # a batch of inputs → an output for each, which has reached the host


@dataclass
class Turns:
    """What one system did."""

    seconds: list[float] = field(default_factory=list)  # for each batch
    outputs: list[Any] = field(default_factory=list)  # for each input

    @property
    def rate(self) -> float:
        return len(self.outputs) / sum(self.seconds)

    def agreement(self, other: "Turns") -> int:
        return sum(ours == theirs for ours, theirs in zip(self.outputs, other.outputs, strict=True))


def take_turns(
    systems: Mapping[str, System], batches: Iterable[Sequence[Any]], deadline: float = math.inf
) -> dict[str, Turns]:
    """Give each batch to every system. Stop early if one more round would end after `deadline`, by `perf_counter`."""
    found, order, longest = {name: Turns() for name in systems}, list(systems), 0.0
    for batch in batches:
        for name in order:
            start = perf_counter()
            outputs = systems[name](batch)
            found[name].seconds.append(perf_counter() - start)
            found[name].outputs += outputs
        order.append(order.pop(0))  # none is always the first
        longest = max(longest, sum(turns.seconds[-1] for turns in found.values()))
        if perf_counter() + longest > deadline:
            break
    return found


@dataclass(frozen=True)
class Ratio:
    times: float
    interval: tuple[float, float] | None  # 95%; it needs three rounds

    def __str__(self) -> str:
        return f"{self.times:.2f}" + (" ({:.2f} to {:.2f})".format(*self.interval) if self.interval else "")


def speed_up(turns: Turns, over: Turns) -> Ratio:
    """The ratio of the total times. Its interval is Student's, on the log scale, from how the rounds vary."""
    own, other = np.array(turns.seconds), np.array(over.seconds)
    times, rounds = float(other.sum() / own.sum()), len(own)
    if rounds < 3:
        return Ratio(times, None)
    error = np.std(other / other.mean() - own / own.mean(), ddof=1) / math.sqrt(rounds)
    student = np.polyval([1.59, 2.556, 2.823, 2.372, 1.96], 1 / (rounds - 1))  # Cornish and Fisher's series
    factor = math.exp(student * error)
    return Ratio(times, (times / factor, times * factor))


def memory_of(work: Callable[[], Any], device: torch.device) -> tuple[int, int] | None:
    """Do the work, and return the bytes that it leaves in use and the most that it used.

    On a CUDA device those are torch's own. On a CPU they are the process's resident memory, which only Linux lets a
    program measure anew. Elsewhere the result is None.
    """
    before = _memory(device, reset=True)
    work()
    after = _memory(device, reset=False)
    return (after[0] - before[0], after[1] - before[0]) if before and after else None


def _memory(device: torch.device, *, reset: bool) -> tuple[int, int] | None:
    if device.type == "cuda":
        if reset:
            torch.cuda.reset_peak_memory_stats(device)
        return torch.cuda.memory_allocated(device), torch.cuda.max_memory_allocated(device)
    if device.type == "cpu":
        with suppress(OSError, AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)  # memory that one system has freed would be free of charge to the next
            if reset:
                Path("/proc/self/clear_refs").write_text("5")
            kilobytes = dict(re.findall(r"(Vm\w+):\s*(\d+)", Path("/proc/self/status").read_text()))
            return 1024 * int(kilobytes["VmRSS"]), 1024 * int(kilobytes["VmHWM"])
    return None
