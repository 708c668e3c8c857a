"""Capitals that the vocabulary lacks, such as T5's Ä and Ö. The model knows the small letter, so it can tell which."""

from collections.abc import Mapping, Sequence

import regex

from .attempts import Job
from .codec import UNKNOWN, Codec
from .pieces import Piece

TRIALS = 3  # letters for each word
# In nats:
TOKEN_COST = 2.0  # a spelling that takes more tokens is less likely a word
MARGIN = 0.75  # the best letter must beat the next by this much ...
LEEWAY = 6.0  # ... and come this near to no letter at all, or the lost one is another
_HEADLESS = regex.compile(rf"(?<![\w{UNKNOWN}]){UNKNOWN}\p{{Ll}}*+(?![\w{UNKNOWN}])")


def spell_capitals(outputs: Sequence[tuple[Piece, str]], job: Job) -> list[Mapping[str, str]]:
    """For each output, its words that begin with an unknown token, as they must have been meant."""
    words, sources, texts = [], [], []
    for place, (piece, output) in enumerate(outputs):
        for word in _HEADLESS.finditer(output) if job.codec.small_only else ():
            costs = _spellings(word[0][1:], job.codec)
            words.append((place, word[0], costs))
            following = " ".join(output[word.end() :].split(" ")[:3])
            sources += [piece.ids] * len(costs)
            texts += [output[: word.start()] + spelling + following for spelling in costs]
    log_probs = map(sum, job.log_probs(sources, job.codec.target_ids(texts)))
    found: list[dict[str, str]] = [{} for _ in outputs]
    for place, word, costs in words:
        scores = {spelling: next(log_probs) - TOKEN_COST * cost for spelling, cost in costs.items()}
        with_none = scores.pop(word[1:])
        best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
        if scores[best] >= max([with_none - LEEWAY, *(scores[other] + MARGIN for other in others)]):
            found[place].setdefault(word, best[0].upper() + best[1:])
    return found


def _spellings(rest: str, codec: Codec) -> dict[str, int]:
    """`rest` alone, and after the letters with which it looks most like a word; each with its cost in tokens."""
    spellings = [letter + rest for letter in codec.small_only]
    alone, *costs = codec.costs([rest, *spellings], target=True)
    ranked = sorted(zip(spellings, costs, strict=True), key=lambda each: (each[1], -codec.letter_pairs[each[0][:2]]))
    return {rest: alone, **dict(ranked[:TRIALS])}


def headless_words(output: str) -> list[str]:
    return _HEADLESS.findall(output) if UNKNOWN in output else []


def with_capitals(output: str, spellings: Mapping[str, str]) -> str:
    return _HEADLESS.sub(lambda word: spellings.get(word[0], word[0]), output) if spellings else output
