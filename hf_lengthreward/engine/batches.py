"""Which requests are decoded together, and what happens when they do not fit."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..models import is_out_of_memory
from ..options import Search
from ..search import Request

T = TypeVar("T")

CPU_ROWS = 256  # matrix products gain nothing past this, and the scores stay within the cache
GPU_SCORE_BYTES = 2**30
TOKENS_PER_SENTENCE = 128  # a batch of longer sources has fewer of them, so that its memory stays bounded


def max_rows(model: Any) -> int:
    """How many hypotheses to extend in one step."""
    if model.device.type == "cpu":
        return CPU_ROWS
    vocabulary = getattr(getattr(model.config, "decoder", model.config), "vocab_size", 2**16)
    return min(4096, GPU_SCORE_BYTES // (4 * vocabulary))


def sentences_per_batch(model: Any, search: Search) -> int:
    fitting = max(1, max_rows(model) // search.num_beams)
    return min(fitting, search.batch_size or fitting)


def make_batches(requests: Sequence[Request], batch_size: int) -> list[list[int]]:
    """Batches of places, longest first: there is little padding, and a lack of memory shows at once.

    They depend on nothing but the requests and the size, not even on their order.
    """
    sizes, kinds = [each.size for each in requests], [(len(each.prompt), each.end_tokens) for each in requests]
    batches: list[list[int]] = []
    for place in sorted(range(len(requests)), key=lambda i: (kinds[i], -sizes[i], requests[i].source)):
        first = batches[-1][0] if batches else place
        room = batch_size * TOKENS_PER_SENTENCE // max(sizes[first], TOKENS_PER_SENTENCE)
        if batches and kinds[place] == kinds[first] and len(batches[-1]) < room:
            batches[-1].append(place)
        else:
            batches.append([place])
    return batches


def splitting_on_memory(
    decode: Callable[[list[int]], list[T]],
    sentences: list[int],
    search: Search,
    make_room: Callable[[], None] = lambda: None,
) -> list[T]:
    """Decode `sentences`. If memory runs out, call `make_room` and decode them in halves, with the same beam."""
    try:
        return decode(sentences)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0]
    # Only out here has the traceback let go of the failed attempt's tensors.
    make_room()
    if len(sentences) == 1:
        raise MemoryError(
            f"sentence {sentences[0]} of the batch does not fit in memory on its own with {search.num_beams} beams: "
            f"use fewer beams or a shorter text ({cause})"
        )
    middle = (len(sentences) + 1) // 2
    halves = sentences[:middle], sentences[middle:]
    return [found for half in halves for found in splitting_on_memory(decode, half, search, make_room)]
