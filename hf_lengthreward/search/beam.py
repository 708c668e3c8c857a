"""The beam loop. Rules decide what finishes and when a sentence stops; a decoder is all it knows of the model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..decoders import Decoder
from ..errors import DecodingError
from .copy_guard import CopyGuard
from .problem import Beam, Continuations, Problem
from .rules import Rule
from .top import top_continuations


def run_search(
    decoder: Decoder, problem: Problem, sentences: np.ndarray, rules: Sequence[Rule], guard: CopyGuard | None = None
) -> None:
    """Decode `sentences` until every rule is done with them, and leave the candidates in the rules.

    The first rule chooses the live hypotheses. Any others must be rules that would choose the same.
    """
    # Enough continuations to fill the beam even if every hypothesis takes every end token.
    count = max(2, 1 + len(problem.end_tokens)) * rules[0].num_beams + rules[0].spare_continuations
    beam = Beam(sentences, problem.prompts[sentences, None], np.zeros((len(sentences), 1), dtype=np.float32))
    while True:
        log_probs = problem.constrain(beam, decoder.step(beam.ids.reshape(-1, beam.ids.shape[-1])))
        log_probs = log_probs.unflatten(0, beam.log_probs.shape)
        step = _continuations(problem, beam, log_probs, count)
        if guard is not None:
            step = guard.prune(step)
        if any(rule.scores_every_ending for rule in rules):
            endings = _best_endings(problem, beam, log_probs)
            for rule in rules:
                rule.add_endings(endings if guard is None else guard.prune(endings))
        live = [rule.advance(step) for rule in rules][0]  # noqa: RUF015 (every rule must see the step)

        going_on = live.any(1) & np.any([rule.open[beam.sentences] for rule in rules], axis=0)
        _check_found(rules[0], beam.sentences[~going_on], step.length)
        if not going_on.any():
            return
        beam, rows = _next_beam(step, live, _fill_gaps(going_on))
        decoder.reorder(rows)


def _continuations(problem: Problem, beam: Beam, log_probs: Tensor, count: int) -> Continuations:
    totals = torch.from_numpy(beam.log_probs).to(log_probs.device)
    best, places = (found.cpu().numpy() for found in top_continuations(log_probs, totals, count))
    if (broken := ~(best < np.inf).all(1)).any():
        sentences = sorted(beam.sentences[broken].tolist())
        raise DecodingError(
            f"the logits are NaN or infinite for sentences {sentences} of the batch: check the weights and the "
            "logits processors, and in half precision try float32",
            sentences,
        )
    if missing := count - best.shape[1]:
        best, places = (
            np.pad(best, ((0, 0), (0, missing)), constant_values=-np.inf),
            np.pad(places, ((0, 0), (0, missing))),
        )
    parents, tokens = np.divmod(places, log_probs.shape[-1])
    stopped = np.zeros(tokens.shape, dtype=bool)
    if problem.stops is not None:
        prefixes = beam.ids[np.arange(len(parents))[:, None], parents]
        stopped = problem.stops(beam.sentences, np.concatenate([prefixes, tokens[..., None]], axis=-1))
    return _mark_ends(problem, beam, best, parents, tokens, stopped)


def _best_endings(problem: Problem, beam: Beam, log_probs: Tensor) -> Continuations:
    """Each hypothesis with each end token, however low it ranks."""
    endings = beam.log_probs[..., None] + log_probs[..., problem.end_tokens.tolist()].cpu().numpy()
    endings = endings.reshape(len(endings), -1)
    order = np.argsort(-endings, axis=1, kind="stable")
    parents, which = np.divmod(order, len(problem.end_tokens))
    best = np.take_along_axis(endings, order, axis=1)
    return _mark_ends(problem, beam, best, parents, problem.end_tokens[which], np.zeros(order.shape, dtype=bool))


def _mark_ends(
    problem: Problem, beam: Beam, log_probs: np.ndarray, parents: np.ndarray, tokens: np.ndarray, stopped: np.ndarray
) -> Continuations:
    length = beam.ids.shape[-1] + 1 - problem.prompts.shape[1]
    at_cap = length >= problem.caps[beam.sentences, None]
    by_itself = stopped | (tokens[..., None] == problem.end_tokens).any(-1)
    ends = by_itself | at_cap | bool(problem.out_of_time and problem.out_of_time())
    cut = (ends & ~by_itself) | (at_cap & problem.forced_end)
    return Continuations(beam, length, log_probs, parents, tokens, ends, cut)


def _check_found(rule: Rule, stopped: np.ndarray, length: int) -> None:
    if stuck := sorted(sentence for sentence in stopped.tolist() if rule.is_stuck(sentence)):
        raise DecodingError(
            f"every token is banned at step {length} for sentences {stuck} of the batch, before any hypothesis has "
            "finished: the constraints (bad_words_ids, prefix_allowed_tokens_fn, minimum lengths...) leave no output",
            stuck,
        )


def _fill_gaps(going_on: np.ndarray) -> np.ndarray:
    """The sentences to keep, with the last ones moved into the gaps, so that the decoder copies few."""
    kept = np.arange(going_on.sum())
    kept[~going_on[: len(kept)]] = len(kept) + np.flatnonzero(going_on[len(kept) :])
    return kept


def _next_beam(step: Continuations, live: np.ndarray, kept: np.ndarray) -> tuple[Beam, np.ndarray]:
    """The beam of the continuations that go on, and the decoder's rows that they extend."""
    live, rows = live[kept], kept[:, None]
    ranks = np.argsort(~live, axis=1, kind="stable")[:, : live.sum(1).max()]
    filled = np.take_along_axis(live, ranks, axis=1)
    ranks = np.where(filled, ranks, ranks[:, :1])
    parents = step.parents[rows, ranks]
    ids = np.concatenate([step.beam.ids[rows, parents], step.tokens[rows, ranks][..., None]], axis=-1)
    log_probs = np.where(filled, step.log_probs[rows, ranks], np.float32(-np.inf))
    return Beam(step.beam.sentences[kept], ids, log_probs), rows * step.beam.ids.shape[1] + parents
