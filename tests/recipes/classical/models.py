"""Seeded random model files, and a language model score that shares no code with the recipes."""

import itertools

import numpy as np

from recipes.classical.language_model import LanguageModel

TARGET = ["a", "b", "c", "d"]


def random_language_model(rng, folder, order):
    """Unnormalised and full of holes, so that backing off often beats a listed n-gram. "d" is unknown."""
    ngrams = {(word,): (-3 * rng.random(), rng.normal()) for word in ["<s>", "</s>", "<unk>", "a", "b", "c"]}
    density = rng.choice([0.1, 0.5])
    for length in range(2, 5):
        for ngram in itertools.product(["<s>", *"abc", "<unk>"], *["abc"] * (length - 2), [*"abc", "</s>"]):
            if rng.random() < density / (length - 1):
                ngrams[ngram] = (-3 * rng.random(), rng.normal())
    orders = {length: [ngram for ngram in ngrams if len(ngram) == length] for length in range(1, 5)}
    lines = ["\\data\\", *(f"ngram {length}={len(listed)}" for length, listed in orders.items())]
    for length, listed in orders.items():
        lines += ["", f"\\{length}-grams:", *(f"{ngrams[g][0]}\t{' '.join(g)}\t{ngrams[g][1]}" for g in listed)]
    (folder / "lm.arpa").write_text("\n".join([*lines, "", "\\end\\", ""]))

    def word_score(ngram):
        if ngram in ngrams:
            return ngrams[ngram][0]
        return ngrams.get(ngram[:-1], (0, 0))[1] + word_score(ngram[1:])

    def score(words):
        padded = ("<s>", *(word if (word,) in ngrams else "<unk>" for word in words), "</s>")
        return sum(word_score(padded[:stop][-order:]) for stop in range(2, len(padded) + 1))

    return LanguageModel(folder / "lm.arpa", order), score


def random_words(rng, most):
    return [str(word) for word in rng.choice(TARGET, rng.integers(0, most + 1))]


def rng_and_order(seed):
    return np.random.default_rng(seed), [3, 3, 3, 1, 2, 4][seed % 6]
