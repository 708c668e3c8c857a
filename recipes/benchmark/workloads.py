"""What is timed."""

from dataclasses import dataclass

Entry = tuple[str, int]  # a system, and its beam


@dataclass(frozen=True)
class Workload:
    model: str  # of those in models.py
    sentences: int
    batch_sizes: tuple[int, ...]  # Transformers gets a quarter, since it keeps finished sentences in the batch
    entries: tuple[Entry, ...]
    source_tokens: tuple[int, int] = (16, 40)  # these two are for random text
    forced_tokens: int = 28

    @property
    def real(self) -> bool:
        """Whether it translates the given text. Random weights get random text, and outputs of a forced length."""
        return self.model != "random-opus-mt"


def _at(beam: int, *systems: str) -> tuple[Entry, ...]:
    return tuple((system, beam) for system in systems)


_EXACT, _INT8 = _at(4, "transformers", "ctranslate2", "ours"), _at(4, "ctranslate2-int8", "ours-int8")
_FAST, _GREEDY, _COMPILED = _at(4, "ours-fast"), _at(1, "ctranslate2-int8"), _at(4, "ours-compile")
_AGAINST_FAST = _at(4, "ctranslate2-int8") + _FAST

WORKLOADS = {
    "t5": Workload("t5", 256, (64, 128), _EXACT + _INT8 + _FAST + _COMPILED + _at(2, "ctranslate2-int8") + _GREEDY),
    "t5-quality": Workload("t5", 997, (64,), _at(4, "ours") + _AGAINST_FAST + _at(3, "ours-fast") + _GREEDY),
    "t5-one-at-a-time": Workload("t5", 40, (1,), _at(4, "ctranslate2", "ours") + _COMPILED),
    "tuned-t5-one-at-a-time": Workload("tuned-t5", 40, (1,), _EXACT + _INT8 + _FAST),
    "t5-beam-32": Workload("t5", 16, (8, 16), _at(32, "transformers", "ctranslate2", "ours")),
    "wide-t5": Workload("wide-t5", 384, (64, 128), _AGAINST_FAST),
    "opus": Workload("random-opus-mt", 384, (64, 128), _EXACT + _INT8 + _COMPILED),
    "opus-one-at-a-time": Workload("random-opus-mt", 24, (1,), _EXACT + _INT8 + _COMPILED),
    "opus-beam-1000": Workload("random-opus-mt", 1, (1,), _at(1000, "ours"), (60, 60), 60),
}
