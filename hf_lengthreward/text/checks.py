"""The checks of a translation as a whole, which look only at a segment and its outputs.

Those of its protected parts are in `markup/kinds.py`.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.core.candidates import Candidate

from .language.scripts import WORD, size_in_letters
from .language.sentences import has_final_mark, sentences
from .segment import Segment

FAR = 2.0  # a ratio of sizes that translations hardly ever reach ...
SLACK = 15  # ... unless they are within this many letters
DROPPED = 0.8  # a paragraph with fewer sentences and less than this share of the size has lost some
FEWEST_NAMES = 2
PHRASE = 4  # words; a translation hardly ever has so many twice, unless its source repeats itself

_NAME = re.compile(r"\b[A-Z][a-z]{3,}")
_LATIN = re.compile("[A-Za-z]")
_NOT_PROSE = re.compile(r"[\d/@_=\\]|\w\.\w")
_WITHOUT_PUNCTUATION = re.compile(r"\w(.*\w)?")
_REPEATS = re.compile(r"(.{1,60}?)\1{2,}", re.DOTALL)


def output_flags(segment: Segment, output: Candidate) -> set[str]:
    check_in()
    text = output.text or ""
    lost = {span.kind.flag.name for span in segment.lost(text)}
    if not text:
        return lost | ({"empty", "cut"} if output.cut else {"empty"})
    source_size, size = size_in_letters(segment.text), size_in_letters(text)
    source_language, target_language = segment.languages
    count = (
        len(sentences(segment.text, source_language)) if size < min(DROPPED * source_size, source_size - SLACK) else 1
    )
    signs = {
        "cut": output.cut,
        "looping": (loops(output.tokens) and not loops(segment.ids)) or _rambles(segment, text),
        "short": _is_far_under(size, source_size),
        "long": _is_far_under(source_size, size),
        "dropped_sentences": count > 1 and len(sentences(text, target_language)) < count,
        "copy": is_copy(segment.prose("_"), text),
    }
    return lost | {flag for flag, present in signs.items() if present}


def _is_far_under(size: float, other: float) -> bool:
    return size < min(other / FAR, other - SLACK)


def is_invented(segment: Segment, output: Candidate) -> bool:
    """Whether the model wrote of something else: it loops or its size is far off, and most names are missing."""
    if not _lacks_names(segment, text := output.text or ""):
        return False
    sizes = size_in_letters(segment.text), size_in_letters(text)
    return is_runaway(segment, output) or _is_far_under(min(sizes), max(sizes)) or _rambles(segment, text)


def _lacks_names(segment: Segment, text: str) -> bool:
    """Only a text in Latin letters could have them as they are."""
    names = set(_NAME.findall(segment.prose()))
    if len(names) < FEWEST_NAMES or 2 * sum(name in text for name in names) > len(names):
        return False
    return 2 * len(_LATIN.findall(text)) > sum(map(str.isalpha, text))


def _rambles(segment: Segment, text: str) -> bool:
    return _lacks_names(segment, text) and _has_twice(text, PHRASE) and not _has_twice(segment.text, 2)


def _has_twice(text: str, size: int) -> bool:
    """Whether some run of `size` words comes twice."""
    return len(_runs(text, size)) < len(_WORD.findall(text.lower())) - size + 1


def is_runaway(segment: Segment, output: Candidate) -> bool:
    return output.cut or (loops(output.tokens) and not loops(segment.ids))


def loops(tokens: Sequence[int]) -> bool:
    """Whether a run of tokens comes three or more times in a row, over eight tokens or more."""
    if len(tokens) - len(set(tokens)) < 6:
        return False
    return any(len(match[0]) >= 8 for match in _REPEATS.finditer("".join(map(chr, tokens))))


def is_copy(source: str, output: str) -> bool:
    """Whether most of the source's word pairs came through. Names, numbers and addresses do not count."""
    pairs = [pair for pair in pairwise(_words(source)) if any(map(_is_prose, pair))]
    if len(pairs) < 3:
        return False
    kept = set(pairwise(_words(output)))
    return 2 * sum(pair in kept for pair in pairs) > len(pairs)


def _words(text: str) -> list[str]:
    return [word[0] for chunk in WORD.findall(text) if (word := _WITHOUT_PUNCTUATION.search(chunk))]


def _is_prose(word: str) -> bool:
    return not word[0].isupper() and not _NOT_PROSE.search(word)


# Under a length limit, a model may get short by copying or by leaving things out. Such an output is dropped.

COPIED = 1 / 3  # an output is a copy if it keeps this share of source words that the usual output translates
SHORTEST = 0.75  # an output lacks a clause if it is under this share of the usual one ...
SHORTEST_SLACK = 30  # ... and this many characters shorter
JOINED = 0.85  # an output may have as few sentences as the usual one, if it has this share of its length

_WORD = re.compile(r"[^\W\d]+")


def is_incomplete(segment: Segment, output: Candidate, usual: Candidate) -> bool:
    """Whether `output` is less of a translation than `usual`, the output that there would be with no limit."""
    text, usual_text = output.text or "", usual.text or ""
    if text == usual_text or usual.cut:
        return False
    words, wanted = _word_set(text), len(sentences(segment.text, segment.languages.source))
    if len(text) >= JOINED * len(usual_text):
        wanted = min(wanted, len(sentences(usual_text, segment.languages.target)))
    return (
        len((words & _word_set(segment.text)) - _word_set(usual_text)) > COPIED * len(words)
        or (changes_words(segment, usual_text) and bool((_runs(text) & _runs(segment.text)) - _runs(usual_text)))
        or 2 * len(text) < min(len(usual_text), len(segment.text))
        or len(text) < min(SHORTEST * len(usual_text), len(usual_text) - SHORTEST_SLACK)
        or (has_final_mark(segment.text) and has_final_mark(usual_text) and not has_final_mark(text))
        or _is_start_of(usual_text, text)
        or len(segment.lost(text)) > len(segment.lost(usual_text))
        or len(sentences(text, segment.languages.target)) < wanted
    )


def changes_words(segment: Segment, usual: str) -> bool:
    """Whether the model writes other words than it reads, as a translator does and a summariser does not."""
    return 2 * len(_word_set(usual) - _word_set(segment.text)) > len(_word_set(usual))


def _is_start_of(usual: str, text: str) -> bool:
    """Whether `text` is the usual output cut short, with or without a full stop."""
    whole, start = _WORD.findall(usual.lower()), _WORD.findall(text.lower())
    return len(start) < len(whole) and whole[: len(start)] == start


def _runs(text: str, size: int = 3) -> set[tuple[str, ...]]:
    """Each `size` words in a row. One shared word may be a loan, but three are a copy."""
    words = _WORD.findall(text.lower())
    return set(zip(*(words[first:] for first in range(size)), strict=False))


def _word_set(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
