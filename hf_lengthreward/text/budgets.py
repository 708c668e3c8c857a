"""Translations that fit: a limit for each line, and a budget for a whole document. No text is ever cut."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hf_lengthreward.core.candidates import Candidate, Certificate
from hf_lengthreward.errors import InputError, finite_number, whole_number
from hf_lengthreward.optbeam.knapsack import Choice, choose_within_budget

from .drafts import Draft, Scored
from .language.scripts import WORD
from .tokenizer.codec import Codec

logger = logging.getLogger(__name__)

UNITS: dict[str, Callable[[Scored], int]] = {
    "words": lambda option: len(WORD.findall(option.text)),
    "tokens": lambda option: len(option.candidate.tokens),
    "chars": lambda option: len(option.text),
}
MAX_DEFICIT = 4.0  # nats; see `sound`


@dataclass(frozen=True)
class Budget:
    limits: tuple[int | None, ...]  # characters, for each line
    total: int | None
    unit: str

    @classmethod
    def of(
        cls,
        texts: Sequence[str],
        max_chars: int | Iterable[int | None] | None,
        max_ratio: float | None,
        total: int | None,
        unit: str,
    ) -> "Budget | None":
        """Validate a caller's options. None if they set no limit."""
        if unit not in UNITS:
            raise InputError(f"budget_unit must be one of {', '.join(UNITS)}, not {unit!r}")
        given = list(max_chars) if isinstance(max_chars, Iterable) else [max_chars] * len(texts)
        if len(given) != len(texts):
            raise InputError(f"max_chars has {len(given)} limits for {len(texts)} texts")
        limits = [None if limit is None else whole_number("max_chars", limit, 1) for limit in given]
        if max_ratio is not None:
            if finite_number("max_ratio", max_ratio) <= 0:
                raise InputError(f"max_ratio must be above 0, not {max_ratio!r}")
            scaled = [math.floor(max_ratio * len(text.strip()) + 1e-9) for text in texts]  # 1.15 * 100 is under 115
            limits = [most if limit is None else min(limit, most) for limit, most in zip(limits, scaled, strict=True)]
        if total is None and max_chars is None and max_ratio is None:
            return None
        return cls(tuple(limits), None if total is None else whole_number("total_budget", total, 1), unit)

    def less(self, settled: Sequence[str], codec: Codec) -> "Budget":
        """What is left of the total after translations that cannot change."""
        if self.total is None or not settled:
            return self
        if self.unit == "tokens":
            return replace(self, total=self.total - sum(codec.target_lengths(settled)))
        return replace(
            self, total=self.total - sum(UNITS[self.unit](Scored(Candidate((), 0, text=t), 0)) for t in settled)
        )

    def apply(self, drafts: Sequence[Draft], num_beams: int) -> list[Draft]:
        """Put the chosen option of each piece first, and drop the options that are no fit."""
        drafts = [_fit_line(draft, limit) for draft, limit in zip(drafts, self.limits, strict=True)]
        if self.total is None:
            return drafts
        drafts = [
            _only_sound(draft) if limit is None else draft for draft, limit in zip(drafts, self.limits, strict=True)
        ]
        return _fit_document(drafts, self.total, self.unit, num_beams)


def sound(options: Sequence[Scored]) -> tuple[Scored, ...]:
    """The options that may stand for a translation, in their order. There is always one.

    They ended by themselves, are not empty, and are at most `MAX_DEFICIT` less likely than as many tokens of the most
    fluent candidate. That rules out fragments: an end token where the model expects more costs more than that.
    """
    finished = [option for option in options if option.text and not option.candidate.cut]
    if not finished:
        return (options[0],)
    fluent = max(finished, key=_log_prob_per_token)

    def is_sound(option: Scored) -> bool:
        deficit = (_log_prob_per_token(fluent) - _log_prob_per_token(option)) * len(option.candidate.tokens)
        # A reward may rightly prefer a longer and less fluent output, as on a paragraph. That is no fragment.
        return deficit <= MAX_DEFICIT or (len(option.text) >= len(fluent.text) and option.score >= fluent.score)

    return tuple(filter(is_sound, finished))


def least_sound(options: Sequence[Scored]) -> float:
    """The log-probability that a sound option needs, if it has no more tokens than the longest of these."""
    kept = sound(options)
    return max(map(_log_prob_per_token, kept)) * max(len(option.candidate.tokens) for option in kept) - MAX_DEFICIT


def _log_prob_per_token(option: Scored) -> float:
    return option.candidate.log_prob / len(option.candidate.tokens)


def _only_sound(draft: Draft) -> Draft:
    return replace(draft, pieces=tuple(map(sound, draft.pieces)))


def _fit_line(draft: Draft, limit: int | None) -> Draft:
    if limit is None or not draft.pieces:
        return draft
    draft = _only_sound(draft)
    room, size = limit - draft.gap_chars, UNITS["chars"]
    if _least(draft.pieces, size) > room:
        return _shortest(draft, size)
    if len(draft.pieces) == 1:
        return replace(draft, pieces=(tuple(option for option in draft.pieces[0] if size(option) <= room),))
    # The pieces share the limit. Each keeps only what is no longer than its choice, so that every combination fits.
    chosen = [options[i] for options, i in zip(draft.pieces, _choose(draft.pieces, size, room).indices, strict=True)]
    return _narrowed(draft, chosen, size)


def _fit_document(drafts: list[Draft], total: int, unit: str, num_beams: int) -> list[Draft]:
    pieces, size = [options for draft in drafts for options in draft.pieces], UNITS[unit]
    gaps = sum(draft.gap_chars for draft in drafts) if unit == "chars" else 0
    if (least := _least(pieces, size) + gaps) > total:
        logger.warning("the shortest sound translations take %d %s, over the budget of %d", least, unit, total)
        return [_shortest(draft, size) if draft.pieces else draft for draft in drafts]
    if not pieces:
        return drafts
    choice = _choose(pieces, size, total - gaps)
    certificate = Certificate(choice.score, choice.upper_bound, choice.certified, num_beams)
    indices = iter(choice.indices)
    return [
        replace(_narrowed(draft, [options[next(indices)] for options in draft.pieces], size), certificate=certificate)
        for draft in drafts
    ]


def _choose(pieces: Sequence[Sequence[Scored]], size: Callable[[Scored], int], budget: int) -> Choice:
    scores = [np.array([option.score for option in options]) for options in pieces]
    return choose_within_budget(scores, [np.array(list(map(size, options))) for options in pieces], budget)


def _least(pieces: Sequence[Sequence[Scored]], size: Callable[[Scored], int]) -> int:
    return sum(min(map(size, options)) for options in pieces)


def _shortest(draft: Draft, size: Callable[[Scored], int]) -> Draft:
    return replace(_narrowed(draft, [min(options, key=size) for options in draft.pieces], size), over_budget=True)


def _narrowed(draft: Draft, chosen: Sequence[Scored], size: Callable[[Scored], int]) -> Draft:
    """Each piece's choice, followed by its options that are no larger."""
    pieces = tuple(
        (choice, *(option for option in options if option is not choice and size(option) <= size(choice)))
        for options, choice in zip(draft.pieces, chosen, strict=True)
    )
    return replace(draft, pieces=pieces)
