"""Signs that a translation needs a look. Each depends on one source and its output alone."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ..candidates import Candidate
from ..language.scripts import WORD, size_in_letters
from ..language.sentences import sentences
from .pieces import Piece

FAR = 2.0  # a ratio of sizes that translations hardly ever reach ...
SLACK = 15  # ... unless they are within this many letters
DROPPED = 0.8  # a paragraph with fewer sentences and less than this share of the size has lost some

_NOT_PROSE = re.compile(r"[\d/@_=\\]|\w\.\w")
_WITHOUT_PUNCTUATION = re.compile(r"\w(.*\w)?")
_REPEATS = re.compile(r"(.{1,60}?)\1{2,}", re.DOTALL)


def output_flags(piece: Piece, output: Candidate) -> set[str]:
    text = output.text or ""
    if not text:
        return {"empty", "cut"} if output.cut else {"empty"}
    source_size, size = size_in_letters(piece.text), size_in_letters(text)
    source_language, target_language = piece.languages
    count = len(sentences(piece.text, source_language)) if size < min(DROPPED * source_size, source_size - SLACK) else 1
    signs = {
        "cut": output.cut,
        "looping": loops(output.tokens) and not loops(piece.ids),
        "short": size < min(source_size / FAR, source_size - SLACK),
        "long": size > max(source_size * FAR, source_size + SLACK),
        "dropped_sentences": count > 1 and len(sentences(text, target_language)) < count,
        "copy": is_copy(piece.prose("_"), text),
    }
    return {flag for flag, present in signs.items() if present}


def is_runaway(piece: Piece, output: Candidate) -> bool:
    return output.cut or (loops(output.tokens) and not loops(piece.ids))


def loops(tokens: Sequence[int]) -> bool:
    """Whether a run of tokens comes three or more times in a row, over eight tokens or more."""
    if len(tokens) - len(set(tokens)) < 6:
        return False
    return any(len(match[0]) >= 8 for match in _REPEATS.finditer("".join(map(chr, tokens))))


def is_copy(source: str, output: str) -> bool:
    """Whether most of the source's word pairs came through. Names, numbers and addresses rightly do."""
    pairs = [pair for pair in pairwise(_words(source)) if any(map(_is_prose, pair))]
    if len(pairs) < 3:
        return False
    kept = set(pairwise(_words(output)))
    return 2 * sum(pair in kept for pair in pairs) > len(pairs)


def _words(text: str) -> list[str]:
    return [word[0] for chunk in WORD.findall(text) if (word := _WITHOUT_PUNCTUATION.search(chunk))]


def _is_prose(word: str) -> bool:
    return not word[0].isupper() and not _NOT_PROSE.search(word)
