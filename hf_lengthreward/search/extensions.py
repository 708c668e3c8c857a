"""From a beam and its next-token scores to the continuations that a step looks at."""

import numpy as np
import torch
from torch import Tensor

from ..errors import DecodingError
from .constraint import Proposals
from .hypotheses import Beam, Continuations
from .top import best_of_beam


def best_continuations(beam: Beam, log_probs: Tensor, count: int, proposals: Proposals | None) -> Continuations:
    """Each sentence's best `count`, followed by those of the `proposals` that are not among them."""
    best, places = best_of_beam(beam, log_probs, count)
    if (broken := ~(best < np.inf).all(1)).any():
        sentences = sorted(beam.batch.places[beam.sentences[broken]].tolist())
        raise DecodingError(
            f"the logits are NaN or infinite for sentences {sentences} of the batch: check the weights and the "
            "logits processors, and in half precision try float32",
            sentences,
        )
    parents, tokens = np.divmod(places, log_probs.shape[-1])
    if proposals is None:
        return Continuations.of(beam, best, parents, tokens)
    return _with_proposals(Continuations.of(beam, best, parents, tokens), log_probs, *proposals)


def _with_proposals(step: Continuations, log_probs: Tensor, rows: np.ndarray, tokens: np.ndarray) -> Continuations:
    beam, vocabulary = step.beam, log_probs.shape[-1]
    known = (step.parents * vocabulary + step.tokens)[step.possible]
    rows, tokens = np.divmod(np.setdiff1d(rows * vocabulary + tokens, known), vocabulary)
    if not len(rows):
        return step
    places = np.searchsorted(beam.starts, rows, side="right") - 1
    ranks = step.tokens.shape[1] + np.arange(len(rows)) - np.searchsorted(places, places)
    more = ((0, 0), (0, ranks.max() + 1 - step.tokens.shape[1]))
    totals = np.pad(step.log_probs, more, constant_values=-np.inf)
    parents, all_tokens = np.pad(step.parents, more, mode="edge"), np.pad(step.tokens, more)
    scores = log_probs[tuple(torch.from_numpy(np.stack([rows, tokens])).to(log_probs.device))].cpu().numpy()
    totals[places, ranks], parents[places, ranks], all_tokens[places, ranks] = (
        beam.log_probs[rows] + scores,
        rows,
        tokens,
    )
    return Continuations.of(beam, totals, parents, all_tokens).in_order(np.argsort(-totals, axis=1, kind="stable"))


def best_endings(beam: Beam, log_probs: Tensor) -> Continuations:
    """Each hypothesis with each end token, however low it ranks."""
    end_tokens, (table, filled) = beam.batch.end_tokens, beam.table()
    endings = beam.log_probs[:, None] + log_probs[:, end_tokens.tolist()].cpu().numpy()
    endings = np.where(filled[..., None], endings[table], np.float32(-np.inf)).reshape(len(table), -1)
    order = np.argsort(-endings, axis=1, kind="stable")
    slots, which = np.divmod(order, len(end_tokens))
    best, parents = np.take_along_axis(endings, order, axis=1), np.take_along_axis(table, slots, axis=1)
    return Continuations.of(beam, best, parents, end_tokens[which])
