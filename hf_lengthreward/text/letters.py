"""Capitals that the vocabulary lacks, such as T5's Ä and Ö. The model knows the small letter, so it can tell which."""

from collections.abc import Mapping, Sequence

import regex

from .attempts import Job
from .codec import UNKNOWN
from .pieces import Piece

TRIALS = 4  # letters for each word: those with which it takes the fewest tokens
MARGIN = 1.0  # by this many nats the best letter must beat the next, and the word with no letter
_HEADLESS = regex.compile(rf"(?<![\w{UNKNOWN}]){UNKNOWN}\p{{Ll}}*+(?![\w{UNKNOWN}])")


def spell_capitals(outputs: Sequence[tuple[Piece, str]], job: Job) -> list[Mapping[str, str]]:
    """For each output, its words that begin with an unknown token, as they must have been meant."""
    trials = []
    for place, (piece, output) in enumerate(outputs):
        for word in _HEADLESS.finditer(output):
            spellings = [letter + word[0][1:] for letter in job.codec.small_only]
            ranked = sorted(zip(job.codec.costs(spellings, target=True), spellings, strict=True))
            following = " ".join(output[word.end() :].split(" ")[:3])
            for _, spelling in ranked[:TRIALS]:
                trials.append((place, word[0], spelling, piece, output[: word.start()] + spelling + following))
    targets = job.codec.target_ids([text for *_, text in trials])
    log_probs = job.log_probs([piece.ids for *_, piece, _ in trials], targets)
    scored: dict[tuple[int, str], dict[str, float]] = {}
    for (place, word, spelling, *_), each in zip(trials, log_probs, strict=True):
        scored.setdefault((place, word), {}).setdefault(spelling, sum(each))
    found: list[dict[str, str]] = [{} for _ in outputs]
    for (place, word), scores in scored.items():
        best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
        if all(scores[best] >= scores[other] + MARGIN for other in others):
            found[place][word] = best[0].upper() + best[1:]
    return found


def headless_words(output: str) -> list[str]:
    return _HEADLESS.findall(output) if UNKNOWN in output else []


def with_capitals(output: str, spellings: Mapping[str, str]) -> str:
    return _HEADLESS.sub(lambda word: spellings.get(word[0], word[0]), output) if spellings else output
