"""Which pairs are held out to judge the rewards, and which others are too like those to be learned from."""

import random
from collections.abc import Iterator, Sequence

import numpy as np
import regex

from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.language.scripts import UNSPACED_LETTER
from hf_lengthreward.text.language.sentences import sentences

MOST_HELD_OUT = 500  # lines in all folds. Each is decoded two or three times, which takes most of the time.
MOST_FOLDS = 4  # each costs a fit, and holds at most this share of the pairs
_RUN = 25  # neighbours often come from one document, so they are held out together
_NEAR = 0.6  # two sentences are near-duplicates if they share this part of all their words
_WORD = regex.compile(rf"{UNSPACED_LETTER.pattern}|\p{{L}}(?:(?!{UNSPACED_LETTER.pattern})\w)*")


def choose_folds(count: int) -> list[list[int]]:
    """The held-out lines of each fold, among `count`. Up to `MOST_HELD_OUT`, every line is in one."""
    size, run = min(-(-count // MOST_FOLDS), MOST_HELD_OUT), max(1, min(_RUN, count // MOST_FOLDS))
    starts = list(range(0, count, run))
    random.Random(0).shuffle(starts)
    held = [line for start in starts for line in range(start, min(start + run, count))][:MOST_HELD_OUT]
    return [sorted(part.tolist()) for part in np.array_split(held, -(-len(held) // size))]


class HeldOut:
    """The sentences of the held-out sources. Memories are full of near-duplicates, which would flatter the rewards."""

    def __init__(self, sources: Sequence[str], folds: Sequence[Sequence[int]], language: Language) -> None:
        self._language, self._count = language, len(folds)
        own = [(fold, words) for fold, lines in enumerate(folds) for i in lines for words in self._words(sources[i])]
        self._folds, self._sizes = np.array([(fold, len(words)) for fold, words in own]).T
        places: dict[str, list[int]] = {}
        for place, (_, words) in enumerate(own):
            for word in words:
                places.setdefault(word, []).append(place)
        self._places = {word: np.array(each) for word, each in places.items()}

    def bars(self, source: str) -> np.ndarray:
        """For each fold, whether it has a sentence like one of this source's. Letter case and numbers do not count."""
        barred = np.zeros(self._count, dtype=bool)
        for words in self._words(source):
            if known := [self._places[word] for word in words if word in self._places]:
                shared = np.bincount(np.concatenate(known), minlength=len(self._sizes))
                barred[self._folds[shared >= _NEAR * (self._sizes + len(words) - shared)]] = True
        return barred

    def _words(self, text: str) -> Iterator[set[str]]:
        return (set(_WORD.findall(each.lower())) or {""} for each in sentences(text, self._language) or [""])
