"""A scripted model, and plain reference searches over it."""

import itertools
import math
import random
from functools import cache

import numpy as np
import torch

from hf_lengthreward.search import Problem

END, WORDS = 0, (1, 2, 3)


@cache
def next_log_probs(seed, prefix):
    """A seeded distribution for every prefix."""
    draw = random.Random(hash((seed, prefix)))
    logits = [draw.gauss(0, 1.5) for _ in (END, *WORDS)]
    total = math.log(sum(map(math.exp, logits)))
    return [logit - total for logit in logits]


class ScriptedDecoder:
    """Sentence s has the seed s. It follows `reorder` as a real decoder must, and checks the search's rows by it."""

    def __init__(self, sentences, model=next_log_probs):
        self.rows, self.model, self.rows_stepped = [(int(sentence), ()) for sentence in sentences], model, 0

    def step(self, ids):
        prefixes = [tuple(row) for row in ids.tolist()]
        assert [prefix[:-1] for prefix in prefixes] == [prefix for _, prefix in self.rows]
        self.rows = [(seed, prefix) for (seed, _), prefix in zip(self.rows, prefixes, strict=True)]
        self.rows_stepped += len(ids)
        return torch.tensor([self.model(seed, prefix[1:]) for seed, prefix in self.rows])

    def reorder(self, rows):
        self.rows = [self.rows[row] for row in rows.ravel()]


def problem(count, longest_cap):
    sentences = np.arange(count)
    return Problem(np.full((count, 1), 9), 1 + sentences % 4, longest_cap - sentences % 3, np.array([END]))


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
        live = [pair for pair in longer if pair[1][-1] != END][:k]
    return found


def reference_competing(seed, cap, n, k, formula):
    live, ended = [(0.0, ())], []
    while live and len(live[0][1]) < cap:
        beam = sorted(ended + _extend(seed, live), key=lambda pair: -formula(pair[0], len(pair[1]), n))[:k]
        live, ended = ([pair for pair in beam if (pair[1][-1] == END) is done] for done in (False, True))
    return ended[0][1] if ended else None
