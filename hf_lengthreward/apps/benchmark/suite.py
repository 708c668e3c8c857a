"""One run of the command: load the systems, check that they agree, and time each batch size and beam."""

import gc
import logging
import platform
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.errors import InputError, one_line

from .meters import System, memory_of, speed_up, take_turns
from .systems import CTRANSLATE2, OURS, TRANSFORMERS, convert, generate, import_ctranslate2, load_ctranslate2
from .workload import repeated, sorted_batches

logger = logging.getLogger(__name__)
Figure = dict[str, Any]  # its "kind" says which other keys it has

BEAMS, USUAL_BATCH, CHECKED_SENTENCES, MOST_ROUNDS = (1, 4), 32, 8, 16
# A GPU says when it is full. A CPU swaps or is killed instead, and gains little from more than this.
LARGEST_BATCH = {"cuda": 4096, "other": 128}


class Suite:
    def __init__(self, texts: Sequence[str], deadline: float) -> None:
        """`deadline` is by `perf_counter`. An eighth of the texts is for warming up, and is never timed."""
        different = list(dict.fromkeys(texts))
        spare = max(1, len(different) // 8)
        self.warm_up, self.timed, self.deadline = different[:spare], different[spare:], deadline
        self.systems: dict[str, System] = {}
        self._held: dict[str, int] = {}  # the bytes that each system keeps between calls, where they can be measured
        self._last_round: dict[int, tuple[int, float]] = {}  # for each beam: a batch size, and all systems' seconds

    def load(self, name: str, device: str | None, dtype: str | None, scratch: Path) -> Figure:
        logger.info("loading the model for each system")
        model, tokenizer = hlr.load_model(name, device=device, dtype=dtype)
        if not model.config.is_encoder_decoder:
            raise InputError(f"{name} is a decoder-only model, and the benchmark times encoder-decoder models")
        self.device, own = model.device, model.generation_config
        precision = str(model.dtype).removeprefix("torch.")
        del model  # each system loads a copy of its own, so that its memory can be told apart
        gc.collect()

        def on_torch(prepare: Callable[[Any], Any]) -> System:
            return partial(generate, prepare(hlr.load_model(name, device=self.device, dtype=precision)[0]), tokenizer)

        # Ours is first, so it is the one that is charged for what the libraries set up once.
        self._add(OURS, lambda: on_torch(lambda model: hlr.enable(model, hlr.LengthConfig())))
        self._add(TRANSFORMERS, lambda: on_torch(lambda model: model))
        versions = {"python": platform.python_version(), "torch": torch.__version__, "transformers": tf.__version__}
        if find_spec("ctranslate2"):
            try:
                convert(name, scratch)
                self._add(CTRANSLATE2, lambda: load_ctranslate2(scratch, tokenizer, own, self.device, precision))
                versions["ctranslate2"] = import_ctranslate2().__version__
            except Exception as error:  # it lacks many models, types and devices, and has no one error to say so
                self.systems.pop(CTRANSLATE2, None)
                logger.warning("CTranslate2 is left out: %s", one_line(error))
        return {"kind": "setup", "device": _describe(self.device), "dtype": precision, "versions": versions}

    def _add(self, name: str, load: Callable[[], System]) -> None:
        def start() -> None:
            self.systems[name] = load()
            self.systems[name](self.warm_up[:1], max(BEAMS))

        memory = memory_of(start, self.device)
        if memory and (name != CTRANSLATE2 or self.device.type == "cpu"):  # torch cannot see its memory on a GPU
            self._held[name] = memory[0]

    def _at(self, beams: int) -> dict[str, System]:
        return {name: partial(system, num_beams=beams) for name, system in self.systems.items()}

    def figures(self) -> Iterator[Figure]:
        for beams in BEAMS:
            yield self._check(beams)
        # The usual batch matters most, and its rounds are long. So it comes first, with more of the time.
        rows = [(size, beams, parts) for size, parts in ((USUAL_BATCH, 3), (1, 1), (None, 2)) for beams in BEAMS]
        for done, (size, beams, parts) in enumerate(rows):
            now = perf_counter()
            share = (self.deadline - now) * parts / sum(row[2] for row in rows[done:])
            yield from self._row(size, beams, now + share)

    def _check(self, beams: int) -> Figure:
        if perf_counter() > self.deadline:
            return _skipped(CHECKED_SENTENCES, beams, "the time ran out before the outputs were checked")
        batch = repeated(self.warm_up, CHECKED_SENTENCES)
        found = take_turns(self._at(beams), [batch])
        self._last_round[beams] = len(batch), sum(turns.seconds[0] for turns in found.values())
        same = {name: turns.agreement(found[TRANSFORMERS]) for name, turns in found.items() if name != TRANSFORMERS}
        return {"kind": "check", "beams": beams, "sentences": len(batch), "identical": same}

    def _has_time(self, size: int, beams: int, rounds: float, end: float) -> bool:
        """Judged by the last warm-up. A larger batch takes at most as much longer as it is larger."""
        last_size, seconds = self._last_round.get(beams, (1, float("inf")))
        return perf_counter() + rounds * seconds * size / last_size < end

    def _row(self, size: int | None, beams: int, end: float) -> Iterator[Figure]:
        """`size` is None for the largest batch that fits. `end` is where this row's share of the time ends."""
        peaks, reason = None, "there is too little time: raise --max-seconds"
        try:
            if size is None:
                larger = 2 * USUAL_BATCH
                while larger <= LARGEST_BATCH.get(self.device.type, LARGEST_BATCH["other"]):
                    if not self._has_time(larger, beams, 2, end):
                        break
                    peaks, size, larger = self._warm_up(larger, beams), larger, 2 * larger
            elif self._has_time(size, beams, 1.5, self.deadline):
                peaks = self._warm_up(size, beams)
        except RuntimeError as error:
            reason = _out_of_memory(error)
        if peaks is None or size is None:
            yield _skipped(size, beams, reason)
            return
        try:
            found = take_turns(self._at(beams), sorted_batches(self.timed, size, MOST_ROUNDS), end)
        except RuntimeError as error:
            yield _skipped(size, beams, _out_of_memory(error))
            return
        for name, turns in found.items():
            ratio = None if name == OURS else speed_up(found[OURS], turns)
            yield {
                "kind": "speed",
                "batch": size,
                "beams": beams,
                "system": name,
                "sentences_per_second": turns.rate,
                "our_speed_up": ratio and ratio.times,
                "interval": ratio and ratio.interval,
                "peak_bytes": peaks.get(name),
                "sentences": len(turns.outputs),
                "identical": turns.agreement(found[TRANSFORMERS]),
            }

    def _warm_up(self, size: int, beams: int) -> dict[str, int]:
        """Each system's peak memory, its weights included. The batch is unsorted, so it has long sentences too."""
        start, batch, peaks = perf_counter(), repeated(self.warm_up, size), {}
        for name, system in self._at(beams).items():
            if (memory := memory_of(partial(system, batch), self.device)) and name in self._held:
                peaks[name] = self._held[name] + memory[1]
                self._held[name] += memory[0]
        if size > 1:  # one sentence says little about many
            self._last_round[beams] = size, perf_counter() - start
        return peaks


def _skipped(size: int | None, beams: int, reason: str) -> Figure:
    return {"kind": "skipped", "batch": size, "beams": beams, "reason": reason}


def _out_of_memory(error: RuntimeError) -> str:
    if "out of memory" not in str(error):  # torch's words and CTranslate2's, which has no class for it
        raise error
    return "there is too little memory"


def _describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return device.type
    threads = torch.get_num_threads()
    return f"{platform.machine()} CPU, {torch.backends.cpu.get_cpu_capability()}, {threads} thread{'s' * (threads > 1)}"
