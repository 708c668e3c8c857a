"""Learned rewards for the tiny models: random ones, and pairs from which real ones can be learned."""

import random

import numpy as np

from hf_lengthreward.core.config.sketch import checksums_of
from hf_lengthreward.core.rewards import Gate, LearnedRewards


def random_rewards(model, seed=0, fade=(-2.5, -1.2)):
    """Their gate knows the even tokens, so it gives some sources all of them, some a part, and some none."""
    draw, (vocabulary, width) = np.random.default_rng(seed), model.get_output_embeddings().weight.shape
    known, tokens = np.arange(0, vocabulary, 2), np.arange(1, vocabulary, 3)  # the end token has a row
    return LearnedRewards.of(
        Gate(np.zeros(0, np.int64), known, np.zeros(len(known)), np.array(fade)),
        tokens=tokens,
        mean=draw.normal(0, 0.1, width).astype(np.float32),
        whitening=draw.normal(0, 1, (width, width)).astype(np.float32),
        table=draw.normal(0, 2, (len(tokens), width + 1)).astype(np.float16),
        **{"vocabulary": vocabulary, "weights": checksums_of(model), "pairs": 1, "fingerprint": [], "share": 1.0},
    )


def domain_pairs(count, seed=0, first=100):
    """Sources from forty words, and references that repeat one word, which even a random model can learn."""
    draw = random.Random(seed)
    sources = [" ".join(f"w{word}" for word in draw.sample(range(first, first + 40), 7)) for _ in range(count)]
    return sources, [" ".join(["w10"] * draw.randint(6, 9)) for _ in sources]
