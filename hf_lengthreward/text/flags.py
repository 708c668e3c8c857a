"""Signs that a translation needs a look. Each depends on one source and its output alone."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ..candidates import Candidate
from .pieces import Piece
from .spans import LITERAL, covered
from .splitting import HAN, KANA, WORD, sentences

# Each flag, in the order of a summary, and what it says of a line.
FLAGS = {
    "failed": "could not be decoded, in whole or in part",
    "empty": "empty output",
    "cut": "cut at the length cap",
    "looping": "output repeats itself",
    "short": "under half the size of the source",
    "long": "over twice the size of the source",
    "dropped_sentences": "sentences of a paragraph seem to be missing",
    "copy": "untranslated copy of the source",
    "unknown_token": "characters were lost to the unknown token",
    "placeholder": "a placeholder, address or piece of code was lost or changed",
    "tag": "a tag or entity was lost or changed",
    "number": "a number was lost or changed",
    "symbol": "an emoji or sign was lost",
    "missing_term": "a term of the glossary lacks its translation",
    "split": "longer than the model takes, so translated in pieces",
    "over_budget": "no sound translation fits the length budget",
}
FLAG_OF_KIND = {  # of a span that is lost
    **dict.fromkeys(("hole", "unknown"), "unknown_token"),
    **dict.fromkeys(("protected", "code", "identifier", "address", "placeholder", "syntax"), "placeholder"),
    **dict.fromkeys(("tag", "entity"), "tag"),
    "number": "number",
    "sign": "symbol",
    "term": "missing_term",
}
SPLIT_ADVICE = "The model drops sentences from paragraphs: try --split-sentences (split_sentences=True in Python)."

FAR = 2.0  # a ratio of sizes that translations hardly ever reach ...
SLACK = 15  # ... unless they are within this many letters
DROPPED = 0.8  # a paragraph with fewer sentences and less than this share of the size has lost some

_HAN = re.compile(f"[{HAN}]")
_SYLLABLE = re.compile(f"[{KANA}\uac00-\ud7a3]")
_NOT_PROSE = re.compile(r"[\d/@_=\\]|\w\.\w")
_WITHOUT_PUNCTUATION = re.compile(r"\w(.*\w)?")
_REPEATS = re.compile(r"(.{1,60}?)\1{2,}", re.DOTALL)


def output_flags(piece: Piece, output: Candidate, source_language: str | None, target_language: str | None) -> set[str]:
    text = output.text or ""
    if not text:
        return {"empty", "cut"} if output.cut else {"empty"}
    source_size, size = _size(piece.text), _size(text)
    count = len(sentences(piece.text, source_language)) if size < min(DROPPED * source_size, source_size - SLACK) else 1
    signs = {
        "cut": output.cut,
        "looping": loops(output.tokens) and not loops(piece.ids),
        "short": size < min(source_size / FAR, source_size - SLACK),
        "long": size > max(source_size * FAR, source_size + SLACK),
        "dropped_sentences": count > 1 and len(sentences(text, target_language)) < count,
        "copy": is_copy(covered(piece.text, [span for span in piece.spans if span.kind in LITERAL], "_"), text),
    }
    return {flag for flag, present in signs.items() if present}


def is_runaway(piece: Piece, output: Candidate) -> bool:
    return output.cut or (loops(output.tokens) and not loops(piece.ids))


def _size(text: str) -> int:
    """About the number of letters that the text would take in an alphabet."""
    return len(text) + 2 * len(_HAN.findall(text)) + len(_SYLLABLE.findall(text))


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
