"""The fit: softmax regression from the decoder's states to the references' tokens, with the model's logits as offsets.

Nothing is propagated through the model. The time is linear in the tokens, and the memory is bounded.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hf_lengthreward.core.decoders.rewarded import Features, kernel_of
from hf_lengthreward.core.rewards import BIAS_FEATURE

# The features have length 1 and logits are in nats, so none of these depends on the model's scale.
RIDGE = 0.01  # of the mean variance; keeps whitening from blowing up directions that hold only noise
OWN_RATE, OWN_DAMPING = 4.0, 4.0  # Adagrad's rate and first sum of squares, for each token's row
SHARED_RATE, SHARED_DAMPING = 1.0, 1.0  # the same for the step that similar tokens share
PASSES = 3  # more would learn the pairs by heart; there is no other regulariser
BATCH = 512  # tokens
LEAST_COUNT = 1.0  # of a token in the references plus in the model's predictions, for it to get a row
MOST_ROWS = 4096
_SAMPLE = 4096  # states from which the model's predictions are counted
_SCORED_AT_ONCE = 128  # states whose logits fit in the processor's cache
_BLOCK_NUMBERS = 2**27  # of states that are held at once: 256 MB in bfloat16


class Places(NamedTuple):
    """Places in the references."""

    states: Tensor  # [n, width]: the output layer's input
    targets: Tensor  # [n]: the reference's token
    barred: Tensor  # [n, tables]: which tables must not learn from it


@dataclass(frozen=True)
class Fit:
    tokens: Tensor  # [rows], ascending
    mean: Tensor  # [width]
    whitening: Tensor  # [width, width]
    tables: list[Tensor]  # each [rows, width + 1]


@torch.no_grad()
def fit(
    batches: Iterable[Places], counts: Tensor, weight: Tensor, bias: Tensor, advance: Callable[[float], object]
) -> Fit:
    """Fit tables that make the references likely. They share all the work that does not depend on a table.

    Args:
        batches: In random order, since only a block of them is held at a time.
        counts: [vocabulary], how often each token occurs in all the references.
        weight, bias: Of the model's output layer, in float32.
        advance: Hears how many more places are done.
    """
    random, regression = torch.Generator().manual_seed(0), None
    for block in _blocks(batches):
        regression = regression or _Regression(block, counts, weight, bias, random)
        regression.learn(block, random, advance)
        del block  # before the next one is gathered
    assert regression is not None
    return Fit(regression.tokens, regression.mean, regression.whitening, [each.values for each in regression.tables])


def _blocks(batches: Iterable[Places]) -> Iterator[Places]:
    held: list[Places] = []

    def taken() -> Places:
        block = Places(*map(torch.cat, zip(*held, strict=True)))
        held.clear()
        return block

    for batch in batches:
        if sum(each.states.numel() for each in held) >= _BLOCK_NUMBERS:
            yield taken()
        held.append(batch._replace(states=batch.states.bfloat16()))
    yield taken()


def _has_bfloat16() -> bool:
    """Then its products are faster than float32's, and the fit is as good."""
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()


class _Table:
    """One set of rewards, and Adagrad's sums for it."""

    def __init__(self, likeness: Tensor) -> None:
        rows, width = likeness.shape
        self.values, self._likeness = torch.zeros(rows, width + 1), likeness
        self._own_squares, self._shared_squares = torch.full((rows, 1), OWN_DAMPING), SHARED_DAMPING

    def descend(self, gradient: Tensor) -> None:
        own = gradient.float()
        self._own_squares += torch.linalg.vector_norm(own, dim=1, keepdim=True).square()
        self.values.addcmul_(own, self._own_squares.rsqrt(), value=-OWN_RATE)

        # Tokens with like output vectors move together, so that what is learned of a word reaches its other forms.
        shared = self._likeness.T @ gradient  # [width, width + 1]
        self._shared_squares += shared.float().square().sum().item() / len(shared)
        self.values.add_(self._likeness @ shared, alpha=-SHARED_RATE / math.sqrt(self._shared_squares))


