"""The beam loop. Rules decide what finishes and when a sentence stops; a decoder is all it knows of the model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hf_lengthreward.errors import DecodingError

from ..decoders.decoder import Decoder
from ..kernels import simd
from .constraint import Chain
from .hypotheses import Beam, Continuations
from .rules import Rule

BLOCK = 128  # tokens; `top_continuations` looks only into the most promising blocks of the vocabulary


def run_search(decoder: Decoder, sentences: np.ndarray, rules: Sequence[Rule], constraints: Chain) -> None:
    """Decode `sentences` until every rule is done with them, and leave the candidates in the rules.

    The first rule chooses the live hypotheses. Any others must be rules that would choose the same.
    """
    leader = rules[0]
    # Enough continuations to fill the beam even if every hypothesis takes every end token.
    count = max(2, 1 + len(leader.batch.end_tokens)) * leader.num_beams + leader.spare_continuations
    beam, log_probs = Beam.of_prompts(leader.batch, sentences), decoder.start(sentences)
    while True:
        log_probs = constraints.mask(beam, log_probs)
        step = constraints.judge(_continuations(beam, log_probs, count, constraints))
        if any(rule.scores_every_ending for rule in rules):
            endings = constraints.judge(_best_endings(beam, log_probs), stops=False)
            for rule in rules:
                rule.add_endings(endings)
        live, *_ = [rule.advance(step) for rule in rules]
        live = live & np.any([rule.open[beam.sentences] for rule in rules], axis=0)[:, None]
        _check_found(leader, beam.sentences[~live.any(1)], step.length)
        if not live.any():
            return
        beam, parents = step.next_beam(live)
        del log_probs  # or a GPU would hold two steps' scores at once
        log_probs = decoder.step(beam.ids[:, -1], parents)


def _check_found(rule: Rule, stopped: np.ndarray, length: int) -> None:
    if stuck := sorted(int(rule.batch.places[sentence]) for sentence in stopped.tolist() if rule.is_stuck(sentence)):
        raise DecodingError(
            f"every token is banned at step {length} for sentences {stuck} of the batch, before any hypothesis has "
            "finished: the constraints (bad_words_ids, prefix_allowed_tokens_fn, minimum lengths...) leave no output",
            stuck,
        )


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
    padded, filled = beam.padded_rows()
    totals = torch.from_numpy(np.where(filled, beam.log_probs[padded], np.float32(-np.inf)))
    rows = None if filled.all() else torch.from_numpy(padded)
    best, places = (found.numpy() for found in top_continuations(log_probs, totals, count, rows))
    if missing := count - best.shape[1]:
        best = np.pad(best, ((0, 0), (0, missing)), constant_values=-np.inf)
        places = np.pad(places, ((0, 0), (0, missing)))
    ranks, columns = np.divmod(places, log_probs.shape[1])
    parents = np.take_along_axis(padded, ranks, axis=1)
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

    def by_sentence(scores: Tensor) -> Tensor:
        return scores.unflatten(0, totals.shape) if rows is None else scores[rows]

    if width * vocabulary < 4 * BLOCK * count or vocabulary < BLOCK:
        return (by_sentence(log_probs) + totals[..., None]).flatten(1).topk(min(count, width * vocabulary))

    # The best `count` entries lie in the `count` blocks with the highest maxima, and a maximum is far cheaper to
    # find than a top-k.
    whole = vocabulary // BLOCK * BLOCK
    maxima = log_probs[:, :whole].unflatten(-1, (-1, BLOCK)).amax(-1)
    if whole < vocabulary:
        maxima = torch.cat([maxima, log_probs[:, whole:].amax(-1, keepdim=True)], dim=-1)
    blocks = by_sentence(maxima).add_(totals[..., None]).flatten(1).topk(count, sorted=False).indices
    ranks = blocks // maxima.shape[-1]
    tokens = (blocks % maxima.shape[-1] * BLOCK)[..., None] + torch.arange(BLOCK)  # [sentences, count, BLOCK]
    outside, tokens = tokens >= vocabulary, tokens.clamp_max(vocabulary - 1)
    taken = ranks + torch.arange(sentences)[:, None] * width if rows is None else rows.gather(1, ranks)
    values = log_probs.take(taken[..., None] * vocabulary + tokens).add_(totals.gather(1, ranks)[..., None])
    best, within = values.masked_fill_(outside, -torch.inf).flatten(1).topk(count)
    return best, (ranks[..., None] * vocabulary + tokens).flatten(1).gather(1, within)


def _continuations(beam: Beam, log_probs: Tensor, count: int, constraints: Chain) -> Continuations:
    """What a constraint picks. Else each sentence's best `count`, followed by the proposals that are not among them."""
    step, proposals = constraints.pick(beam, log_probs), None
    if step is None:
        proposals = constraints.propose(beam, log_probs)
        best, places = best_of_beam(beam, log_probs, count)
        step = Continuations.of(beam, best, *np.divmod(places, log_probs.shape[-1]))
    if (broken := ~(step.log_probs < np.inf).all(1)).any():
        sentences = sorted(beam.batch.places[beam.sentences[broken]].tolist())
        raise DecodingError(
            f"the logits are NaN or infinite for sentences {sentences} of the batch: check the weights and the "
            "logits processors, and in half precision try float32",
            sentences,
        )
    return step if proposals is None else _with_proposals(step, log_probs, *proposals)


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
    totals[places, ranks] = beam.log_probs[rows] + scores
    parents[places, ranks], all_tokens[places, ranks] = rows, tokens
    return Continuations.of(beam, totals, parents, all_tokens).in_order(np.argsort(-totals, axis=1, kind="stable"))


def _best_endings(beam: Beam, log_probs: Tensor) -> Continuations:
    """Each hypothesis with each end token, however low it ranks."""
    end_tokens, (padded, filled) = beam.batch.end_tokens, beam.padded_rows()
    endings = beam.log_probs[:, None] + log_probs[:, end_tokens.tolist()].cpu().numpy()
    endings = np.where(filled[..., None], endings[padded], np.float32(-np.inf)).reshape(len(padded), -1)
    order = np.argsort(-endings, axis=1, kind="stable")
    ranks, which = np.divmod(order, len(end_tokens))
    best, parents = np.take_along_axis(endings, order, axis=1), np.take_along_axis(padded, ranks, axis=1)
    return Continuations.of(beam, best, parents, end_tokens[which])
