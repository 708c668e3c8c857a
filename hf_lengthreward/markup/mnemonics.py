"""A label's keyboard mnemonic, as in Qt's "Save &As" and GTK's "_Open". Inside a word, it hides that from a model."""

import re

from .kinds import find_spans
from .spans import covered

MAX_LABEL_CHARS = 80

_MARKER = re.compile(r"(?<![^\s(\"'])[&_](?=[^\W\d_])(?!\w+;)|(?<!\S)[A-Z][a-z]*[&_](?=[a-z])(?!\w+;)")
_LETTER = re.compile(r"[^\W\d_]")


def find_mnemonic(label: str) -> int | None:
    """The place of the marker. That of snake_case, R&D or &nbsp; is none."""
    found = _MARKER.search(label) if len(label) <= MAX_LABEL_CHARS else None
    return found.end() - 1 if found and label.count(found[0][-1]) == 1 else None


def without_mnemonic(label: str) -> str:
    return label if (at := find_mnemonic(label)) is None else label[:at] + label[at + 1 :]


def with_mnemonic(label: str, translation: str) -> str:
    """On the same letter as in `label`, or else on the first. A script with no case gets it in brackets, as in (&A)."""
    if (at := find_mnemonic(label)) is None:
        return translation
    if translation == without_mnemonic(label):
        return label
    marker, key = label[at], label[at + 1]
    text = translation.replace(marker, 2 * marker)
    prose = covered(text, find_spans(text), " ")  # the marker may not go inside a placeholder
    letters = [found for found in _LETTER.finditer(prose) if found[0].lower() != found[0].upper()]
    if not letters:
        end = len(text.rstrip(".…:： \n"))
        return f"{text[:end]}({marker}{key.upper()}){text[end:]}"
    place = min(letters, key=lambda letter: (letter[0].lower() != key.lower(), letter[0] != key)).start()
    return text[:place] + marker + text[place:]
