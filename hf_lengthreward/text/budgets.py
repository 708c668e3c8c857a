"""Translations that fit: a limit for each line, and a budget for all lines together. No text is ever cut."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hf_lengthreward.core.candidates import Candidate, Certificate
from hf_lengthreward.optbeam.knapsack import Choice, choose_within_budget

from .language.scripts import WORD
from .options import CallOptions, for_each_text
from .segment import Line, Scored
from .tokenizer.codec import Codec

logger = logging.getLogger(__name__)

UNITS: dict[str, Callable[[Scored], int]] = {
    "words": lambda option: len(WORD.findall(option.text)),
    "tokens": lambda option: len(option.candidate.tokens),
    "chars": lambda option: len(option.text),
}
MAX_DEFICIT = 4.0  # nats; see `sound`


def with_limits(lines: Sequence[Line], own: CallOptions) -> list[Line]:
    """Each line with the lower of the limits that `max_chars` and `max_ratio` give it."""
    limits = for_each_text("max_chars", own.max_chars, len(lines))
    if own.max_ratio is not None:
        scaled = [math.floor(own.max_ratio * len(line.text.strip()) + 1e-9) for line in lines]  # 1.15 * 100 < 115
        limits = [most if limit is None else min(limit, most) for limit, most in zip(limits, scaled, strict=True)]
    return [replace(line, limit=limit) for line, limit in zip(lines, limits, strict=True)]


def within_budget(lines: Sequence[Line], own: CallOptions, codec: Codec, num_beams: int) -> list[Line]:
    """Put the chosen option of each segment first, and drop the options that do not fit."""
    lines = list(map(_fit_line, lines))
    if own.total_budget is None:
        return lines
    settled, unit = [line.verbatim for line in lines if line.from_memory], own.budget_unit
    sizes = (UNITS[unit](Scored(Candidate((), 0, text=text), 0)) for text in settled)
    left = own.total_budget - sum(codec.target_lengths(settled) if unit == "tokens" else sizes)
    return _fit_document([_only_sound(line) if line.limit is None else line for line in lines], left, unit, num_beams)


def sound(options: Sequence[Scored]) -> tuple[Scored, ...]:
    """The options that may stand for a translation, in their order. There is always one.

    They ended by themselves, are not empty, and are at most `MAX_DEFICIT` less likely than as many tokens of the most
    fluent candidate. That rules out fragments: an end token where the model expects more costs more than that.
    """
    finished = [option for option in options if option.text and not option.candidate.cut]
    if not finished:
        return (options[0],)
    fluent = max(finished, key=lambda option: fluency(option.candidate))

    def is_sound(option: Scored) -> bool:
        deficit = (fluency(fluent.candidate) - fluency(option.candidate)) * len(option.candidate.tokens)
        # A reward may rightly prefer a longer and less fluent output, as on a paragraph. That is no fragment.
        return deficit <= MAX_DEFICIT or (len(option.text) >= len(fluent.text) and option.score >= fluent.score)

    return tuple(filter(is_sound, finished))


def least_sound(options: Sequence[Scored]) -> float:
    """The log-probability that a sound option needs, if it has no more tokens than the longest of these."""
    kept = [option.candidate for option in sound(options)]
    return max(map(fluency, kept)) * max(len(candidate.tokens) for candidate in kept) - MAX_DEFICIT


def fluency(candidate: Candidate) -> float:
    """The mean log-probability of its tokens."""
    return candidate.log_prob / len(candidate.tokens)


def _only_sound(line: Line) -> Line:
    return replace(line, options=tuple(map(sound, line.options)))


def _gap_chars(line: Line) -> int:
    return len(line.gap) * max(len(line.options) - 1, 0)


def _over_budget(line: Line) -> Line:
    return replace(line, flags=line.flags | {"over_budget"})


def _fit_line(line: Line) -> Line:
    if line.from_memory and len(line.verbatim) > (line.limit or math.inf):
        return _over_budget(line)
    if line.limit is None or not line.options:
        return line
    room, size = line.limit - _gap_chars(line), UNITS["chars"]
    line = _only_sound(line)
    if _least(line.options, size) > room:
        return _shortest(line, size)
    if len(line.options) == 1:
        return replace(line, options=(tuple(option for option in line.options[0] if size(option) <= room),))
    # The segments share the limit. Each keeps only what is no longer than its choice, so that every combination fits.
    chosen = [options[i] for options, i in zip(line.options, _choose(line.options, size, room).indices, strict=True)]
    return _narrowed(line, chosen, size)


def _fit_document(lines: list[Line], total: int, unit: str, num_beams: int) -> list[Line]:
    segments, size = [options for line in lines for options in line.options], UNITS[unit]
    gaps = sum(_gap_chars(line) for line in lines) if unit == "chars" else 0
    if (least := _least(segments, size) + gaps) > total:
        logger.warning("the shortest sound translations take %d %s, over the budget of %d", least, unit, total)
        return [_shortest(line, size) if line.options else line for line in lines]
    if not segments:
        return lines
    choice = _choose(segments, size, total - gaps)
    certificate = Certificate(choice.score, choice.upper_bound, choice.certified, num_beams)
    indices = iter(choice.indices)
    return [
        replace(_narrowed(line, [options[next(indices)] for options in line.options], size), certificate=certificate)
        for line in lines
    ]


def _choose(segments: Sequence[Sequence[Scored]], size: Callable[[Scored], int], budget: int) -> Choice:
    scores = [np.array([option.score for option in options]) for options in segments]
    return choose_within_budget(scores, [np.array(list(map(size, options))) for options in segments], budget)


def _least(segments: Sequence[Sequence[Scored]], size: Callable[[Scored], int]) -> int:
    return sum(min(map(size, options)) for options in segments)


def _shortest(line: Line, size: Callable[[Scored], int]) -> Line:
    return _over_budget(_narrowed(line, [min(options, key=size) for options in line.options], size))


def _narrowed(line: Line, chosen: Sequence[Scored], size: Callable[[Scored], int]) -> Line:
    """Each segment's choice, followed by its options that are no larger."""
    segments = tuple(
        (choice, *(option for option in options if option is not choice and size(option) <= size(choice)))
        for options, choice in zip(line.options, chosen, strict=True)
    )
    return replace(line, options=segments)
