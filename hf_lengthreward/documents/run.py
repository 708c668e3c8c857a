"""A file from start to end: `run_job`, and `translate_file`, which calls it for a `Translator` that is loaded.

Lines are written as they come, in bounded memory. A document is read whole; each of its units is kept, taken from a
memory or translated; and it is written whole.
"""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.core.options import taken_by
from hf_lengthreward.errors import DecodingError, InputError, whole_number
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.markup.rewrite import Answer
from hf_lengthreward.text.memory import TranslationMemory
from hf_lengthreward.text.purpose import Purpose
from hf_lengthreward.text.readers.lines import STANDARD_STREAM, PathName, display_name, is_stream, iter_lines
from hf_lengthreward.text.translation import Translation

from . import journal
from .formats.document import DocumentOptions, Flagged, Format, Result, Stored
from .formats.keyed import Keyed
from .formats.suffixes import FORMATS, format_of, named_format, read_document, read_output
from .job import Job
from .journal import Query, queries_of, remembered, translation_of
from .merge import Merge
from .output import FileOutput, Output, StreamOutput, check_output, model_files, output_files, packed
from .record import SourceRecord
from .review import FlagSummary, LineReview, place_lines, report, report_merge, review_document
from .worker import Feed, Worker

logger = logging.getLogger(__name__)

# JSON allows these raw, but many readers of lines would split at them.
_ESCAPED = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}


def translate_file(
    translator: Any,
    path: PathName,
    output: PathName,
    *,
    format: str | None = None,
    update: bool = False,
    accept: bool = False,
    resume: bool = False,
    review: PathName | None = None,
    chunk_lines: int | None = None,
    **options: Any,
) -> dict[str, tuple[str, ...]]:
    """Translate a document into a file of the same kind, or lines into lines. It is written whole or not at all.

    Returns the flags of each cue, message, key, row or line that has any.

    Args:
        format: As the command's `--format`; by default, what the names say.
        update: Edit the output in place, and translate only what is new or changed.
        accept: With `update`, take the output's text for each conflict that an earlier update listed.
        resume: Go on with an unfinished run, if there is one. Without this, it is discarded.
        review: A spreadsheet to list the new translations in, the least confident first.
        chunk_lines: How many texts are translated between two checkpoints.
        options: `encoding`, `source_column`, and the options of documents, such as `max_line_chars`. The others, such
            as `glossary`, `memory` and `max_ratio`, go to `Translator.translate`.
    """
    translator = translator.variant(**{name: options.get(name) for name in taken_by("translate")})
    path, output = os.fspath(path), os.fspath(output)
    languages = Languages.of(options.pop("source_lang", None), options.pop("target_lang", None))
    own = {each.name: options.pop(each.name) for each in fields(DocumentOptions) if each.name in options}
    reading = DocumentOptions(languages=languages.or_else(translator.languages), **own)
    on_progress = options.pop("on_progress", None)
    size = None if chunk_lines is None else whole_number("chunk_lines", chunk_lines, 1)
    worker = Worker(lambda: translator, lambda *_: nullcontext(on_progress), translator.ranks, size)

    def work() -> Flagged:
        check_output(output)
        if is_stream(output):
            raise InputError(f"the output must be a file, and {output} is a stream")
        kind = format or format_of(path, output, reading)
        if format is None and kind == "text":  # unlike the command, this gives a table back as a table
            kind = named_format(path) or kind
        call = {name: value for name, value in options.items() if value is not None}
        if not (is_stream(path) or os.path.exists(path)):  # before a folder is made
            raise InputError(f"cannot read {path}: No such file or directory")
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        job = Job(
            path,
            output,
            kind,
            reading,
            settings={**translator.settings, "glossary": translator.glossary, "memory": translator.memory},
            call=call,
            source_lang=reading.languages.source.code,
            other_inputs=model_files(folder) if (folder := translator.model.config.name_or_path) else (),
            resume=resume,
            restart=not resume,
            update=update,
            accept=accept,
            review=None if review is None else os.fspath(review),
        )
        return run_job(job, worker, keeps_flags=True)

    flagged = worker.lead(work)
    flagged = worker.ranks.from_first(lambda: flagged or {})
    return {place: tuple(sorted(flags)) for place, flags in flagged.items() if flags}


