"""Decodes written by hand or drawn at random, and a scripted model, for the tests of tuners and reports."""

import random

import torch

from hf_lengthreward.core.candidates import Candidate, Candidates, SentenceCandidates
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.scorers import LengthNormalizationScorer
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.candidate_file import CandidateFile
from hf_lengthreward.tuning.recommendation import recommend
from hf_lengthreward.tuning.replay import Origin, Replay
from tests.tiny import EOS, PAD, VOCAB, tiny_model


def words(count, letter="w"):
    return " ".join(f"{letter}{i}" for i in range(count))


def candidate(text, log_prob, cut=False, tokens=None):
    return Candidate((7,) * (len(text.split()) if tokens is None else tokens) + (EOS,), log_prob, cut, text)


def replay_of(lists, references, sources=None, **config):
    """`lists` has each sentence's candidates. Plain generate() is taken to normalise by length."""
    config = LengthConfig(**{"num_beams": 4} | config)
    sources = sources or [words(10, "s")] * len(lists)
    sentences = []
    for found, source in zip(lists, sources, strict=True):
        plain = max(found, key=lambda c: c.log_prob / len(c.tokens))
        sentences.append(SentenceCandidates(tuple(found), len(source.split()) + 1, plain))
    pairs = Pairs(sources, [references] if references else [])
    origin = Origin("some/model", own_scorer=LengthNormalizationScorer())
    return Replay(pairs, config, Candidates(tuple(sentences), config.search()), origin)


def ladder(count=20, cost=0.05, longest=40):
    """The candidate of n words has log-probability −cost·n²/2, so the reward γ picks γ/cost words."""
    return [[candidate(words(n), -cost * n * n / 2) for n in range(longest + 1)]] * count


def random_replay(seed, count=30, **config):
    """Noisy prefixes and overruns of each reference. Short ones are too probable, even after normalisation."""
    rng, lists, references = random.Random(seed), [], []
    for _ in range(count):
        size = rng.randint(6, 14)
        references.append(words(size))
        lists.append([])
        for n in sorted(rng.choices(range(size + 6), k=10)):
            text = " ".join(word if rng.random() < 0.9 else "x" for word in words(n).split())
            log_prob = -0.3 * (n + 1) - 0.3 * n * n / size - rng.random()
            lists[-1].append(candidate(text, log_prob, cut=rng.random() < 0.1))
    return replay_of(lists, references, [text.replace("w", "s") for text in references], **config)


def fit(replay, method):
    return recommend(replay, method)[0]


def save(replay, path):
    stored = CandidateFile.create(path, replay.pairs, replay.config, replay.config.search(), replay.origin.to_dict())
    stored.append(dict(enumerate(replay.candidates)))
    return path


BEST_WORDS = " ".join(f"w{10 * place}" for place in range(1, 11))


def label_biased_model():
    """Says ten words, each one of three synonyms (0.4, 0.33, 0.27), or at the start says nothing (0.04).

    Nothing is the fourth choice, yet far more probable than any translation: 0.04 against 0.96 · 0.4¹⁰.
    """
    table = torch.full((VOCAB, VOCAB), 1e-12)
    for place in range(10):
        before = [PAD] if place == 0 else range(10 * place, 10 * place + 3)
        table[list(before), 10 * place + 10 : 10 * place + 13] = torch.tensor([0.4, 0.33, 0.27])
    table[PAD] *= 0.96
    table[PAD, EOS], table[100:103, EOS] = 0.04, 1

    def script(module, args, kwargs, output):
        output.logits = table.log()[kwargs["decoder_input_ids"]]
        return output

    model = tiny_model("marian")
    model.register_forward_hook(script, with_kwargs=True)
    return model
