"""Greedy search and sampling: constraints that pick the continuations, in place of the loop's best ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..internals import sorts_beam_samples
from .constraint import Constraint
from .hypotheses import Batch, Beam, Continuations

_FRACTION_BITS = 53


class Argmax(Constraint):
    """Greedy search as Transformers does it, on logits. It keeps no log-probability."""

    needs_logits = True

    def pick(self, beam: Beam, log_probs: Tensor) -> Continuations:
        if log_probs.is_cpu:
            tokens = log_probs.numpy().argmax(1)  # several times as fast as torch's; in both, a NaN wins
            scores = log_probs.numpy()[np.arange(len(tokens)), tokens]
        else:
            scores, tokens = _on_host(*log_probs.max(1))
        free = np.where(scores > -np.inf, np.float32(0), scores)  # −∞ and NaN stay, for the loop to report
        return Continuations.of(beam, free[:, None], beam.starts[:, None], tokens[:, None])


class Draw(Constraint):
    """Sampling that gives Transformers' very tokens, and leaves torch's generator in the same state.

    Transformers calls `torch.multinomial` on all the `sentences` of the call, finished or not, so they step together.
    With one beam it draws a token from the logits. With more, it draws several of a sentence's continuations.
    """

    foreign = True

    def __init__(self, sentences: int, num_beams: int) -> None:
        self._sentences, self.needs_logits = sentences, num_beams == 1
        self._sorts = num_beams > 1 and sorts_beam_samples()

    def pick(self, beam: Beam, log_probs: Tensor) -> Continuations:
        batch = beam.batch
        count = 1 if batch.num_beams == 1 else max(2, 1 + len(batch.end_tokens)) * batch.num_beams
        draw = _race if log_probs.is_cpu and _races_like_torch() else _multinomial
        totals, places = draw(beam, log_probs, self._sentences, count)
        if batch.num_beams == 1:  # a sum of logits means nothing, and would round the next step's
            totals[np.isfinite(totals)] = 0
        ranks, tokens = np.divmod(places, log_probs.shape[1])
        parents = beam.starts[:, None] + np.minimum(ranks, beam.widths[:, None] - 1)
        step = Continuations.of(beam, totals, parents, tokens)
        return step.in_order(np.argsort(-totals, axis=1, kind="stable")) if self._sorts else step

    def prune(self, step: Continuations) -> Continuations:
        """Unless they were sorted, an ending counts if it was among the first drawn. The likeliest others go on."""
        if self._sorts or (num_beams := step.beam.batch.num_beams) == 1:
            return step
        step = step.without(step.ends & (np.arange(step.tokens.shape[1]) >= num_beams))
        return step.in_order(np.lexsort((-step.log_probs, ~(step.ends & step.possible))))


class RunsOn(Constraint):
    """With one beam: a finished row takes padding until all the call's `sentences` have finished, as in Transformers.

    That is for a caller who gets each step's scores, since `compute_transition_scores` also reads the padding's.
    """

    foreign = True

    def __init__(self, sentences: int, padding: int) -> None:
        self._finished, self._padding = np.zeros(sentences, dtype=bool), padding

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        if rows := np.flatnonzero(self._finished).tolist():
            log_probs[rows] = -torch.inf
            log_probs[rows, self._padding] = 0
        return log_probs

    def prune(self, step: Continuations) -> Continuations:
        self._finished |= step.ends[:, 0]
        ends = np.full_like(step.ends, self._finished.all())
        return replace(step, ends=ends, cut=step.cut & ends)


class SeededDraw(Constraint):
    """Sampling in which a token depends only on its sentence's seed and its position, whatever shares the batch.

    A sample keeps the log-probability that it had before `warp`.
    """

    def __init__(self, warp: Constraint, seeds: Sequence[Sequence[int]]) -> None:
        self._warp, self._seeds = warp, seeds

    def pick(self, beam: Beam, log_probs: Tensor) -> Continuations:
        step, seeds = beam.generated.shape[1], [self._seeds[sentence] for sentence in beam.sentences.tolist()]
        shares = log_probs.new_tensor([[1 - np.random.default_rng([*seed, step]).random()] for seed in seeds])
        sums = self._warp.mask(beam, log_probs.clone()).softmax(1).cumsum_(1)
        drawn = torch.searchsorted(sums, shares * sums[:, -1:]).clamp_max_(sums.shape[1] - 1)  # past it, if NaN
        scores, tokens = _on_host(log_probs.gather(1, drawn), drawn)
        return Continuations.of(beam, beam.log_probs[:, None] + scores, beam.starts[:, None], tokens)


def _on_host(scores: Tensor, tokens: Tensor) -> tuple[np.ndarray, np.ndarray]:
    both = torch.stack([scores, tokens.float()]).cpu().numpy()  # one transfer; float32 holds any token exactly
    return both[0], both[1].astype(np.int64)


def _multinomial(
    beam: Beam, scores: Tensor, sentences: int, count: int, generator: torch.Generator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each live sentence, the totals of `count` draws in their order, and their `rank · vocabulary + token`."""
    rows, filled = beam.padded_rows(beam.batch.num_beams)
    so_far = scores.new_tensor(np.where(filled, beam.log_probs[rows], -np.inf))
    totals = scores[torch.from_numpy(rows).to(scores.device)].add_(so_far[..., None]).flatten(1)
    places = torch.from_numpy(beam.batch.places[beam.sentences]).to(scores.device)
    probs = scores.new_ones(sentences, totals.shape[1])
    probs[places] = totals.softmax(1).nan_to_num_(1.0)  # on a GPU, a NaN would end the process
    drawn, best = torch.multinomial(probs, count, generator=generator)[places], totals.amax(1, keepdim=True)
    found = totals.gather(1, drawn).where(best.isfinite(), best)
    return found.cpu().numpy(), drawn.cpu().numpy()


