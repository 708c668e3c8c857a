"""From the candidates of a line's pieces to those of the line."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np

from hf_lengthreward.core.candidates import Candidate, Candidates, Certificate, SentenceCandidates
from hf_lengthreward.core.scorers import BeamScorer, WordRewardScorer
from hf_lengthreward.core.search.certified import TOLERANCE

from .translation import Alternative

# A split line offers its best joined candidate for each of these rewards; all combinations would be far too many.
_REWARDS = [WordRewardScorer(step / 20) for step in range(-40, 81)]


@dataclass(frozen=True)
class Scored:
    """A candidate of one piece, with its corrected score."""

    candidate: Candidate
    score: float

    @property
    def text(self) -> str:
        return self.candidate.text or ""


_Choice = tuple["_Choice", Scored] | None  # linked from the last piece back, so that extending one copies nothing


@dataclass(frozen=True)
class Draft:
    """A line's options, piece by piece. Its translation is the first option of each piece."""

    pieces: tuple[tuple[Scored, ...], ...]
    gap: str  # between the pieces' translations
    certificate: Certificate | None = None
    over_budget: bool = False

    @classmethod
    def of(cls, pieces: Sequence[Candidates], scorer: BeamScorer, plain: bool, gap: str = "") -> "Draft":
        """With `plain`, the output of Transformers' own search comes first, where the search followed it."""
        options = tuple(_ranked_options(found, scorer, plain) for found in pieces)
        certificates = [_about(first, found[0].certificate) for found, (first, *_) in zip(pieces, options, strict=True)]
        return cls(options, gap, _join_certificates(certificates))

    @property
    def gap_chars(self) -> int:
        return len(self.gap) * max(len(self.pieces) - 1, 0)


def _ranked_options(found: Candidates, scorer: BeamScorer, plain: bool) -> tuple[Scored, ...]:
    """The candidates of one piece, best first. Of those that spell the same text, only the best is kept."""
    options: dict[str | None, Scored] = {}
    if plain and (own := found[0].plain):  # that search stops by another rule, so it may have found more
        options[own.text] = Scored(own, float(replace(found[0], candidates=(own,)).scores(scorer)[0]))
    for candidate, score in found.n_best(scorer, len(found[0].candidates))[0]:
        options.setdefault(candidate.text, Scored(candidate, score))
    return tuple(options.values())


def _join(options: Sequence[Scored], gap: str) -> Alternative:
    text = gap.join(option.text for option in options if option.text)
    score, log_prob = sum((o.score for o in options), 0.0), sum((o.candidate.log_prob for o in options), 0.0)
    return Alternative(text, score, log_prob, any(option.candidate.cut for option in options))


def best_joins(pieces: Sequence[Sequence[Scored]], gap: str, n: int) -> list[Alternative]:
    """The `n` best ways to take one option of each piece, starting with the first option of each."""
    if len(pieces) == 1:
        return [_join([option], gap) for option in pieces[0][:n]]
    first = _join([options[0] for options in pieces], gap)
    choices: list[tuple[float, _Choice]] = [(0.0, None)]
    for options in pieces if n > 1 else ():
        uncut = [option for option in options if option.candidate.cut <= options[0].candidate.cut][:n]
        longer = ((total + option.score, (choice, option)) for (total, choice), option in product(choices, uncut))
        choices = heapq.nlargest(n, longer, key=lambda scored: scored[0])
    joins = {first.text: first}
    for joined in (_join(_unlinked(choice), gap) for _, choice in choices if choice):
        joins.setdefault(joined.text, joined)
    return list(joins.values())[:n]


def _unlinked(choice: _Choice) -> list[Scored]:
    options = []
    while choice is not None:
        choice, option = choice
        options.append(option)
    return options[::-1]


def _about(chosen: Scored, certificate: Certificate | None) -> Certificate | None:
    """What a search's certificate says of an option, which need not be the one that this search found best."""
    if certificate is None:
        return None
    score = -math.inf if chosen.candidate.cut else chosen.score
    if score < certificate.lower_bound - TOLERANCE:  # the search has not compared what it dropped with this score
        return replace(certificate, lower_bound=score, certified=False, proved_up_to=0)
    return replace(certificate, lower_bound=score, upper_bound=max(score, certificate.upper_bound))


def _join_certificates(certificates: Sequence[Certificate | None]) -> Certificate | None:
    """A line scores the sum of its pieces. So a better line has a better piece, of over `proved_up_to` tokens."""
    known = [certificate for certificate in certificates if certificate is not None]
    if not known or len(known) < len(certificates):
        return None
    lower, upper = sum(c.lower_bound for c in known), sum(c.upper_bound for c in known)
    widest, proved_up_to = max(c.num_beams for c in known), min(c.proved_up_to for c in known)
    return Certificate(lower, upper, all(c.certified for c in known), widest, proved_up_to)


def join_candidates(pieces: Candidates, scorer: BeamScorer, gap: str) -> SentenceCandidates:
    """One line's candidates: the joined choices of `scorer` and, if the search allows, of a range of rewards."""
    if len(pieces) == 1:
        return pieces[0]
    scorers = [scorer] if pieces.searched_with is not None else [scorer, *_REWARDS]
    choices = np.unique([pieces.choose(each) for each in scorers], axis=0)
    joined = [_chained([piece.candidates[i] for piece, i in zip(pieces, row, strict=True)], gap) for row in choices]
    line = SentenceCandidates(tuple(joined), sum(piece.source_length for piece in pieces))
    plain = [piece.plain for piece in pieces if piece.plain is not None]
    return replace(line, plain=_chained(plain, gap)) if len(plain) == len(pieces) else line


def _chained(parts: Sequence[Candidate], gap: str) -> Candidate:
    tokens = tuple(chain.from_iterable(part.tokens for part in parts))
    text = gap.join(part.text for part in parts if part.text)
    return Candidate(tokens, sum(part.log_prob for part in parts), any(part.cut for part in parts), text)
