"""Which sources are decoded together, and on which rank. Both depend on nothing but the sources and the sizes."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from ..ranks import Ranks

T = TypeVar("T")
Source = tuple[int, ...]
Batch = list[Source]

TOKENS_PER_SENTENCE = 128  # a batch of longer sources has fewer of them, so that its memory stays bounded
# Ranks meet after this many batches each: seldom enough that they hardly wait for one another, and often enough that
# an error ends the run soon and no wait reaches the process group's timeout.
BATCHES_PER_ROUND = 8


def make_batches(sources: Iterable[Source], batch_size: int) -> list[Batch]:
    """Batch the distinct sources, longest first: there is little padding, and a lack of memory shows at once."""
    batches: list[Batch] = []
    for source in sorted(set(sources), key=lambda ids: (-len(ids), ids)):
        if batches and (len(batches[-1]) + 1) * max(len(batches[-1][0]), TOKENS_PER_SENTENCE) <= (
            batch_size * TOKENS_PER_SENTENCE
        ):
            batches[-1].append(source)
        else:
            batches.append([source])
    return batches


def share_batches(batches: Sequence[Batch], ranks: int) -> list[list[Batch]]:
    """Give each batch, the largest first, to the rank that has the fewest tokens so far."""
    shares: list[list[Batch]] = [[] for _ in range(ranks)]
    loads = [0] * ranks
    for batch in sorted(batches, key=_tokens, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest].append(batch)
        loads[lightest] += _tokens(batch)
    return shares


def map_batches(
    ranks: Ranks,
    batches: Sequence[Batch],
    work: Callable[[Batch], Sequence[T]],
    done: Callable[[Iterable[Source]], None],
) -> dict[Source, T]:
    """Share out whole batches. `done` hears of this rank's sources at once, and of the others' a little later."""
    results: dict[Source, T] = {}

    def run(share: list[Batch], earlier: Iterable[Source]) -> dict[Source, T]:
        done(earlier)
        found: dict[Source, T] = {}
        for batch in share:
            found.update(zip(batch, work(batch), strict=True))
            done(batch)
        return found

    size = BATCHES_PER_ROUND * ranks.count
    last_round: list[Source] = []
    for start in range(0, len(batches), size):
        share = share_batches(batches[start : start + size], ranks.count)[ranks.index]
        gathered = ranks.gather(partial(run, share, last_round))
        last_round = [source for found in gathered for source in found]
        results.update(item for found in gathered for item in found.items())
    with ranks.together():
        done(last_round)
    return results


def _tokens(batch: Batch) -> int:
    return sum(map(len, batch))
