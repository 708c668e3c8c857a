"""The two things that a model does with requests: `decode` searches, and `token_log_probs` scores given outputs."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_lengthreward.errors import DecodingError, InputError

from ..callers import check_in, on_check_in
from ..candidates import Candidates, SentenceCandidates
from ..decoders.choice import decoder_maker
from ..decoders.decoder import Decoder
from ..decoders.first_use import rounds_products
from ..decoders.rewarded import StateReader, rewarded_maker
from ..forks import leave_the_parents_threads
from ..internals import device_of
from ..options import Search
from ..ranks import Ranks
from ..rewards import LearnedRewards
from ..scorers import BeamScorer, best_reachable
from ..search.constraint import take_logits
from ..search.picking import SeededDraw
from ..search.strategy import Request, search_batch
from .scheduler import OnDone, Places, Scheduler, Work, max_rows, run_in_batches
from .settings import warp_for
from .warpers import best_read

LONGEST_PROOF = 2**15  # steps

Taken = Callable[[Tensor, np.ndarray], Iterable[Any]]  # (a step's output, the next tokens) → what to keep of each row


def decode(
    model: Any,
    requests: Sequence[Request],
    search: Search,
    *,
    ranks: Ranks | None = None,
    on_done: OnDone = lambda places: None,
    shared: bool = False,
) -> Candidates:
    """Search for each request, and return what was found in their order.

    Args:
        ranks: Processes that all make this call. They share its batches, and each gets the whole result.
        on_done: Hears the places of requests that are finished, perhaps more than once.
        shared: Take turns with other threads and share batches with them, in eval mode. A sentence that cannot be
            decoded then gets no candidates and an `error`, and the others go on.
    """
    are_samples = any(isinstance(request, _Sample) for request in requests)
    if search.do_sample and not (are_samples or any(c.needs_beam for each in requests for c in each.constraints)):
        return _sample(model, requests, search, ranks, on_done, shared)
    leave_the_parents_threads()
    ranks = ranks or Ranks()
    wishes = decoder_wishes(requests, search)
    maker = _lazy_maker(model, requests, search.rewards, **wishes)
    is_foreign = any(constraint.foreign for request in requests for constraint in request.constraints)
    warp = warp_for(model, search) if are_samples else None

    def run(batch: list[Any], places: Places) -> list[SentenceCandidates]:
        new_decoder = maker()
        if warp is not None:
            draw = SeededDraw(warp, [sample.seed for sample in batch])
            batch = [replace(sample, constraints=(*sample.constraints, draw)) for sample in batch]
        with nullcontext() if is_foreign else torch.inference_mode():
            return search_batch(new_decoder(), batch, np.array(places), search, max_rows(model))

    with Scheduler.of(model).in_eval_mode(model) if shared else nullcontext():
        with ranks.together():
            check_search(model, requests, search)
        if is_foreign:
            found = run(list(requests), list(range(len(requests))))
        elif shared:
            work, kind = partial(_past_failures, run), ("search", wishes["normalize"], are_samples)
            found = run_in_batches(model, requests, search, work, ranks, on_done, kind=kind)
        else:
            found = run_in_batches(model, requests, search, run, ranks, on_done)
    unbiased = search.replayable and search.beam_style != "competing"
    return Candidates(
        tuple(found),
        search,
        searched_with=None if unbiased else search.scorer_in_force,
        plain_rule=search.is_drop_in and not search.replayable,
    )


def decoder_wishes(requests: Sequence[Request], search: Search) -> dict[str, Any]:
    """The keywords of `choose_decoder`."""
    normalize = not all(take_logits(request.constraints) for request in requests)
    counts = {best_read(request.constraints) for request in requests}
    best = counts.pop() if len(counts) == 1 and search.rewards is None else None
    wishes = {"int8": search.int8_wanted, "width": search.num_beams, "compile": search.compile}
    return wishes | {"normalize": normalize, "best": best}


@dataclass(frozen=True, eq=False, kw_only=True)
class _Sample(Request):
    seed: list[int]


def _sample(
    model: Any, requests: Sequence[Request], search: Search, ranks: Ranks | None, on_done: OnDone, shared: bool
) -> Candidates:
    """Draw `n_best` outputs for each request. Each follows from the seed, its source and its number among equals."""
    seed, count = int(torch.randint(2**62, ())) if search.seed is None else search.seed, search.n_best
    samples, seen = [], Counter[tuple[int, ...]]()
    for request in (request for request in requests for _ in range(count)):
        seen[request.source] += 1
        own = np.random.SeedSequence([seed, seen[request.source], *request.source]).generate_state(2).tolist()
        samples.append(_Sample(**vars(request), seed=own))

    def report(places: Iterable[int]) -> None:
        on_done(place // count for place in places)

    narrow = replace(search.with_one_beam(), do_sample=True, **search.sampling)
    found = decode(model, samples, narrow, ranks=ranks, on_done=report, shared=shared).sentences if samples else ()
    groups = (found[first : first + count] for first in range(0, len(found), count))
    joined = (replace(group[0], candidates=sum((each.candidates for each in group), ())) for group in groups)
    return Candidates(tuple(joined), search)


def _lazy_maker(
    model: Any, requests: Sequence[Request], rewards: LearnedRewards | None, **wishes: Any
) -> Callable[[], Callable[[], Decoder]]:
    """The model is looked at in its own turn, and not at all if another caller's batch takes these requests along."""

    def look() -> Callable[[], Decoder]:
        with on_check_in(lambda: None):  # a batch that came in between would start the same first-use check
            if rewards is None:
                return decoder_maker(model, requests, **wishes)
            make = decoder_maker(model, requests, **wishes | {"normalize": False})
            return rewarded_maker(make, model, rewards, wishes["int8"] is not False, wishes.get("normalize", True))

    return cache(look)


