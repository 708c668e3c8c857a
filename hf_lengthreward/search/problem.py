"""What is searched, and the state of a search. Its bookkeeping is in NumPy, on the host."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ..candidates import Candidate


@dataclass(frozen=True)
class Beam:
    """The live hypotheses, best first. A spare slot repeats the best one with a log-probability of −∞."""

    sentences: np.ndarray  # [sentences]: places in the problem's batch
    ids: np.ndarray  # [sentences, width, prompt + generated]
    log_probs: np.ndarray  # [sentences, width], float32


@dataclass(frozen=True)
class Problem:
    """A batch of sentences to decode."""

    prompts: np.ndarray  # [batch, prompt]
    source_lengths: np.ndarray  # [batch]
    caps: np.ndarray  # [batch]: the most tokens to generate
    end_tokens: np.ndarray
    forced_end: bool = False  # whether `constrain` forces an end token at the cap
    # (beam, log-probabilities [rows, vocabulary]) → the same after the logits processors
    constrain: Callable[[Beam, Tensor], Tensor] = lambda beam, log_probs: log_probs
    # (sentences, ids [sentences, continuations, length]) → which of them the caller's stopping criteria end
    stops: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    out_of_time: Callable[[], bool] | None = None  # cuts every hypothesis, as the cap does
    never_gains: bool = True  # whether no token can raise a log-probability, which every bound relies on


@dataclass(frozen=True)
class Continuations:
    """Hypotheses that are one token longer than those of `beam`. The arrays are [sentences, count], best first."""

    beam: Beam
    length: int  # generated tokens, the new one included
    log_probs: np.ndarray  # −∞ where there are not so many
    parents: np.ndarray  # slots of the beam
    tokens: np.ndarray
    ends: np.ndarray  # cannot go on: an end token, a stopping criterion or the cap
    cut: np.ndarray  # ends only because of the cap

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

    def in_order(self, order: np.ndarray) -> "Continuations":
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: np.take_along_axis(array, order, axis=1) for name, array in arrays.items()})  # type: ignore[arg-type]

    def candidate(self, row: int, rank: int) -> Candidate:
        prefix = self.beam.ids[row, self.parents[row, rank]]
        tokens = (*prefix[len(prefix) + 1 - self.length :].tolist(), int(self.tokens[row, rank]))
        return Candidate(tokens, float(self.log_probs[row, rank]), bool(self.cut[row, rank]))
