"""Accents that look alike but are spelled differently, which BLEU and chrF count as errors."""

from collections.abc import Sequence
from unicodedata import is_normalized, normalize


def accent_warning(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> str | None:
    """`references` has one list for each reference. Texts that are all decomposed alike are compared fairly."""
    rows = zip(outputs, *references, strict=False)
    clashes = [output for output, *texts in rows if any(_clash(output, text) for text in texts)]
    if not clashes:
        return None
    side = "references" if all(is_normalized("NFC", output) for output in clashes) else "outputs"
    return (
        f"In {len(clashes):,} of {len(outputs):,} lines the {side} have decomposed accents (a letter and a separate "
        "mark) or other characters that the other side spells differently, so BLEU and chrF count equal words as "
        "wrong. Convert the texts to Unicode NFC, as with `uconv -x nfc` or unicodedata.normalize('NFC', text)."
    )


def _clash(a: str, b: str) -> bool:
    """Whether both have a character once they are normalised, but only one has it as it is."""
    return bool(set(normalize("NFC", a)) & set(normalize("NFC", b)) & (set(a) ^ set(b)))
