"""The log-probabilities of given outputs: teacher forcing, on the decoders and in the batches of the search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..forks import leave_the_parents_threads
from ..models import Decoder, decoder_maker
from ..options import Search
from ..ranks import Ranks
from ..search import Request
from .batches import make_batches, sentences_per_batch, splitting_on_memory
from .rank_shares import agreed_batch_size, map_batches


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
