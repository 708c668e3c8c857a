"""The ways in which a model gets short without translating. An output that takes one never counts as fitting."""

import re

from ..candidates import Candidate
from ..language.sentences import has_final_mark, sentences
from .pieces import Piece

COPIED = 1 / 3  # an output is a copy if it keeps this share of source words that the usual output translates
SHORTEST, SLACK = (
    0.75,
    30,
)  # an output lacks a clause if it is under this share of the usual one, and 30 characters shorter
JOINED = 0.85  # an output may have as few sentences as the usual one, if it has this share of its length

_WORD = re.compile(r"[^\W\d]+")


def takes_shortcut(piece: Piece, output: Candidate, usual: Candidate) -> bool:
    """Whether `output` is less of a translation than `usual`, which is what no limit would give."""
    text, usual_text = output.text or "", usual.text or ""
    if text == usual_text or usual.cut:
        return False
    words, wanted = _words(text), len(sentences(piece.text, piece.languages.source))
    if len(text) >= JOINED * len(usual_text):
        wanted = min(wanted, len(sentences(usual_text, piece.languages.target)))
    return (
        len((words & _words(piece.text)) - _words(usual_text)) > COPIED * len(words)
        or (changes_words(piece, usual_text) and bool((_runs(text) & _runs(piece.text)) - _runs(usual_text)))
        or 2 * len(text) < min(len(usual_text), len(piece.text))
        or len(text) < min(SHORTEST * len(usual_text), len(usual_text) - SLACK)
        or (has_final_mark(piece.text) and has_final_mark(usual_text) and not has_final_mark(text))
        or _is_start_of(usual_text, text)
        or len(piece.lost(text)) > len(piece.lost(usual_text))
        or len(sentences(text, piece.languages.target)) < wanted
    )


def changes_words(piece: Piece, usual: str) -> bool:
    """Whether the model writes other words than it reads, as a translator does and a summariser does not."""
    return 2 * len(_words(usual) - _words(piece.text)) > len(_words(usual))


def _is_start_of(usual: str, text: str) -> bool:
    """With or without a full stop, that is the usual output cut short."""
    whole, start = _WORD.findall(usual.lower()), _WORD.findall(text.lower())
    return len(start) < len(whole) and whole[: len(start)] == start


def _runs(text: str) -> set[tuple[str, ...]]:
    """Three words in a row are no loan word."""
    words = _WORD.findall(text.lower())
    return set(zip(words, words[1:], words[2:], strict=False))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