def _past_failures(run: Work, batch: list[Request], places: Places) -> list[SentenceCandidates]:
    requests, found = dict(zip(places, batch, strict=True)), dict[int, SentenceCandidates]()
    while left := [place for place in places if place not in found]:
        try:
            found.update(zip(left, run([requests[place] for place in left], left), strict=True))
        except DecodingError as error:
            if not error.sentences:
                raise
            found.update(dict.fromkeys(error.sentences, SentenceCandidates((), 0, error=str(error))))
    return [found[place] for place in places]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Forced(Request):
    output: Sequence[int]


def token_log_probs(
    model: Any, requests: Sequence[Request], outputs: Sequence[Sequence[int]], search: Search, ranks: Ranks
) -> list[list[float]]:
    """The log-probability of each token of each request's output, with any learned rewards. No constraint applies."""
    maker = _lazy_maker(model, requests, search.rewards, int8=search.int8)

    def taken(log_probs: Tensor, tokens: np.ndarray) -> list[float]:
        return log_probs.gather(1, torch.from_numpy(tokens[:, None]).to(log_probs.device))[:, 0].tolist()

    one_row = Search(num_beams=1, batch_size=search.batch_size, rewards=search.rewards)
    return _force(model, requests, outputs, maker, taken, one_row, ranks, ("scores", search.int8))


def decoder_states(model: Any, requests: Sequence[Request], outputs: Sequence[Sequence[int]]) -> list[Tensor]:
    """The output layer's input before each token of each request's output: [tokens, width], on the CPU."""
    maker = _lazy_maker(model, requests, None, int8=None, normalize=False)

    def reading() -> Callable[[], Decoder]:
        make = maker()
        return lambda: StateReader(make(), model, states_only=True)

    def taken(states: Tensor, tokens: np.ndarray) -> Iterable[Tensor]:
        return states.to("cpu", torch.float32, copy=True).unbind()

    return [*map(torch.stack, _force(model, requests, outputs, reading, taken, Search(num_beams=1), Ranks(), "states"))]


def _force(
    model: Any,
    requests: Sequence[Request],
    outputs: Sequence[Sequence[int]],
    maker: Callable[[], Callable[[], Decoder]],
    taken: Taken,
    search: Search,
    ranks: Ranks,
    kind: Any,
) -> list[list[Any]]:
    """Take the model through the `outputs`. It takes turns with other threads, as a `shared` search does."""
    if not requests:
        return []
    leave_the_parents_threads()

    def run(batch: list[Any], places: Places) -> list[list[Any]]:
        new_decoder = maker()
        with torch.inference_mode():
            decoder = new_decoder()
            decoder.encode(batch)
            return _forced(decoder, [pair.output for pair in batch], taken)

    pairs = [_Forced(**vars(request), output=output) for request, output in zip(requests, outputs, strict=True)]
    with Scheduler.of(model).in_eval_mode(model):
        return run_in_batches(model, pairs, search, run, ranks, lambda places: None, kind=kind)


def _forced(decoder: Decoder, outputs: Sequence[Sequence[int]], taken: Taken) -> list[list[Any]]:
    found: list[list[Any]] = [[] for _ in outputs]
    lengths = np.array([len(output) for output in outputs])
    sentences = np.argsort(-lengths, kind="stable")  # so the ones that end are always the last rows
    scores = decoder.start(sentences)
    for position in range(lengths.max()):
        check_in()
        tokens = np.array([outputs[sentence][position] for sentence in sentences.tolist()])
        for sentence, each in zip(sentences.tolist(), taken(scores, tokens), strict=True):
            found[sentence].append(each)
        sentences = sentences[lengths[sentences] > position + 1]
        if len(sentences):
            scores = decoder.step(tokens[: len(sentences)], np.arange(len(sentences)))
    return found


def check_search(model: Any, requests: Sequence[Request], search: Search) -> None:
    """Refuse a search that cannot be run on this model or these requests."""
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
        "autocast": torch.is_autocast_enabled(device_of(model).type),
    }
    return [fault for fault, present in faults.items() if present]


def shares_vocabulary(config: Any) -> bool:
    if hasattr(config, "encoder") and hasattr(config, "decoder"):
        return getattr(config.encoder, "vocab_size", None) == config.decoder.vocab_size
    return getattr(config, "share_encoder_decoder_embeddings", True) and not hasattr(config, "src_vocab_size")
