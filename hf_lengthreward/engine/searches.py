"""`decode`: the one way to the beam loop."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ..candidates import Candidates, SentenceCandidates
from ..errors import DecodingError
from ..forks import leave_the_parents_threads
from ..models import decoder_maker, shrink_graphs
from ..options import Search
from ..ranks import Ranks
from ..search import Request, search_batch, take_logits
from .batches import make_batches, max_rows, sentences_per_batch, splitting_on_memory
from .rank_shares import agreed_batch_size, map_batches
from .refusals import check_search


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
