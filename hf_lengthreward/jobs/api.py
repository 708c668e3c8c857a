"""`translate_file`: a job for a `Translator` that is already loaded."""

import os
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..errors import InputError, whole_number
from ..files.columns import Columns
from ..files.destination import check_output
from ..files.glossary import read_glossary
from ..files.lines import PathName, is_stream
from ..files.tables import Table, is_table
from ..formats import FORMATS, DocumentOptions, format_of, named_format
from ..formats.memories import load_memory
from ..language import Languages
from ..options import taken_by
from ..ranks import Ranks
from .job import Job
from .runner import run_job
from .worker import Worker


def translate_file(
    translator: Any,
    path: PathName,
    output: PathName,
    *,
    format: str | None = None,
    update: bool = False,
    resume: bool = False,
    review: PathName | None = None,
    chunk_lines: int | None = None,
    **options: Any,
) -> dict[str, tuple[str, ...]]:
    """Translate a document into a file of the same kind, or lines into lines. It is written whole or not at all.

    Returns the flags of each cue, message, key, row or line that has any.

    Args:
        format: As the command's `--format`; by default, what the names say.
        update: Keep the output's translations whose sources have not changed.
        resume: Go on with an unfinished run, if there is one. Without this, it is discarded.
        review: A spreadsheet to list the new translations in, the least confident first.
        chunk_lines: How many texts are translated between two checkpoints.
        options: `encoding`, `source_column`, and the options of documents, such as `max_line_chars`. The others, such
            as `glossary`, `memory` and `max_ratio`, go to `Translator.translate`.
    """
    if hasattr(translator, "variant"):  # a caller's wrapper has none
        translator = translator.variant(**{name: options.get(name) for name in taken_by("translate")})
    path, output, config = os.fspath(path), os.fspath(output), translator.config
    known = Languages.of(config.source_lang, config.target_lang, config.prefix)
    given = Languages.of(options.pop("source_lang", None), options.pop("target_lang", None))
    own = {each.name: options.pop(each.name) for each in fields(DocumentOptions) if each.name in options}
    reading = DocumentOptions(languages=given.or_else(getattr(translator, "languages", known)), **own)
    report = options.pop("on_progress", None)
    size = None if chunk_lines is None else whole_number("chunk_lines", chunk_lines, 1)
    worker = Worker(lambda: translator, lambda *_: nullcontext(report), getattr(translator, "ranks", Ranks()), size)

    def work() -> Any:
        check_output(output)
        if is_stream(output):
            raise InputError(f"the output must be a file, and {output} is a stream")
        kind = format or format_of(path, output, reading)
        if format is None and kind == "text" and named_format(path):  # a spreadsheet, or a table in JSON
            kind = named_format(path) or kind
        call = {name: value for name, value in options.items() if value is not None}
        if kind in FORMATS:
            call.setdefault("faithful", True)
        if isinstance(call.get("glossary"), str | os.PathLike):
            call["glossary"] = read_glossary(call["glossary"], reading.languages)
        if "memory" in call:
            call["memory"] = load_memory(call["memory"], reading.languages)
        columns = Columns(reading.source_column, None, reading.languages.source.code)
        job = Job(
            path=path,
            output=output,
            format="text" if kind == "lines" else kind,
            reading=reading,
            table=Table(path, columns, reading.encoding)
            if kind != "lines" and (is_table(path) or columns.source)
            else None,
            settings=getattr(translator, "settings", {}),
            call=call,
            memories=list(filter(None, [call.get("memory"), getattr(translator, "memory", None)])),
            resume=resume,
            restart=not resume,
            update=update,
            review=None if review is None else os.fspath(review),
        )
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        return run_job(job, worker, keeps_flags=True)

    flagged = worker.lead(work)
    return {
        place: tuple(sorted(flags)) for place, flags in worker.ranks.from_first(lambda: flagged or {}).items() if flags
    }