def run_job(job: Job, worker: Worker, *, keeps_flags: bool = False) -> Flagged:
    """Run it on the first rank. Lines may be of any number, so their flags are returned only with `keeps_flags`."""
    return _run_document(job, worker) if job.format in FORMATS else _run_lines(job, worker, keeps_flags)


def _run_lines(job: Job, worker: Worker, keeps_flags: bool) -> Flagged:
    feed, flagged = _feed(job), {}
    options = {name: job.call.get(name) for name in ("glossary", "max_chars")}
    lists = {name: value for name, value in options.items() if isinstance(value, list | tuple)}  # one for each line
    with job.opened({"the input": feed.digest}, resumable=feed.digest is not None) as output:
        count = decoded = output.checkpoint.lines
        review, failed = LineReview(job.review, count), 0
        if isinstance(output, FileOutput):
            output.require(worker.identity())
        summary = FlagSummary.from_dict(output.checkpoint.summary) if count else FlagSummary()
        with closing(worker.translated(feed, job.call, count, lists)) as chunks:
            for chunk in chunks:
                for count, _, translation in chunk:
                    summary.add(count, translation)
                    failed += "failed" in translation.flags
                    decoded += bool(translation.text)
                    if keeps_flags and translation.flags:
                        flagged[f"line {count}"] = set(translation.flags)
                review.add(chunk)
                output.write([_formatted(job.format, *result) for result in chunk], summary.to_dict())
        review.write()
        output.finish()
        review.close()
    report(summary.lines(), count, "line")
    if failed and not decoded:
        raise DecodingError("no line could be decoded")
    return flagged


def _feed(job: Job) -> Feed:
    read = job.table.sources if job.table else partial(iter_lines, job.path, encoding=job.reading.encoding)
    if not is_stream(job.path):
        return Feed.from_file(read, job.path)
    if job.resume:
        raise InputError("--resume needs the input in a file, to check that it is the same")
    if job.path == STANDARD_STREAM and os.isatty(0):
        logger.info("no --input was given: type one text a line, and end with Ctrl-D")
    return Feed.from_pipe(read(), display_name(job.path))


def _formatted(kind: str, number: int, source: str, translation: Translation) -> str:
    if kind != "jsonl":
        return translation.text
    record = {"line": number, "source": source, **translation.to_dict()}
    return json.dumps(record, ensure_ascii=False).translate(_ESCAPED)


def _run_document(job: Job, worker: Worker) -> Flagged:
    document, max_chars = read_document(job.path, job.format, job.reading), job.call.get("max_chars")
    merge = _merge(job, document) if isinstance(document, Keyed) and not is_stream(job.output) else None
    if job.settings.get("certify") and any(unit.limit for unit in document.units):
        raise InputError(f"--certify cannot go with the limits of {document.noun}s: it proves for any length")
    known = _known(document, merge.kept() if merge and job.update else [u.translation for u in document.units], job)
    left = (unit for unit, each in zip(document.units, known, strict=True) if not each)
    queries = queries_of(document, left, max_chars)
    with job.opened(journal.identity(document)) as output:
        answers = _answers(job, worker, output, document, queries)
        with_known = zip(document.units, known, strict=True)
        results = [each or translation_of(document, unit, answers, max_chars) for unit, each in with_known]
        if isinstance(output, StreamOutput):
            output.write_text(document.write(results))
        else:
            _save(job, document, results, merge)
            output.discard()
    flagged, conflicts = document.flagged(results), merge.conflicts if merge else []
    for each in conflicts:  # their new translations are only proposed
        flagged.pop(each.place, None)
    if job.review is not None:
        review_document(job.review, document, results, conflicts)
    if merge and job.update:
        logger.info("%s: %s", job.output, merge.summary())
    pairs = zip(document.units, results, strict=True)
    if reused := {unit.place for unit, each in pairs if isinstance(each, Answer) and each.from_memory}:
        logger.info("%s of the %ss came from a memory", f"{len(reused):,}", document.noun)
    if flagged or not job.update:
        report(place_lines(flagged), len(flagged), document.noun)
    return flagged | report_merge(job.output, conflicts, merge.unpaired if merge else {})


