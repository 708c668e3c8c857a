"""The exact best continuations of each sentence, without sorting the whole vocabulary."""

import torch
from torch import Tensor

BLOCK = 128


def top_continuations(log_probs: Tensor, totals: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best `count` of `totals[s, w] + log_probs[s, w, token]` for each `s`, and their `w · vocabulary + token`.

    NaN ranks first, so it cannot hide. Fewer come back if there are fewer.
    """
    sentences, width, vocabulary = log_probs.shape
    if not log_probs.is_cpu or width * vocabulary < 4 * BLOCK * count or vocabulary < BLOCK:
        return (log_probs + totals[..., None]).flatten(1).topk(min(count, width * vocabulary))

    # The best `count` entries lie in the `count` blocks with the highest maxima, and a maximum is far cheaper to
    # find than a top-k.
    whole = vocabulary // BLOCK * BLOCK
    maxima = log_probs[..., :whole].unflatten(-1, (-1, BLOCK)).amax(-1)
    if whole < vocabulary:
        maxima = torch.cat([maxima, log_probs[..., whole:].amax(-1, keepdim=True)], dim=-1)
    blocks = maxima.add_(totals[..., None]).flatten(1).topk(count, sorted=False).indices
    rows = blocks // maxima.shape[-1]
    tokens = (blocks % maxima.shape[-1] * BLOCK)[..., None] + torch.arange(BLOCK)  # [sentences, count, BLOCK]
    places = (rows[..., None] * vocabulary + tokens.clamp_max(vocabulary - 1)).flatten(1)
    values = log_probs.reshape(sentences, -1).gather(1, places).view_as(tokens).add_(totals.gather(1, rows)[..., None])
    best, within = values.masked_fill_(tokens >= vocabulary, -torch.inf).flatten(1).topk(count)
    return best, places.gather(1, within)
