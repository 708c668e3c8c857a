"""Sentence pairs as the model meets them in translating: the tokens that it reads, and those that it should write."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hf_lengthreward.core.options import Task

from .language.language import Languages
from .model_input import encoded
from .segment import Line, Segment
from .splitting import prepare_lines
from .tokenizer.codec import Codec

Tokens = tuple[int, ...]


def examples_of(
    sources: Sequence[Line], references: Sequence[Line], codec: Codec, languages: Languages, task: Task
) -> list[list[tuple[Tokens, Tokens]]]:
    """For each pair, its segments' sources and targets. A target has no special tokens.

    Both sides lose their tags and layout, and a placeholder gets the same stand-in on both. A pair is split into
    sentences if both sides have as many. It has no examples if its sides do not fit together even whole.
    """

    def aligned(places: Sequence[int], task: Task) -> Iterator[list[tuple[Segment, Segment]]]:
        sides = [(sources, languages), (references, Languages(languages.target, languages.target))]
        both = (prepare_lines([side[i] for i in places], [()] * len(places), codec, own, task) for side, own in sides)
        return map(_aligned, *both)

    found = list(aligned(range(len(sources)), task))
    if task.split_sentences and (unequal := [place for place, own in enumerate(found) if not own]):
        for place, whole in zip(unequal, aligned(unequal, replace(task, split_sentences=False)), strict=True):
            found[place] = whole
    readings = [target.reading for target in encoded([target for own in found for _, target in own], codec)]
    targets = iter(codec.target_ids(readings))
    return [[(source.ids, next(targets)) for source, _ in own] for own in found]


def _aligned(source: Line, reference: Line) -> list[tuple[Segment, Segment]]:
    if len(source.segments) != len(reference.segments) or "split" in source.flags | reference.flags:
        return []
    targets = [own for own in map(_with_names_of, source.segments, reference.segments) if own]
    return list(zip(source.segments, targets, strict=True)) if len(targets) == len(source.segments) else []


def _with_names_of(source: Segment, target: Segment) -> Segment | None:
    """`target` with the source's stand-ins. None if the two do not hide the same things."""
    unused, swaps = source.stand_ins, []
    for swap in target.swaps:
        if swap.back is not None:
            if not (partner := next((each for each in unused if each.back == swap.back), None)):
                return None
            unused.remove(partner)
            swap = replace(swap, reading=partner.reading)
        swaps.append(swap)
    return None if unused else replace(target, swaps=tuple(swaps), language_tag="")
