"""The exact best continuations of each sentence, without sorting the whole vocabulary."""

import torch
from torch import Tensor

BLOCK = 128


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

    if not log_probs.is_cpu or width * vocabulary < 4 * BLOCK * count or vocabulary < BLOCK:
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
