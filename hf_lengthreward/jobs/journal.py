"""A document is written whole, at the end. Until then its answers are kept, so that a run can be resumed.

The journal is the output's partial file, with an answer a line. In version 1 they were known only by their order. In
version 2 each has the id of its query.
"""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from ..declarations import options_of
from ..errors import InputError
from ..files.output import FileOutput
from ..formats import DocumentOptions, Format, Unit
from ..formats.po import Catalogue
from ..language import Language, Languages
from ..markup.mnemonics import without_mnemonic
from ..markup.rewrite import Answer, Segment, is_code, rewritten
from ..options import flag
from .queries import Query

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
SUMMARY = {"journal_version": FORMAT_VERSION}  # in the checkpoint; version 1 has none


def identity(document: Format) -> dict[str, Any]:
    """It covers only the sources, so a run may be resumed after the rest of the file was mended."""
    sources = dict.fromkeys(unit.source for unit in document.units if not unit.is_derived)
    options = {flag(name): getattr(document.options, name) for name in options_of(DocumentOptions)}
    return options | {"the input's texts": hashlib.sha256(ascii(list(sources)).encode()).hexdigest()}


def entry(query: Query, answer: Answer) -> str:
    return json.dumps({"id": query.id, **asdict(answer)})


def answers_in(output: FileOutput, document: Format, max_chars: int | None) -> dict[str, Answer]:
    """By the ids of their queries."""
    if (output.checkpoint.summary or SUMMARY)["journal_version"] > FORMAT_VERSION:
        raise InputError(
            "cannot resume a journal from a newer version of hf_lengthreward; use --restart to start again"
        )
    entries = [json.loads(line) for line in output.lines()]
    if unnamed := [each for each in entries if "id" not in each]:
        asked = list(_asked_in_version_1(document))
        texts = (ascii((segment.text, unit.limit, segment.frame)).encode() for unit, segment in asked)
        if hashlib.sha256(b"".join(texts)).hexdigest() == output.checkpoint.identity.get("the input"):
            for each, (unit, segment) in zip(unnamed, asked, strict=False):
                each["id"] = Query.of(unit, segment, max_chars).id
        else:
            message = "%s no longer gives the texts that the unfinished run was for, so its %d answers are made again"
            logger.warning(message, document.file.name, len(unnamed))
    return {each.pop("id"): Answer(**each | {"flags": tuple(each["flags"])}) for each in entries if "id" in each}


def _asked_in_version_1(document: Format) -> Iterator[tuple[Unit, Segment]]:
    """It knew no plural categories and no escapes, and read every language as English."""
    if isinstance(document, Catalogue):
        for unit in document.units:
            if not (unit.is_derived or unit.translation or is_code(unit.source)):
                text = without_mnemonic(unit.source).strip()
                yield unit, Segment(text, len(unit.source) - len(text))
        return
    languages = Languages(document.options.languages.source if document.holds_sources else Language.of("en"))
    for unit in type(document)(document.file, replace(document.options, languages=languages)).units:
        yield from ((unit, segment) for segment in _segments(unit))


def _segments(unit: Unit) -> Sequence[Segment]:
    segments: list[Segment] = []
    rewritten(unit.source, unit.syntax, lambda segment: segments.append(segment) or Answer(""), Languages())  # type: ignore[func-returns-value]
    return segments
