"""What is timed."""

from dataclasses import dataclass

Entry = tuple[str, int]  # a system, and its beam


@dataclass(frozen=True)
class Workload:
    real: bool  # t5-small on the given text, or opus-mt's shape on random text with a forced output length
    sentences: int
    batch_sizes: tuple[int, ...]  # Transformers gets a quarter, since it keeps finished sentences in the batch
    entries: tuple[Entry, ...]
    source_tokens: tuple[int, int] = (16, 40)
    forced_tokens: int = 28


def _at(beam: int, *systems: str) -> tuple[Entry, ...]:
    return tuple((system, beam) for system in systems)


_EXACT, _INT8 = ("transformers", "ctranslate2", "ours"), ("ctranslate2-int8", "ours-int8")
_NARROW = _at(2, "ctranslate2", "ours", *_INT8, "ours-fast") + _at(1, "ctranslate2", "ctranslate2-int8")

WORKLOADS = {
    "t5": Workload(True, 300, (64, 128), _at(4, *_EXACT, *_INT8, "ours-fast", "ours-compile") + _NARROW),
    "t5-quality": Workload(True, 997, (64,), _at(4, "ctranslate2-int8", "ours-fast")),
    "t5-one-at-a-time": Workload(True, 100, (1,), _at(4, *_EXACT, *_INT8, "ours-fast", "ours-compile")),
    "t5-beam-32": Workload(True, 16, (8, 16), _at(32, *_EXACT)),
    "opus": Workload(False, 300, (64, 128), _at(4, *_EXACT, *_INT8, "ours-compile")),
    "opus-one-at-a-time": Workload(False, 40, (1,), _at(4, *_EXACT, *_INT8, "ours-compile")),
    "opus-beam-1000": Workload(False, 1, (1,), _at(1000, "ours"), (60, 60), 60),
}
