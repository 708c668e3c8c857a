"""Times systems in one process on one thread, batch by batch in turn, so that the machine's drift meets all alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import transformers as tf

System = Callable[[Sequence[Any], int], list[list[int]]]  # (a batch, the most tokens) → the output ids of each


def compare(systems: Mapping[str, tuple[System, int]], inputs: Sequence[Any], most_tokens: int) -> dict[str, list]:
    """Print a table, and return the outputs. Each has its batch size; Transformers' best is the baseline."""
    torch.set_num_threads(1)
    tf.logging.set_verbosity_error()
    seconds, outputs = dict.fromkeys(systems, 0.0), {name: list[list[int]]() for name in systems}
    for name, (system, _) in systems.items():
        if not name.startswith("transformers"):  # it prepares no weights, and would take as long again
            system(inputs[:1], 1)
    for first in range(len(inputs)):
        for name, (system, size) in systems.items():
            if first % size == 0:
                start = time.process_time()
                outputs[name] += system(inputs[first : first + size], most_tokens)
                seconds[name] += time.process_time() - start
    baseline = min((name for name in systems if name.startswith("transformers")), key=seconds.__getitem__)
    print("| system | batch | CPU seconds | speed-up | identical |\n" + "| --- " * 5 + "|")
    for name, (_, size) in systems.items():
        speed_up = seconds[baseline] / seconds[name]
        same = sum(ours == theirs for ours, theirs in zip(outputs[name], outputs[baseline], strict=True))
        print(f"| {name} | {size} | {seconds[name]:.1f} | {speed_up:.2f} | {same}/{len(inputs)} |")
    return outputs
