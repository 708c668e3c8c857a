"""How many sentences are decoded at once, and what happens when they do not fit."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch

from ..errors import DecodingError

T = TypeVar("T")

CPU_ROWS = 256  # matrix products gain nothing past this, and the scores stay within the cache
GPU_SCORE_BYTES = 2**30
SOURCE_TOKENS_PER_ROW = 32  # bounds the encoder's keys and values


def max_rows(model: Any) -> int:
    """How many hypotheses to extend in one step."""
    if model.device.type == "cpu":
        return CPU_ROWS
    vocabulary = getattr(getattr(model.config, "decoder", model.config), "vocab_size", 2**16)
    return min(4096, GPU_SCORE_BYTES // (4 * vocabulary))


def sentences_per_batch(model: Any, num_beams: int) -> int:
    """A good batch size for input that is sorted by length."""
    return max(1, max_rows(model) // num_beams)


def sorted_groups(model: Any, source_lengths: np.ndarray, num_beams: int) -> Iterator[np.ndarray]:
    """Groups of sentences of similar length, the longest first. Long sources make smaller groups."""
    left = np.argsort(-source_lengths, kind="stable")
    while len(left):
        fitting = max(1, SOURCE_TOKENS_PER_ROW * max_rows(model) // max(1, source_lengths[left[0]]))
        groups = -(-len(left) // min(fitting, sentences_per_batch(model, num_beams)))
        group, left = np.split(left, [-(-len(left) // groups)])
        yield group


def splitting_on_memory(decode: Callable[[np.ndarray], list[T]], sentences: np.ndarray, num_beams: int) -> list[T]:
    """Decode `sentences`, in halves if memory runs out. The beam is never narrowed."""
    try:
        return decode(sentences)
    except (MemoryError, RuntimeError) as error:
        out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
            sign in str(error) for sign in ("can't allocate memory", "not enough memory", "out of memory")
        )
        if not out_of_memory or isinstance(error, DecodingError):
            raise
        cause = str(error).partition("\n")[0]
    # Only out here has the traceback let go of the failed attempt's tensors.
    if len(sentences) == 1:
        raise MemoryError(
            f"sentence {sentences[0]} of the batch does not fit in memory on its own with {num_beams} beams: "
            f"use fewer beams or a shorter text ({cause})"
        )
    return [found for half in np.array_split(sentences, 2) for found in splitting_on_memory(decode, half, num_beams)]
