"""Forced phrases, by dynamic beam allocation (Post and Vilar 2018; Hu et al. 2019).

Hypotheses are put in banks by how many of the phrases' tokens they have, and the beam's places go to the banks in turn.
So the beam is no wider for many phrases than for one.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hf_lengthreward.errors import InputError

from .constraint import Constraint, Proposals
from .hypotheses import Beam, Continuations

Tokens = tuple[int, ...]


@dataclass
class _Progress:
    missing: tuple[int, ...]  # how often each phrase has yet to occur
    tail: Tokens  # the longest end of the hypothesis that begins a missing phrase
    owed: int  # tokens: its bank. 0 if it is complete
    wanted: list[int]  # the tokens that go on with a missing phrase, or begin one
    after: dict[int, int] = field(default_factory=dict)  # token → state


class ForcedPhrases(Constraint):
    """Each phrase is a list of alternatives, of which one must occur; twice, if the phrase is listed twice."""

    name = "forced phrases"
    voids_bounds = True
    in_trials, needs_beam = False, True

    def __init__(self, phrases: Sequence[Sequence[Sequence[int]]]) -> None:
        counts = Counter(frozenset(map(tuple, alternatives)) for alternatives in phrases)
        self._sizes = [max(map(len, alternatives)) for alternatives in counts]
        self._complete: dict[Tokens, list[int]] = {}  # an alternative → its phrases
        self._begun: dict[Tokens, list[tuple[int, int]]] = {}  # a start of one → (its phrase, the next token)
        for phrase, alternatives in enumerate(counts):
            for tokens in alternatives:
                self._complete.setdefault(tokens, []).append(phrase)
                for length, token in enumerate(tokens):
                    self._begun.setdefault(tokens[:length], []).append((phrase, token))
        self._largest = max(map(max, self._complete), default=0)
        self._states: list[_Progress] = []
        self._numbers: dict[tuple[tuple[int, ...], Tokens], int] = {}
        self._state(tuple(counts.values()), ())

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        """No end while a phrase is missing, except at the cap, where there may be nothing else."""
        before_cap = beam.generated.shape[1] + 1 < beam.batch.caps[beam.owners]
        if len(rows := np.flatnonzero((self._owed(beam.state(self)) > 0) & before_cap)):
            log_probs[rows[:, None], beam.batch.end_tokens] = -torch.inf
        return log_probs

    def propose(self, beam: Beam, log_probs: Tensor) -> Proposals:
        """For each row, the tokens that it wants and its best two, so that it can go on even if it can also end."""
        if self._largest >= log_probs.shape[1]:
            raise InputError(f"a forced phrase has the token {self._largest}, and the model has {log_probs.shape[1]}")
        best = log_probs.topk(2).indices.tolist()
        tokens = [self._states[state].wanted + own for state, own in zip(beam.state(self).tolist(), best, strict=True)]
        return np.arange(len(tokens)).repeat([len(each) for each in tokens]), np.concatenate(tokens)

    def advance(self, step: Continuations) -> np.ndarray:
        states = step.beam.state(self)[step.parents].ravel().tolist()
        return np.array(list(map(self._after, states, step.tokens.ravel().tolist()))).reshape(step.tokens.shape)

    def prune(self, step: Continuations) -> Continuations:
        owed, live = self._owed(step.states[self]), step.possible & ~step.ends
        kept = step.possible & step.ends & (owed == 0)
        for place in np.flatnonzero(live.any(1)):
            ranks = np.flatnonzero(live[place])
            kept[place, ranks[_by_turns(owed[place, ranks])[: step.beam.batch.num_beams]]] = True
        kept |= step.possible & ~kept.any(1, keepdims=True)  # the cap has come, and no hypothesis is complete
        # One that has paid for its phrases seldom ranks high, so it finishes when ending is its own best step.
        its_best = np.zeros(kept.size, dtype=bool)
        its_best[np.unique(step.parents, return_index=True)[1]] = True
        first = kept & step.ends & its_best.reshape(kept.shape)
        return step.without(~kept).in_order(np.lexsort((~first, ~kept)))

    def _owed(self, states: np.ndarray) -> np.ndarray:
        return np.array([self._states[state].owed for state in states.ravel().tolist()]).reshape(states.shape)

    def _after(self, state: int, token: int) -> int:
        progress = self._states[state]
        if token not in progress.after:
            tokens = (*progress.tail, token)
            met = {phrase for end in _ends(tokens) for phrase in self._complete.get(end, ())}
            missing = tuple(max(0, count - (phrase in met)) for phrase, count in enumerate(progress.missing))
            progress.after[token] = self._state(missing, tokens)
        return progress.after[token]

    def _state(self, missing: tuple[int, ...], tokens: Tokens) -> int:
        def next_tokens(end: Tokens) -> list[int]:
            return [token for phrase, token in self._begun.get(end, ()) if missing[phrase]]

        tail = next((end for end in _ends(tokens) if end and next_tokens(end)), ())
        if (missing, tail) not in self._numbers:
            owed = sum(count * size for count, size in zip(missing, self._sizes, strict=True)) - len(tail)
            self._numbers[missing, tail] = len(self._states)
            self._states.append(_Progress(missing, tail, owed, [t for end in _ends(tail) for t in next_tokens(end)]))
        return self._numbers[missing, tail]


def _ends(tokens: Tokens) -> list[Tokens]:
    """The longest first, down to the empty one."""
    return [tokens[start:] for start in range(len(tokens) + 1)]


def _by_turns(owed: np.ndarray) -> np.ndarray:
    """The order in which hypotheses, given best first, get a place: each bank's best, then each bank's second...

    The furthest bank is first, which makes sure of progress. The likeliest hypothesis is next, so that a phrase can
    still wait for its natural place where there are more banks than places.
    """
    by_bank = np.argsort(owed, kind="stable")
    turn = np.empty_like(by_bank)
    turn[by_bank] = np.arange(len(owed)) - np.searchsorted(owed[by_bank], owed[by_bank])
    turn[[0, by_bank[0]]] = -1
    return np.lexsort((owed, turn))


class WordEnd(Constraint):
    """Keeps a phrase from running on into a longer word."""

    only_bans = True
    in_trials = False

    def __init__(self, phrases: Sequence[tuple[int, ...]], inside_words: Sequence[int]) -> None:
        """After any of `phrases`, none of the tokens `inside_words` may come."""
        self._phrases, self._inside_words = phrases, torch.tensor(inside_words, dtype=torch.int64)

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        written = beam.generated
        ends = [(written[:, -len(each) :] == each).all(1) for each in self._phrases if len(each) <= written.shape[1]]
        if ends and len(rows := np.flatnonzero(np.any(ends, 0))):
            banned = self._inside_words[self._inside_words < log_probs.shape[1]]
            log_probs[torch.from_numpy(rows)[:, None].to(log_probs.device), banned.to(log_probs.device)] = -torch.inf
        return log_probs
