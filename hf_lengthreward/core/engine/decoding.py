"""`decode`: the one way to the beam loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from hf_lengthreward.errors import DecodingError, InputError

from ..candidates import Candidates, SentenceCandidates
from ..decoders.choice import decoder_maker
from ..decoders.compiled import shrink_graphs
from ..decoders.decoder import Decoder
from ..decoders.first_use import rounds_products
from ..forks import leave_the_parents_threads
from ..options import Search
from ..ranks import Ranks
from ..scorers import BeamScorer, best_reachable
from ..search.constraint import take_logits
from ..search.strategy import Request, search_batch
from .scheduler import agreed_batch_size, make_batches, map_batches, max_rows, sentences_per_batch, splitting_on_memory

# Searches that cannot be run on this model or these requests.

LONGEST_PROOF = 2**15  # steps


def check_search(model: Any, requests: Sequence[Request], search: Search) -> None:
    if search.copy_guard:
        if not all(request.source and min(request.source) >= 0 for request in requests):
            raise InputError("copy_guard needs the source as input_ids")
        if not shares_vocabulary(model.config) and not all(request.copy for request in requests):
            raise InputError("copy_guard compares tokens, so it needs one vocabulary for source and target")
    if search.certify:
        constraints = (constraint for request in requests for constraint in request.constraints)
        unsound = [*dict.fromkeys(each.name for each in constraints if each.voids_bounds), *_inexact(model)]
        if not search.scorer_in_force.monotone:
            unsound.append(f"{type(search.scorer).__name__}, which does not declare `monotone = True`")
        if unsound:
            raise InputError(f"certify=True cannot prove an output optimal with {' or '.join(unsound)}")
        for request in requests:
            _check_proof_ends(search.scorer_in_force, request.cap.tokens(len(request.source)), len(request.source))


def _check_proof_ends(scorer: BeamScorer, cap: int, source_length: int) -> None:
    """While a longer output would score more, no bound stops the search before the cap."""
    if cap > LONGEST_PROOF:
        near, far = (best_reachable(scorer, -1.0, 1, longest, source_length) for longest in (LONGEST_PROOF, cap))
        if far > near:
            raise InputError(
                f"certify=True would search up to the cap of {cap:,} tokens, since {scorer!r} favours ever longer "
                f"outputs: give a max_new_tokens near the longest output that you expect, at most {LONGEST_PROOF:,}"
            )


def _inexact(model: Any) -> list[str]:
    """Why the model might score one output differently from batch to batch, by more than a certificate's tolerance."""
    faults = {
        "a model in training mode (call model.eval())": any(module.training for module in model.modules()),
        "weights below float32": any(
            weight.dtype not in (torch.float32, torch.float64) for weight in model.parameters()
        ),
        "a quantised model": getattr(model, "is_quantized", False),
        "TF32 or bfloat16 products (call torch.set_float32_matmul_precision('highest'))": rounds_products(model),
        "autocast": torch.is_autocast_enabled(model.device.type),
    }
    return [fault for fault, present in faults.items() if present]


def shares_vocabulary(config: Any) -> bool:
    if hasattr(config, "encoder") and hasattr(config, "decoder"):
        return getattr(config.encoder, "vocab_size", None) == config.decoder.vocab_size
    return getattr(config, "share_encoder_decoder_embeddings", True) and not hasattr(config, "src_vocab_size")


