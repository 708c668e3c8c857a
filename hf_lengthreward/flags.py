"""Every flag that a translation may get."""

from .markup.kinds import KINDS
from .markup.spans import Flag

SPLIT_ADVICE = "The model drops sentences from paragraphs: try --split-sentences (split_sentences=True in Python)."
_COPY_ADVICE = "If the model copies its source, check the prefix and the languages. At a wide beam, try --copy-guard."

FLAGS = {  # in the order of a summary
    flag.name: flag
    for flag in (
        Flag("failed", "could not be decoded, in whole or in part"),
        Flag("empty", "empty output"),
        Flag("cut", "cut at the length cap"),
        Flag("looping", "output repeats itself"),
        Flag("short", "under half the size of the source"),
        Flag("long", "over twice the size of the source"),
        Flag("dropped_sentences", "sentences of a paragraph seem to be missing", SPLIT_ADVICE),
        Flag("copy", "untranslated copy of the source", _COPY_ADVICE),
        *(kind.flag for kind in KINDS),
        Flag("split", "longer than the model takes, so translated in pieces"),
        Flag("over_budget", "no sound translation fits the length budget"),
    )
}
