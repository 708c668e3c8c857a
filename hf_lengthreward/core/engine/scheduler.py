"""Which requests are decoded together, and what happens when they do not fit."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from hf_lengthreward.errors import InputError

from ..decoders.decoder import is_out_of_memory
from ..options import Search
from ..ranks import Ranks
from ..search.strategy import Request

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


# Which rank decodes which batch.

Places = list[int]  # places among the requests

# Ranks meet after this many batches each: seldom enough that they hardly wait for one another, and often enough that
# an error ends the run soon and no wait reaches the process group's timeout.
BATCHES_PER_ROUND = 8


def agreed_batch_size(ranks: Ranks, requests: Sequence[Request], size: int) -> int:
    """Ranks that made different batches would wait for each other for ever."""
    if ranks.count == 1:
        return size
    digest = hashlib.sha256(repr([request.source for request in requests]).encode()).digest()
    sizes, digests = zip(*ranks.gather(lambda: (size, digest)), strict=True)
    if len(set(digests)) > 1:
        raise InputError("the ranks were given different texts: each must pass them all, and they share the work")
    return min(sizes)


def share_batches(requests: Sequence[Request], batches: Sequence[Places], ranks: int) -> list[list[Places]]:
    """Give each batch, the largest first, to the rank that has the fewest tokens so far."""

    def tokens(batch: Places) -> int:
        return sum(requests[place].size for place in batch)

    shares: list[list[Places]] = [[] for _ in range(ranks)]
    loads = [0] * ranks
    for batch in sorted(batches, key=tokens, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest].append(batch)
        loads[lightest] += tokens(batch)
    return shares


def map_batches(
    ranks: Ranks,
    requests: Sequence[Request],
    batches: Sequence[Places],
    work: Callable[[Places], Sequence[T]],
    done: Callable[[Iterable[int]], None],
) -> dict[int, T]:
    """Share out whole batches. `done` hears of this rank's requests at once, and of the others' a little later."""
    results: dict[int, T] = {}

    def run(share: list[Places], earlier: Iterable[int]) -> dict[int, T]:
        done(earlier)
        found: dict[int, T] = {}
        for batch in share:
            found.update(zip(batch, work(batch), strict=True))
            done(batch)
        return found

    size = BATCHES_PER_ROUND * ranks.count
    last_round: list[int] = []
    for start in range(0, len(batches), size):
        share = share_batches(requests, batches[start : start + size], ranks.count)[ranks.index]
        gathered = ranks.gather(partial(run, share, last_round))
        last_round = [place for found in gathered for place in found]
        results.update(item for found in gathered for item in found.items())
    with ranks.together():
        done(last_round)
    return results
