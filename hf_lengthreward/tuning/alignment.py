"""Signs that the sources and the references do not belong together line by line."""

import math

import numpy as np

from hf_lengthreward.text.readers.pairs import Pairs

from .metrics.statistics import References, corpus_value
from .replay import Replay, texts_of

_WINDOW, _FARTHEST_SHIFT = 30, 5
_SAMPLE = 100


def shift_warning(pairs: Pairs, skipped: int = 0) -> str | None:
    """A translation's length follows its source's. Look for a run of lines where it follows a neighbour's instead."""
    if not pairs.references:
        return None
    sources, references = (np.log([len(t) + 10 for t in texts]) for texts in (pairs.sources, pairs.references[0]))
    count = len(sources)
    for start in range(0, max(count - _WINDOW // 2, 1), _WINDOW // 2):
        lines = np.arange(start, min(start + _WINDOW, count))
        in_place = _correlation(sources[lines], references[lines])
        for shift in sorted(range(-_FARTHEST_SHIFT, _FARTHEST_SHIFT + 1), key=abs):
            inside = lines[(lines + shift >= 0) & (lines + shift < count)]
            shifted = _correlation(sources[inside], references[inside + shift])
            # Fisher's z-test. Unrelated lengths exceed 5 about once in three million tries.
            if in_place < 0.6 * shifted and math.atanh(shifted) * math.sqrt(max(len(inside) - 3, 0)) > 5:
                line = f"{start + 1:,}" + (f", not counting {skipped:,} with a blank side" if skipped else "")
                return (
                    f"The files look shifted from about line {line}: judging by their lengths, source line n is "
                    f"translated by reference line n {'+' if shift > 0 else '-'} {abs(shift)}."
                )
    return None


def swap_warning(replay: Replay) -> str | None:
    """Given text that is already in its target language, a model copies it, and matches no reference."""
    if not replay.pairs.references:
        return None
    sources = replay.pairs.sources[:_SAMPLE]
    if sources == replay.pairs.references[0][:_SAMPLE]:
        return "The references are the same texts as the sources."
    outputs = texts_of(replay.outputs(None)[:_SAMPLE])
    like_sources = float(corpus_value("chrf", References([sources]).statistics("chrf", outputs).sum(0)))
    like_references = replay.value("chrf", None, slice(_SAMPLE))
    if like_references < 35 and like_sources > 1.5 * like_references + 5:
        return (
            f"The outputs resemble the sources (chrF {like_sources:.0f}) more than the references "
            f"({like_references:.0f}): are the files swapped, or is the prefix or a language wrong?"
        )
    return None


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    if len(a) < 2 or not np.ptp(a) or not np.ptp(b):
        return 0.0
    return float(np.clip(np.corrcoef(a, b)[0, 1], -0.9999, 0.9999))
