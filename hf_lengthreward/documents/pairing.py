"""Which entry of an output stands for which entry of its input."""

from collections import Counter
from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from .formats.keyed import Node

Pairs = dict[int, int]  # from a place in one sequence to a place in another
Content = tuple[str, ...]  # of an entry: the digests of its values


def paired_entries(news: Sequence[Node], olds: Sequence[Node]) -> Pairs:
    """By their surest trait, and then those that are left by the next."""
    pairs: Pairs = {}
    new, old = ([node.traits or (node.step,) for node in nodes] for nodes in (news, olds))
    for rank in range(max(map(len, new), default=0)):
        _add_equal(pairs, *([each[rank] if rank < len(each) else None for each in side] for side in (new, old)))
    return pairs


def paired_by_content(news: Sequence[Content], olds: Sequence[Content]) -> Pairs:
    """Entries that were renamed: most of their values are the same."""
    return {
        at: was
        for at, was in _recognised(news, olds).items()
        if 2 * (Counter(news[at]) & Counter(olds[was])).total() > len(olds[was])
    }


class Items(NamedTuple):
    """For each item of the input's list, where it is in the output's and where it was in the record's."""

    in_output: Pairs
    in_record: Pairs
    doubted: set[int]  # these were edited, so nothing shows whether a person has moved them too
    own: list[int]  # items of the output that never had a source
    gone: Pairs  # those whose source has left, with their places in the record


def paired_items(
    sources: Sequence[Content], texts: Sequence[Content], old_sources: Sequence[Content], old_texts: Sequence[Content]
) -> Items | None:
    """Both lists are compared with the record, so it does not matter which was reordered. None if it takes a guess."""
    in_record = _with_gaps(_recognised(sources, old_sources), len(sources), len(old_sources))
    now = {was: place for place, was in in_record.items()}
    known, is_even = _recognised(texts, old_texts), len(sources) == len(texts)
    moved = [(at, was, now[was]) for at, was in known.items() if now.get(was, was) != was]
    stayed = any(at == was for at, was, _ in moved)  # the output is still in the old order
    went_along = is_even and bool(moved) and all(at == place for at, _, place in moved)
    origins = known if went_along else _with_gaps(known, len(texts), len(old_texts))
    in_output = {now[was]: at for at, was in origins.items() if was in now}
    doubted = {place for place, at in in_output.items() if is_even and not stayed and place != at and at not in known}
    if is_even:
        in_output |= {at: at for at in range(len(texts)) if at not in origins and at not in in_output}
    taken = {*origins, *in_output.values()}
    own = [at for at in range(len(texts)) if at not in taken]
    gone = {at: was for at, was in origins.items() if was not in now}
    return None if own and len(in_output) < len(sources) else Items(in_output, in_record, doubted, own, gone)


def _recognised(news: Sequence[Content], olds: Sequence[Content]) -> Pairs:
    """Items that are the same, and then those that share a value which no other has. Equal ones keep their order."""
    pairs: Pairs = {}
    if len(news) == len(olds):
        counts, old_counts = Counter(news), Counter(olds)
        pairs = {at: at for at, each in enumerate(news) if each == olds[at] and counts[each] != old_counts[each]}
    _add_equal(pairs, news, olds)
    new, old = _by_unique_value(news, pairs), _by_unique_value(olds, set(pairs.values()))
    taken = set[int]()
    for value, at in new.items():
        if value in old and at not in pairs and old[value] not in taken:
            pairs[at] = old[value]
            taken.add(old[value])
    return pairs


def _by_unique_value(items: Sequence[Content], paired: Container[int]) -> dict[str, int]:
    counts = Counter(value for item in items for value in item)
    return {value: at for at, item in enumerate(items) if at not in paired for value in item if counts[value] == 1}


def _with_gaps(pairs: Pairs, new_count: int, old_count: int) -> Pairs:
    """Where as many unknown items follow a known one as before, they are the old ones, changed."""

    def gaps(count: int, anchors: Pairs) -> dict[int, list[int]]:
        found, anchor = dict[int, list[int]](), -1
        for at in range(count):
            anchor = anchors.get(at, anchor)
            if at not in anchors:
                found.setdefault(anchor, []).append(at)
        return found

    new, old = gaps(new_count, pairs), gaps(old_count, {was: was for was in pairs.values()})
    even = (
        zip(places, old[anchor], strict=True)
        for anchor, places in new.items()
        if len(places) == len(old.get(anchor, ()))
    )
    return pairs | {at: was for each in even for at, was in each}


def _add_equal(pairs: Pairs, news: Sequence[Hashable], olds: Sequence[Hashable]) -> None:
    taken, free = set(pairs.values()), dict[Hashable, list[int]]()
    for at, each in reversed(list(enumerate(olds))):
        if each is not None and at not in taken:
            free.setdefault(each, []).append(at)
    for at, each in enumerate(news):
        if at not in pairs and free.get(each):
            pairs[at] = free[each].pop()
