"""Times systems in one process on one thread, batch by batch in turn, so that the machine's drift meets all alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
import transformers as tf

Key = TypeVar("Key")
System = Callable[[Sequence[Any], int], list[list[int]]]  # (a batch, the most tokens) → the output ids of each


def take_turns(
    systems: Mapping[Key, tuple[System, int]], inputs: Sequence[Any], most_tokens: int
) -> dict[Key, tuple[list[float], list[list[int]]]]:
    """Each system's CPU seconds for each input, as its share of its batch's, and its outputs."""
    found: dict[Key, tuple[list[float], list[list[int]]]] = {key: ([], []) for key in systems}
    for first in range(len(inputs)):
        for key, (system, size) in systems.items():
            if first % size == 0:
                start = time.process_time()
                outputs = system(inputs[first : first + size], most_tokens)
                found[key][0].extend([(time.process_time() - start) / len(outputs)] * len(outputs))
                found[key][1].extend(outputs)
    return found


def compare(systems: Mapping[str, tuple[System, int]], inputs: Sequence[Any], most_tokens: int) -> dict[str, list]:
    """Print a table, and return the outputs. Transformers' best is the baseline."""
    torch.set_num_threads(1)
    tf.logging.set_verbosity_error()
    for name, (system, _) in systems.items():
        if not name.startswith("transformers"):  # it prepares no weights, and would take as long again
            system(inputs[:1], 1)
    found = take_turns(systems, inputs, most_tokens)
    seconds, outputs = {name: sum(found[name][0]) for name in found}, {name: found[name][1] for name in found}
    baseline = min((name for name in systems if name.startswith("transformers")), key=seconds.__getitem__)
    print("| system | batch | CPU seconds | speed-up | identical |\n" + "| --- " * 5 + "|")
    for name, (_, size) in systems.items():
        speed_up = seconds[baseline] / seconds[name]
        same = sum(ours == theirs for ours, theirs in zip(outputs[name], outputs[baseline], strict=True))
        print(f"| {name} | {size} | {seconds[name]:.1f} | {speed_up:.2f} | {same}/{len(inputs)} |")
    return outputs
