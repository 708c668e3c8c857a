"""The state of a search. Its bookkeeping is in NumPy, on the host."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..candidates import Candidate

States = Mapping[Any, np.ndarray]  # a constraint → one whole number for each hypothesis


@dataclass(frozen=True)
class Batch:
    """The sentences that are decoded together. A "sentence" in this package is an index into these arrays."""

    places: np.ndarray  # [batch]: among all the requests of the call
    prompts: np.ndarray  # [batch, prompt]
    source_lengths: np.ndarray  # [batch]
    caps: np.ndarray  # [batch]: the most tokens to generate
    end_tokens: np.ndarray
    num_beams: int = 1  # of one run of the loop
    never_gains: bool = True  # whether no token can raise a log-probability, which every bound relies on


@dataclass(frozen=True)
class Beam:
    """The live hypotheses, one row each. A sentence has at least one; its rows are adjacent, best first."""

    batch: Batch
    sentences: np.ndarray  # [sentences]
    widths: np.ndarray  # [sentences]: how many rows each has
    ids: np.ndarray  # [rows, prompt + generated]
    log_probs: np.ndarray  # [rows], float32
    states: States = field(default_factory=dict)

    @classmethod
    def of_prompts(cls, batch: Batch, sentences: np.ndarray) -> "Beam":
        return cls(batch, sentences, np.ones_like(sentences), batch.prompts[sentences], np.zeros(len(sentences), "f"))

    @property
    def generated(self) -> np.ndarray:
        """[rows, generated tokens]"""
        return self.ids[:, self.batch.prompts.shape[1] :]

    @property
    def owners(self) -> np.ndarray:
        """[rows]: each row's sentence."""
        return self.sentences.repeat(self.widths)

    @cached_property
    def starts(self) -> np.ndarray:
        """[sentences]: each one's first row."""
        return self.widths.cumsum() - self.widths

    def padded_rows(self, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The rows as [sentences, width], padded with each sentence's best row, and the mask of the real ones."""
        ranks = np.arange(width or self.widths.max())
        filled = ranks < self.widths[:, None]
        return self.starts[:, None] + ranks * filled, filled

    def state(self, constraint: object) -> np.ndarray:
        """[rows]. Every state starts at 0."""
        return self.states[constraint] if constraint in self.states else np.zeros(len(self.ids), dtype=np.int64)


@dataclass(frozen=True)
class Continuations:
    """Hypotheses that are one token longer than those of `beam`. The arrays are [sentences, count], best first."""

    beam: Beam
    log_probs: np.ndarray  # −∞ for one that is pruned, and where there are not so many
    parents: np.ndarray  # rows of the beam
    tokens: np.ndarray
    ends: np.ndarray  # cannot go on: an end token, a constraint or the cap
    cut: np.ndarray  # ends only because it must
    states: States = field(default_factory=dict)

    @classmethod
    def of(cls, beam: Beam, log_probs: np.ndarray, parents: np.ndarray, tokens: np.ndarray) -> "Continuations":
        at_cap = beam.generated.shape[1] + 1 >= beam.batch.caps[beam.sentences, None]
        by_itself = (tokens[..., None] == beam.batch.end_tokens).any(-1)
        return cls(beam, log_probs, parents, tokens, by_itself | at_cap, at_cap & ~by_itself)

    @property
    def length(self) -> int:
        """Generated tokens, the new one included."""
        return self.beam.generated.shape[1] + 1

    @property
    def possible(self) -> np.ndarray:
        return self.log_probs > -np.inf

    def best_live(self, count: int) -> np.ndarray:
        """A mask of the best `count` that go on."""
        live = self.possible & ~self.ends
        return live & (live.cumsum(1) <= count)

    def best_of(self, mask: np.ndarray) -> np.ndarray:
        """Each sentence's highest log-probability within `mask`."""
        return np.where(mask, self.log_probs, -np.inf).max(1)

    def first_alike(self, *keys: np.ndarray) -> np.ndarray:
        """For each, the flat index of its sentence's best one that has the same states and `keys`."""
        sentences = np.arange(len(self.tokens)).repeat(self.tokens.shape[1])
        columns = np.stack([sentences, *(key.ravel() for key in (*keys, *self.states.values()))])
        order = np.lexsort(columns)  # stable, so the best of those that are alike comes first
        ordered = columns[:, order]
        opens = np.concatenate([[True], (ordered[:, 1:] != ordered[:, :-1]).any(0)])
        first = np.empty_like(order)
        first[order] = order[opens][opens.cumsum() - 1]
        return first.reshape(self.tokens.shape)

    def without(self, pruned: np.ndarray) -> "Continuations":
        """The others keep their ranks."""
        return replace(self, log_probs=np.where(pruned, np.float32(-np.inf), self.log_probs))

    def closed_up(self) -> "Continuations":
        """The possible ones first, so that they take the ranks of those that were pruned."""
        return self.in_order(np.argsort(~self.possible, axis=1, kind="stable"))

    def in_order(self, order: np.ndarray) -> "Continuations":
        at = np.arange(len(order))[:, None], order
        arrays = (array[at] for array in (self.log_probs, self.parents, self.tokens, self.ends, self.cut))
        return Continuations(self.beam, *arrays, {key: state[at] for key, state in self.states.items()})  # type: ignore[call-arg]

    def candidate(self, place: int, rank: int) -> Candidate:
        tokens = (*self.beam.generated[self.parents[place, rank]].tolist(), int(self.tokens[place, rank]))
        return Candidate(tokens, float(self.log_probs[place, rank]), bool(self.cut[place, rank]))

    def next_beam(self, live: np.ndarray) -> tuple[Beam, np.ndarray]:
        """The beam of the `live` ones, and the rows that they extend."""
        # The last sentences move into the gaps of those that stop, so that the decoder copies few.
        widths = live.sum(1)
        kept = np.arange(np.count_nonzero(widths))
        kept[widths[: len(kept)] == 0] = len(kept) + np.flatnonzero(widths[len(kept) :])
        places, ranks = live[kept].nonzero()
        at = kept[places], ranks
        parents = self.parents[at]
        ids = np.concatenate([self.beam.ids[parents], self.tokens[at][:, None]], axis=1)
        states = {key: state[at] for key, state in self.states.items()}
        return Beam(self.beam.batch, self.beam.sentences[kept], widths[kept], ids, self.log_probs[at], states), parents
