"""Where a segment's tags go in its translation.

Tags, and stand-ins for them, make a model translate worse, so it never sees them. A word of the translation belongs
inside a pair of tags if the model finds it likelier given the tagged words alone than given all the others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import regex

from .call import Call
from .language.scripts import UNSPACED
from .markup.kinds import covered, find_spans
from .markup.pairs import put_in
from .segment import Segment

# In nats:
MOST_EVIDENCE = 4.0  # for one word, so that no single word drags a tag across others
DOUBT = 0.7  # against each word, since one that the grammar calls for is as likely either way
SIZE_COST = 4.0  # for each unit of the log of how much longer or shorter a range is than its share of the source
_UNIT = regex.compile(rf"\0+|[\w--[{UNSPACED}]]+(?:(?<=\d)[.,:]\d+)*['’]?|\X", regex.V1)
_IN_A_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]{{2}}", regex.V1)


@dataclass
class _Pair:
    """The tags of one pair that are in the segment; the other may be in an earlier or a later one."""

    start: int
    end: int
    opener: str = ""
    closer: str = ""
    inner: list["_Pair"] = field(default_factory=list)
    size: float = 0  # the characters that it should have in the output, if the model had to be asked
    evidence: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [units]


def place_tags(outputs: Sequence[tuple[Segment, str]], call: Call) -> list[str]:
    """Each output with the tags of its segment, nested as they were."""
    trees = [_tree(segment) for segment, _ in outputs]
    for (segment, _), tree in zip(outputs, trees, strict=True):
        for pair in _all(tree):
            pair.start, pair.end = _whole_words(segment.text, pair.start, pair.end)
    units = [_units(segment, output) for segment, output in outputs]
    asked, sources, targets = [], [], []
    for (segment, output), tree, own in zip(outputs, trees, units, strict=True):
        doubtful = [pair for pair in _all(tree) if not _is_evident(pair, segment, output, own)]
        starts = call.codec.target_ids([output[:end] for _, end in own] if doubtful else [])
        for pair in doubtful:
            asked.append((pair, np.minimum(np.maximum.accumulate([0, *map(len, starts)]), len(starts[-1]))))
            pair.size = (pair.end - pair.start) * len(output) / len(segment.text)
            others = f"{segment.text[: pair.start]} {segment.text[pair.end :]}"
            sources += [segment.language_tag + text for text in (segment.text[pair.start : pair.end], others)]
            targets += [starts[-1]] * 2
    log_probs = call.log_probs(call.codec.encode(sources), targets)
    for (pair, edges), alone, without in zip(asked, log_probs[::2], log_probs[1::2], strict=True):
        gains = np.subtract(alone, without)
        pair.evidence = np.clip([gains[a:b].sum() for a, b in pairwise(edges)], -MOST_EVIDENCE, MOST_EVIDENCE) - DOUBT
    return [
        put_in(output, _placed(tree.inner, own, 0, len(own), 0))
        for (_, output), tree, own in zip(outputs, trees, units, strict=True)
    ]


def _tree(segment: Segment) -> _Pair:
    size = len(segment.text)
    stack = [_Pair(0, size)]
    for mark in segment.marks:
        if mark.opens:
            stack[-1].inner.append(_Pair(mark.at, min(mark.other, size), mark.text))
            stack.append(stack[-1].inner[-1])
        elif len(stack) > 1:
            stack.pop().closer = mark.text
        else:
            stack[0].inner = [_Pair(0, mark.at, "", mark.text, stack[0].inner)]
    return stack[0]


def _all(tree: _Pair) -> list[_Pair]:
    found = list(tree.inner)
    for pair in found:
        found += pair.inner
    return found


def _whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a range to whole words: a part of one, as in <u>F</u>ile, has no counterpart in a translation."""
    while 0 < start < end and _IN_A_WORD.match(text, start - 1):
        start -= 1
    while start < end and _IN_A_WORD.match(text, end - 1):
        end += 1
    return start, end


def _units(segment: Segment, output: str) -> list[tuple[int, int]]:
    """The words and punctuation marks. No tag may land inside a placeholder or an entity."""
    own = [regex.escape(segment[span]) for span in segment.spans if span.kind.is_markup]
    shape = covered(output, find_spans(output, segment.languages.target, own), "\0")
    return [unit.span() for unit in _UNIT.finditer(shape) if not unit[0].isspace()]


def _is_evident(pair: _Pair, segment: Segment, output: str, units: Sequence[tuple[int, int]]) -> bool:
    """Whether the model need not be asked: the tagged text came through as it was, or is all the words."""
    text = segment.text[pair.start : pair.end].strip()
    start = output.find(text)
    if text and output.count(text) == segment.text.count(text) == 1:
        inside = [start <= a and b <= start + len(text) for a, b in units]
    elif not any(map(str.isalnum, segment.text[: pair.start] + segment.text[pair.end :])):
        words = [a for a, b in units if any(map(str.isalnum, output[a:b]))] or [0]
        inside = [
            (not pair.start or words[0] <= a) and (pair.end == len(segment.text) or a <= words[-1]) for a, _ in units
        ]
    else:
        inside = []
    pair.evidence = np.where(inside, 2 * MOST_EVIDENCE, -MOST_EVIDENCE)
    return any(inside) or not units


def _placed(
    pairs: Sequence[_Pair], units: Sequence[tuple[int, int]], first: int, stop: int, empty_at: int
) -> list[tuple[int, str]]:
    """The tags of sibling pairs, in their order, within a range of units. The surest pair chooses first."""
    free, chosen = np.zeros(len(units), dtype=bool), []
    free[first:stop] = True
    for left, pair in enumerate(sorted(pairs, key=_sureness), 1 - len(pairs)):
        start, end = _best_range(pair, units, free, first, stop, most=max(1, int(free.sum()) + left))
        free[start:end] = False
        chosen.append((start, end, pair))
    tags: list[tuple[int, str]] = []
    for start, end, pair in sorted(chosen, key=lambda each: (bool(each[2].opener), not each[2].closer, each[:2])):
        opens, closes = (
            (units[start][0], units[end - 1][1]) if start < end else (max(empty_at, tags[-1][0] if tags else 0),) * 2
        )
        tags += [(opens, pair.opener), *_placed(pair.inner, units, start, end, opens), (closes, pair.closer)]
    return tags


def _sureness(pair: _Pair) -> tuple[bool, float]:
    return bool(pair.opener and pair.closer), -pair.evidence.max(initial=-math.inf)


def _best_range(
    pair: _Pair, units: Sequence[tuple[int, int]], free: np.ndarray, first: int, stop: int, most: int
) -> tuple[int, int]:
    """The run of at most `most` free units with the most evidence.

    A pair that opened in an earlier segment starts at the first unit. One that closes later ends at the last.
    """
    best, best_score = (first, first), -math.inf
    for start in range(first, stop if pair.opener else min(first + 1, stop)):
        total = 0.0
        for end in range(start + 1, min(stop, start + most) + 1):
            if not free[end - 1]:
                break
            total += pair.evidence[end - 1]
            ratio = (units[end - 1][1] - units[start][0] + 3) / (pair.size + 3) if pair.size else 1
            if (score := total - SIZE_COST * abs(math.log(ratio))) > best_score and (pair.closer or end == stop):
                best, best_score = (start, end), score
    return best