class _Regression:
    """Its classes are the chosen tokens, and one for all others.

    Rare reference tokens are targets of that last class. So it keeps the probability that words which were never seen
    will need.
    """

    def __init__(self, first: Places, counts: Tensor, weight: Tensor, bias: Tensor, random: torch.Generator) -> None:
        self._dtype = torch.bfloat16 if _has_bfloat16() else torch.float32
        sample = first.states[torch.randperm(len(first.states), generator=random)[: 8 * _SAMPLE]].float()
        self.mean = sample.mean(0)
        variances, axes = torch.linalg.eigh(sample.T.cov(correction=0))
        self.whitening = axes * (variances.clamp_min(0) / variances.mean().clamp_min(1e-30) + RIDGE).rsqrt()
        self._features = Features(self.mean, self.whitening)
        # The mean state's part of the logits is large, so it stays out of the products that round.
        self._product, self._offsets = kernel_of(weight, int8=True), weight @ self.mean + bias

        # The chosen tokens are those that the references use, or that the model uses in their place.
        predicted = sum(self._logits(some).softmax(1).sum(0) for some in sample[:_SAMPLE].split(_SCORED_AT_ONCE))
        uses = counts + predicted * (counts.sum() / len(sample[:_SAMPLE]))
        rows = max(1, min(int((uses >= LEAST_COUNT).sum()), MOST_ROWS, len(uses) - 1))  # the last class is never empty
        self.tokens = uses.topk(rows).indices.sort().values
        self._classes = torch.full((len(weight),), rows).index_copy_(0, self.tokens, torch.arange(rows))
        self._some_other = int(self._classes.argmax())
        chosen = weight[self.tokens]
        self._chosen, likeness = chosen.to(self._dtype), F.normalize(chosen - chosen.mean(0)).to(self._dtype)
        self.tables = [_Table(likeness) for _ in range(first.barred.shape[1])]

    def _logits(self, states: Tensor) -> Tensor:
        return self._product(states.float() - self.mean, self._offsets)

    def _logit_of_others(self, states: Tensor) -> Tensor:
        logits = self._logits(states).index_fill_(1, self.tokens, -math.inf)
        # Any one column gives `logsumexp` so, in a fraction of its time.
        return (logits[:, self._some_other] - logits.log_softmax(1)[:, self._some_other])[:, None]

    def learn(self, block: Places, random: torch.Generator, advance: Callable[[float], object]) -> None:
        states, classes = block.states, self._classes[block.targets]
        others, features = torch.empty(len(states), 1), states.new_full((len(states), len(self.mean) + 1), BIAS_FEATURE)
        for some in torch.arange(len(states)).split(_SCORED_AT_ONCE):
            others[some] = self._logit_of_others(states[some])
            features[some, :-1] = self._features(states[some]).bfloat16()
            advance(len(some) / (1 + PASSES))
        for batch in (x for _ in range(PASSES) for x in torch.randperm(len(states), generator=random).split(BATCH)):
            logits = ((states[batch] - self.mean).to(self._dtype) @ self._chosen.T) + self._offsets[self.tokens]
            logits, inputs = torch.cat([logits, others[batch]], dim=1), features[batch].to(self._dtype)
            for table, barred in zip(self.tables, block.barred[batch].T, strict=True):
                table.descend(self._gradient(table, logits[~barred], inputs[~barred], classes[batch][~barred]))
            advance(len(batch) / (1 + PASSES))

    def _gradient(self, table: _Table, logits: Tensor, features: Tensor, classes: Tensor) -> Tensor:
        """Of the summed cross-entropy: [rows, width + 1]."""
        logits[:, :-1] += features @ table.values.to(self._dtype).T
        errors = logits.softmax(1)
        errors[torch.arange(len(classes)), classes] -= 1
        return errors[:, :-1].to(self._dtype).T @ features
