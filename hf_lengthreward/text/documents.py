"""A document through a `Translator`."""

import logging
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..atomic import write_atomically
from ..errors import InputError
from ..files.documents import FORMATS, DocumentOptions, Flagged, format_of, named_format, read_document
from ..files.lines import PathName, is_stream
from ..files.output import packed
from ..files.writing import check_output
from .flags import FLAGS
from .translator import Translator

logger = logging.getLogger(__name__)

MAX_NAMED = 1000


def translate_file(
    translator: Translator, path: PathName, output: PathName, *, format: str | None = None, **options: Any
) -> dict[str, tuple[str, ...]]:
    """Translate subtitles, a catalogue or a spreadsheet into a file of the same kind, written whole or not at all.

    Returns the flags of each cue, entry, key or row that has any.

    Args:
        format: "srt", "vtt", "po", "json", "csv" or "tsv"; by default, what the names say.
        options: `encoding`, `source_column`, `max_line_chars`, `max_lines`, `max_cps` and `max_chars_column`. The
            others, such as `glossary` and `max_ratio`, go to `Translator.translate`.
    """
    path, output, config = os.fspath(path), os.fspath(output), translator.config
    own: dict[str, Any] = {"source_lang": config.source_lang, "target_lang": config.target_lang}
    own |= {each.name: options.pop(each.name) for each in fields(DocumentOptions) if each.name in options}
    reading = DocumentOptions(**own)
    check_output(output, [path])
    if is_stream(output):
        raise InputError(f"the output must be a file, and {output} is a stream")
    kind = format or format_of(path, output, reading) or named_format(path)
    if kind is None:
        raise InputError(f"the name of {path} does not say what it is: give format, one of {', '.join(FORMATS)}")
    document = read_document(path, kind, reading)
    limits = document.limits(options.pop("max_chars", None))
    texts = [segment.text for segment in document.segments]
    options.setdefault("faithful", True)
    answers = translator.translate(texts, max_chars=limits, **options)
    text, flagged = document.translated(answers)
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, packed(text, output))
    for line in summary_lines(flagged):
        logger.warning("%s: %s", document.name, line)
    return {place: tuple(sorted(flags)) for place, flags in flagged.items() if flags}


def summary_lines(flagged: Flagged) -> list[str]:
    """A line for each flag. It names all the places, since subtitles and JSON have no room for a mark."""
    lines = []
    for flag, meaning in FLAGS.items():
        if places := [place for place, flags in flagged.items() if flag in flags]:
            named = ", ".join(places[:MAX_NAMED]) + (", ..." if len(places) > MAX_NAMED else "")
            lines.append(f"{flag}: {len(places):,} of {len(flagged):,} ({meaning}): {named}")
    return lines
