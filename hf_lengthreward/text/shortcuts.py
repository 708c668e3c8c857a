"""The ways in which a model gets short without translating. An output that takes one never counts as fitting."""

import re

from ..candidates import Candidate
from .checks import lost_spans
from .pieces import Piece
from .splitting import sentences

COPIED = 1 / 3  # this share of an output's words, left as in the source where the usual output has others, is a copy
SHORTEST, SLACK = 0.75, 30  # under this share of the usual output, and shorter by as many characters, lacks a clause
JOINED = 0.85  # where the usual output joins sentences with a comma, one under this share of it has lost one

_WORD = re.compile(r"[^\W\d]+")
_FULL_STOP = re.compile(r"[.!?…。！？؟।]\W{0,3}$")


def takes_shortcut(piece: Piece, output: Candidate, usual: Candidate, languages: tuple[str | None, str | None]) -> bool:
    """Whether `output` is less of a translation than `usual`, which is what no limit would give."""
    text, usual_text = output.text or "", usual.text or ""
    if text == usual_text or usual.cut:
        return False
    words, wanted = _words(text), len(sentences(piece.text, languages[0]))
    if len(text) >= JOINED * len(usual_text):
        wanted = min(wanted, len(sentences(usual_text, languages[1])))
    return (
        len((words & _words(piece.text)) - _words(usual_text)) > COPIED * len(words)
        or (changes_words(piece, usual_text) and bool((_runs(text) & _runs(piece.text)) - _runs(usual_text)))
        or 2 * len(text) < min(len(usual_text), len(piece.text))
        or len(text) < min(SHORTEST * len(usual_text), len(usual_text) - SLACK)
        or bool(_FULL_STOP.search(piece.text) and _FULL_STOP.search(usual_text) and not _FULL_STOP.search(text))
        or _is_start_of(usual_text, text)
        or len(lost_spans(piece, text)) > len(lost_spans(piece, usual_text))
        or len(sentences(text, languages[1])) < wanted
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