def _merge(job: Job, document: Keyed) -> Merge:
    """Without --update, the record serves only to recognise the old output, should it be restored."""
    target = output_files(job.output)[0]
    exists = target.is_file() and target.stat().st_size > 0
    record = SourceRecord.load(target) if exists and document.keeps_record else SourceRecord()
    return Merge(document, read_output(job.output, document) if exists and job.update else None, record, job.accept)


def _known(document: Format, kept: Sequence[Stored | None], job: Job) -> list[Result | None]:
    """What needs no model: a translation that is kept, or else the document's own for the same text, or a memory's."""
    pairs = list(zip(document.units, kept, strict=True))
    approved = ((unit.source, unit.context, kept.text) for unit, kept in pairs if kept and kept.is_final)
    memories = [TranslationMemory(approved if document.updates_itself else ()), *job.memories]
    return [kept or remembered(unit, memories, job.call.get("max_chars")) for unit, kept in pairs]


def _answers(job: Job, worker: Worker, output: Output, document: Format, queries: Sequence[Query]) -> dict[str, Answer]:
    """Answer the queries from the journal, and then from the model. If nothing is left to ask, no model is loaded."""
    answers = journal.answers_in(output, document, job.call.get("max_chars"))
    places = [place for place, query in enumerate(queries) if query.id not in answers]
    if len(places) == len(queries):
        output.require(journal.file_identity(document))
    left, call = [queries[place] for place in places], {name: v for name, v in job.call.items() if name != "max_chars"}
    each = {"max_chars": [query.limit for query in left]} if any(query.limit for query in left) else {}
    each |= {"contexts": [query.context for query in left]} if job.memories else {}  # type: ignore[misc]
    if isinstance(glossaries := call.get("glossary"), list | tuple):
        if len(glossaries) != len(queries):
            raise InputError(f"there are {len(glossaries)} glossaries for {len(queries)} texts")
        each["glossary"] = [glossaries[place] for place in places]
    if left and not _summarises(job, worker):
        call.setdefault("faithful", True)  # whatever else the model does, it must keep the document's markup
    if output.checkpoint.lines:
        output.require(worker.identity())
    with closing(worker.translated(Feed([query.text for query in left], len(left)), call, 0, each)) as chunks:
        for chunk in chunks if left else ():
            new = {left[number - 1]: _as_answer(translation) for number, _, translation in chunk}
            answers |= {query.id: answer for query, answer in new.items()}
            if isinstance(output, FileOutput) and chunk[-1][0] < len(left):  # the last chunk goes into the document
                if not output.checkpoint.lines:
                    output.require(worker.identity())
                output.write([journal.entry(*pair) for pair in new.items()], journal.SUMMARY)
    own = [answers[query.id] for query in queries]
    if any("failed" in answer.flags for answer in own) and not any(answer.text for answer in own):
        raise DecodingError(f"no text of {document.file.name} could be decoded")
    return answers


def _summarises(job: Job, worker: Worker) -> bool:
    given = {**job.settings, **job.call}
    is_asked = any(map(given.get, ("target_words", "target_length", "truncation")))
    return is_asked or worker.translator.purpose is Purpose.SUMMARY


def _as_answer(translation: Translation) -> Answer:
    return Answer(translation.text, translation.flags, translation.confidence, translation.from_memory)


def _save(job: Job, document: Format, results: Sequence[Result], merge: Merge | None) -> None:
    """The output goes first. After a crash before its record, the next update lists what it cannot account for."""
    data, record = merge.finish(results) if merge else (document.write(results), None)
    copy = data is not None and write_atomically(job.output, packed(data, job.output), is_edit=job.update)
    if copy and merge and not job.update:
        logger.warning("to keep the translations of an existing output in place, use --update")
    if record is not None:
        record.save(output_files(job.output)[0])
