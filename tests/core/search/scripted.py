"""A scripted model, and plain reference searches over it."""

import itertools
import math
import random
from functools import cache

import numpy as np
import torch

from hf_lengthreward.core.search.beam import run_search
from hf_lengthreward.core.search.constraint import Chain
from hf_lengthreward.core.search.hypotheses import Batch
from hf_lengthreward.core.search.strategy import Cap, Request, search_batch

END, WORDS = 0, (1, 2, 3)


@cache
def next_log_probs(seed, prefix):
    """A seeded distribution for every prefix."""
    draw = random.Random(hash((seed, prefix)))
    logits = [draw.gauss(0, 1.5) for _ in (END, *WORDS)]
    total = math.log(sum(map(math.exp, logits)))
    return [logit - total for logit in logits]


class ScriptedDecoder:
    """Sentence s has the seed s. It knows its rows only from the tokens and parents that it is given."""

    def __init__(self, model=next_log_probs):
        self.model, self.rows_stepped = model, 0

    def encode(self, inputs):
        return np.array([len(each.source) for each in inputs])

    def start(self, sentences):
        return self._predict([(int(sentence), ()) for sentence in sentences])

    def step(self, tokens, parents):
        rows = zip(tokens.tolist(), parents.tolist(), strict=True)
        return self._predict([(self.rows[row][0], (*self.rows[row][1], token)) for token, row in rows])

    def _predict(self, rows):
        seeds = [seed for seed, _ in itertools.groupby(seed for seed, _ in rows)]
        assert len(seeds) == len(set(seeds)) and len(rows) == len(set(rows))  # adjacent, and none is spare
        self.rows, self.rows_stepped = rows, self.rows_stepped + len(rows)
        return torch.tensor([self.model(seed, prefix) for seed, prefix in rows])


def problem(count, longest_cap):
    sentences = np.arange(count)
    return Batch(sentences, np.full((count, 1), 9), 1 + sentences % 4, longest_cap - sentences % 3, np.array([END]))


def run(rule, *constraints, model=next_log_probs):
    """Search the rule's whole batch, and return how many rows that took."""
    decoder = ScriptedDecoder(model)
    run_search(decoder, np.arange(len(rule.batch.caps)), [rule], Chain(constraints))
    return decoder.rows_stepped


def search_scripted(search, constraints, cap):
    """Sentence s has the s-th tuple of `constraints`. Returns what was found, and how many rows that took."""
    requests = [
        Request(source=(5,), prompt=(9,), cap=Cap(cap), end_tokens=(END,), constraints=own) for own in constraints
    ]
    decoder = ScriptedDecoder()
    return search_batch(decoder, requests, np.arange(len(requests)), search, 256), decoder.rows_stepped


@cache
def all_outputs(seed, cap):
    """Every output that ends by itself within the cap, with its log-probability."""
    outputs = [(*words, END) for length in range(cap) for words in itertools.product(WORDS, repeat=length)]
    return {out: sum(next_log_probs(seed, out[:i])[token] for i, token in enumerate(out)) for out in outputs}


def optimum(seed, posed, formula):
    outputs, n = all_outputs(seed, int(posed.caps[seed])), posed.source_lengths[seed]
    return max((formula(log_prob, len(out), n), out) for out, log_prob in outputs.items())


def _extend(seed, live):
    longer = [(s + p, (*tokens, token)) for s, tokens in live for token, p in enumerate(next_log_probs(seed, tokens))]
    return sorted(longer, reverse=True)


def _cheaper(live, settings):
    if suffix := settings.merge_suffix:
        live = [
            pair for i, pair in enumerate(live) if all(pair[1][-suffix:] != other[-suffix:] for _, other in live[:i])
        ]
    return [pair for pair in live if pair[0] >= live[0][0] - (settings.beam_margin or math.inf)]


def reference_standard(seed, cap, n, settings):
    k, live, found, finished = settings.num_beams, [(0.0, ())], set(), 0
    for length in range(1, cap + 1):
        longer = _extend(seed, live)
        ended = [tokens for _, tokens in longer[:k] if tokens[-1] == END or length == cap]
        finished += len(ended)
        found.update(ended)
        if settings.beam_style == "exhaustive":
            found.add(next(tokens for _, tokens in longer if tokens[-1] == END))
        if finished >= k * settings.patience and length >= settings.search_ratio * n:
            break
        live = _cheaper([pair for pair in longer[: 2 * k] if pair[1][-1] != END], settings)[:k]
    return found


def reference_competing(seed, cap, n, k, formula):
    live, ended = [(0.0, ())], []
    while live and len(live[0][1]) < cap:
        beam = sorted(ended + _extend(seed, live), key=lambda pair: -formula(pair[0], len(pair[1]), n))[:k]
        live, ended = ([pair for pair in beam if (pair[1][-1] == END) is done] for done in (False, True))
    return ended[0][1] if ended else None
