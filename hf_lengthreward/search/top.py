"""The exact best continuations of each sentence, without sorting the whole vocabulary."""

import numpy as np
import torch
from torch import Tensor

from ..models import simd
from .hypotheses import Beam

BLOCK = 128


def best_of_beam(beam: Beam, log_probs: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each sentence's best `count` totals, in order, and their `row · vocabulary + token`.

    A NaN is among them, as NaN or +∞. Where there are too few, the rest are −∞.
    """
    if len(log_probs) != len(beam.log_probs):
        raise ValueError(f"{len(log_probs)} rows of scores came for {len(beam.log_probs)} hypotheses")
    if simd.takes(log_probs):
        return simd.top(log_probs, beam.log_probs, beam.starts, beam.widths, count)
    vocabulary, tokens = log_probs.shape[1], None
    if not log_probs.is_cpu:
        log_probs, tokens = _best_of_rows(log_probs, count)
    table, filled = beam.table()
    totals = torch.from_numpy(np.where(filled, beam.log_probs[table], np.float32(-np.inf)))
    rows = None if filled.all() else torch.from_numpy(table)
    best, places = (found.numpy() for found in top_continuations(log_probs, totals, count, rows))
    if missing := count - best.shape[1]:
        best = np.pad(best, ((0, 0), (0, missing)), constant_values=-np.inf)
        places = np.pad(places, ((0, 0), (0, missing)))
    slots, columns = np.divmod(places, log_probs.shape[1])
    parents = np.take_along_axis(table, slots, axis=1)
    return best, parents * vocabulary + (columns if tokens is None else tokens[parents, columns])


def _best_of_rows(log_probs: Tensor, count: int) -> tuple[Tensor, np.ndarray]:
    """Each row's best scores and their tokens, on the host. That takes one transfer, and no copy of the scores."""
    best = log_probs.float().topk(min(count, log_probs.shape[1]), sorted=False)
    scores, tokens = torch.cat(tuple(best), dim=1).cpu().chunk(2, dim=1)  # float32 holds any token exactly
    return scores, tokens.numpy().astype(np.int64)


def top_continuations(
    log_probs: Tensor, totals: Tensor, count: int, rows: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The best `count` of `totals[s, w] + log_probs[rows[s, w], token]` for each `s`.

    They come with their `w · vocabulary + token`. With no `rows`, the rows are in order.
    NaN ranks first, so it cannot hide. Fewer come back if there are fewer.
    """
    (sentences, width), vocabulary = totals.shape, log_probs.shape[1]

    def as_table(scores: Tensor) -> Tensor:
        return scores.unflatten(0, totals.shape) if rows is None else scores[rows]

    if width * vocabulary < 4 * BLOCK * count or vocabulary < BLOCK:
        return (as_table(log_probs) + totals[..., None]).flatten(1).topk(min(count, width * vocabulary))

    # The best `count` entries lie in the `count` blocks with the highest maxima, and a maximum is far cheaper to
    # find than a top-k.
    whole = vocabulary // BLOCK * BLOCK
    maxima = log_probs[:, :whole].unflatten(-1, (-1, BLOCK)).amax(-1)
    if whole < vocabulary:
        maxima = torch.cat([maxima, log_probs[:, whole:].amax(-1, keepdim=True)], dim=-1)
    blocks = as_table(maxima).add_(totals[..., None]).flatten(1).topk(count, sorted=False).indices
    slots = blocks // maxima.shape[-1]
    tokens = (blocks % maxima.shape[-1] * BLOCK)[..., None] + torch.arange(BLOCK)  # [sentences, count, BLOCK]
    outside, tokens = tokens >= vocabulary, tokens.clamp_max(vocabulary - 1)
    taken = slots + torch.arange(sentences)[:, None] * width if rows is None else rows.gather(1, slots)
    values = log_probs.take(taken[..., None] * vocabulary + tokens).add_(totals.gather(1, slots)[..., None])
    best, within = values.masked_fill_(outside, -torch.inf).flatten(1).topk(count)
    return best, (slots[..., None] * vocabulary + tokens).flatten(1).gather(1, within)