def _race(
    beam: Beam, scores: Tensor, sentences: int, count: int, generator: torch.Generator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The same on a CPU, several times as fast.

    Torch divides each probability by exponential noise, and takes the largest quotients. Most of its time goes into
    turning random bits into that noise, which is done here only for the tokens that can win.
    """
    shape, values, vocabulary = (len(beam.sentences), count), scores.numpy(), scores.shape[1]
    found, drawn = np.full(shape, -np.inf, dtype=np.float32), np.zeros(shape, dtype=np.int64)
    live = {place: at for at, place in enumerate(beam.batch.places[beam.sentences].tolist())}
    for place, bits in enumerate(_random_bits(sentences, beam.batch.num_beams * vocabulary, generator)):
        if (at := live.get(place)) is None:
            continue
        own = values[beam.starts[at] :][: beam.widths[at]].ravel()
        runners = np.flatnonzero(own != -np.inf)
        totals = own[runners] + beam.log_probs[beam.starts[at] + runners // vocabulary]
        if not np.isfinite(best := totals.max(initial=-np.inf)):
            found[at] = best
            continue
        uniform = (bits[runners] & (2**_FRACTION_BITS - 1)) * 2.0**-_FRACTION_BITS
        times = np.log(-np.log1p(-uniform)) - totals
        first = np.argpartition(times, count - 1)[:count] if len(times) > count else np.arange(len(times))
        first = first[times[first].argsort()]
        found[at, : len(first)], drawn[at, : len(first)] = totals[first], runners[first]
    return found, drawn


def _random_bits(rows: int, width: int, generator: torch.Generator | None) -> Iterator[np.ndarray]:
    """One row at a time, so that it stays in the CPU's cache."""
    room = torch.empty(width, dtype=torch.int64, device="cpu")
    return (room.random_(generator=generator).numpy() for _ in range(rows))


@cache
def _races_like_torch() -> bool:
    """Torch does not promise how it samples, and some builds leave it to MKL."""
    ours, theirs, places = torch.Generator().manual_seed(0), torch.Generator().manual_seed(0), np.arange(7)
    beam = Beam.of_prompts(Batch(places, places[:, None], places, places, places), places)
    scores = torch.arange(7 * 301, dtype=torch.float32, device="cpu").sin().view(7, -1)
    mine, expected = _race(beam, scores, 7, 2, ours)[1], _multinomial(beam, scores, 7, 2, theirs)[1]
    return np.array_equal(mine, expected) and ours.get_state().equal(theirs.get_state())
