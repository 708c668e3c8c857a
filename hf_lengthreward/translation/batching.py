"""Which sources are decoded together, and on which rank. Both depend on nothing but the sources and the sizes."""

from collections.abc import Iterable, Sequence

Source = tuple[int, ...]
Batch = list[Source]

TOKENS_PER_SENTENCE = 128  # a batch of longer sources has fewer of them, so that its memory stays bounded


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


def _tokens(batch: Batch) -> int:
    return sum(map(len, batch))
