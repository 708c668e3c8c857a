"""ROUGE-1, ROUGE-2 and ROUGE-L (Lin 2004) of one summary, as F1 scores.

On ASCII text they equal those of the `rouge-score` package without stemming. That package drops every other letter, so
it cannot judge most languages.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from unicodedata import normalize

import regex

from hf_lengthreward.text.language.scripts import SPACED_LETTER, UNSPACED_LETTER

KINDS = ("rouge_1", "rouge_2", "rouge_l")
_WORD = regex.compile(rf"{SPACED_LETTER.pattern}+|(?=\w){UNSPACED_LETTER.pattern}", regex.V1)


def rouge(output: str, references: Sequence[str]) -> list[float]:
    """One score for each of `KINDS`, each against the reference that gives the best."""
    ours, *theirs = (_WORD.findall(normalize("NFC", text).lower()) for text in (output, *references))
    return list(map(max, zip(*(_against(ours, each) for each in theirs), strict=True)))


def _against(a: list[str], b: list[str]) -> tuple[float, float, float]:
    words, pairs = (Counter(a) & Counter(b)).total(), (Counter(pairwise(a)) & Counter(pairwise(b))).total()
    size = len(a) + len(b)
    return 2 * words / max(size, 1), 2 * pairs / max(size - 2, 1), 2 * _longest_common(a, b) / max(size, 1)


def _longest_common(a: list[str], b: list[str]) -> int:
    """The length of the longest common subsequence, with a row of its table in one number's bits (Hyyrö 2004)."""
    places: dict[str, int] = {}
    for place, word in enumerate(a):
        places[word] = places.get(word, 0) | 1 << place
    row = all_ones = (1 << len(a)) - 1
    for word in b:
        matches = row & places.get(word, 0)
        row = ((row + matches) | (row - matches)) & all_ones
    return len(a) - row.bit_count()
