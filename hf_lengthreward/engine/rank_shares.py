"""Which rank decodes which batch."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from ..errors import InputError
from ..ranks import Ranks
from ..search import Request

T = TypeVar("T")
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