def decode(
    model: Any,
    requests: Sequence[Request],
    search: Search,
    *,
    ranks: Ranks | None = None,
    on_done: Callable[[Iterable[int]], None] = lambda places: None,
    keep_going: bool = False,
) -> Candidates:
    """Search for each request, and return what was found in their order.

    Args:
        ranks: Processes that all make this call. They share its batches, and each gets the whole result.
        on_done: Hears the places of requests that are finished, perhaps more than once.
        keep_going: A sentence that cannot be decoded gets no candidates and an `error`, and the others go on.
    """
    leave_the_parents_threads()
    ranks = ranks or Ranks()
    with ranks.together():
        check_search(model, requests, search)
        normalize = not all(take_logits(request.constraints) for request in requests)
        wishes: dict[str, Any] = {"int8": search.int8_wanted, "width": search.num_beams, "compile": search.compile}
        new_decoder = decoder_maker(model, requests, normalize=normalize, **wishes) if requests else None

    def run(places: list[int]) -> list[SentenceCandidates]:
        assert new_decoder is not None
        return search_batch(new_decoder(), [requests[i] for i in places], np.array(places), search, max_rows(model))

    def run_safely(places: list[int]) -> list[SentenceCandidates]:
        with torch.inference_mode():
            attempt = partial(_past_failures, run) if keep_going else run
            return splitting_on_memory(attempt, places, search, partial(shrink_graphs, model))

    if any(constraint.foreign for request in requests for constraint in request.constraints):
        found = dict(enumerate(run(list(range(len(requests))))))
    else:
        size = agreed_batch_size(ranks, requests, sentences_per_batch(model, search))
        found = map_batches(ranks, requests, make_batches(requests, size), run_safely, on_done)
    unbiased = search.replayable and search.beam_style != "competing"
    return Candidates(
        tuple(found[place] for place in range(len(requests))),
        search,
        searched_with=None if unbiased else search.scorer_in_force,
        plain_rule=search.is_drop_in and not search.replayable,
    )


def _past_failures(run: Callable[[list[int]], list[SentenceCandidates]], places: list[int]) -> list[SentenceCandidates]:
    found: dict[int, SentenceCandidates] = {}
    while left := [place for place in places if place not in found]:
        try:
            found.update(zip(left, run(left), strict=True))
        except DecodingError as error:
            if not error.sentences:
                raise
            found.update(dict.fromkeys(error.sentences, SentenceCandidates((), 0, error=str(error))))
    return [found[place] for place in places]


# The log-probabilities of given outputs: teacher forcing, on the decoders and in the batches of the search.


def token_log_probs(
    model: Any,
    requests: Sequence[Request],
    outputs: Sequence[Sequence[int]],
    search: Search,
    ranks: Ranks,
    on_step: Callable[[], object] = lambda: None,
    on_done: Callable[[Iterable[int]], None] = lambda places: None,
) -> list[list[float]]:
    """The model's own log-probability of each token of each request's output. No constraint applies."""
    if not requests:
        return []
    leave_the_parents_threads()
    with ranks.together():
        new_decoder = decoder_maker(model, requests, int8=search.int8)
    search = replace(Search(num_beams=1), batch_size=search.batch_size)

    @torch.inference_mode()
    def run(places: list[int]) -> list[list[float]]:
        decoder = new_decoder()
        decoder.encode([requests[place] for place in places])
        return _forced(decoder, [outputs[place] for place in places], on_step)

    batches = make_batches(requests, agreed_batch_size(ranks, requests, sentences_per_batch(model, search)))
    found = map_batches(ranks, requests, batches, lambda batch: splitting_on_memory(run, batch, search), on_done)
    return [found[place] for place in range(len(requests))]


def _forced(decoder: Decoder, outputs: Sequence[Sequence[int]], on_step: Callable[[], object]) -> list[list[float]]:
    found: list[list[float]] = [[] for _ in outputs]
    lengths = np.array([len(output) for output in outputs])
    sentences = np.argsort(-lengths, kind="stable")  # so the ones that end are always the last rows
    log_probs = decoder.start(sentences)
    for position in range(lengths.max()):
        on_step()
        tokens = np.array([outputs[sentence][position] for sentence in sentences.tolist()])
        taken = log_probs.gather(1, torch.from_numpy(tokens[:, None]).to(log_probs.device))[:, 0].tolist()
        for sentence, log_prob in zip(sentences.tolist(), taken, strict=True):
            found[sentence].append(log_prob)
        sentences = sentences[lengths[sentences] > position + 1]
        if len(sentences):
            log_probs = decoder.step(tokens[: len(sentences)], np.arange(len(sentences)))
    return found
