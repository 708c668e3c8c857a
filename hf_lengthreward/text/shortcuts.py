"""The ways in which a model gets short without translating. An output that takes one never counts as fitting."""

import re

from ..candidates import Candidate
from .checks import lost_spans
from .pieces import Piece
from .splitting import sentences

COPIED = 1 / 3  # this share of an output's words, left as in the source where the usual output has others, is a copy
SHORTEST, SLACK = 0.75, 30  # under this share of the usual output, and shorter by as many characters, lacks a clause

_WORD = re.compile(r"[^\W\d]+")
_FULL_STOP = re.compile(r"[.!?…。！？؟।]\W{0,3}$")


def takes_shortcut(piece: Piece, output: Candidate, usual: Candidate, languages: tuple[str | None, str | None]) -> bool:
    """Whether `output` is less of a translation than `usual`, which is what no limit would give."""
    text, usual_text = output.text or "", usual.text or ""
    if text == usual_text or usual.cut:
        return False
    words = _words(text)
    return (
        len((words & _words(piece.text)) - _words(usual_text)) > COPIED * len(words)
        or len(text) < min(SHORTEST * len(usual_text), len(usual_text) - SLACK)
        or bool(_FULL_STOP.search(piece.text) and _FULL_STOP.search(usual_text) and not _FULL_STOP.search(text))
        or len(lost_spans(piece, text)) > len(lost_spans(piece, usual_text))
        or len(sentences(text, languages[1]))
        < min(len(sentences(usual_text, languages[1])), len(sentences(piece.text, languages[0])))
    )


def changes_words(piece: Piece, usual: str) -> bool:
    """Whether the model writes other words than it reads, as a translator does and a summariser does not."""
    return 2 * len(_words(usual) - _words(piece.text)) > len(_words(usual))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
