"""A job of one document: it is read, its units are kept, remembered or translated, and it is written whole."""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import fields
from pathlib import Path

from ..atomic import write_atomically
from ..errors import DecodingError, InputError
from ..files.feed import Feed
from ..files.output import FileOutput, StreamOutput, output_files, packed
from ..formats import Flagged, Format, read_document, read_output
from ..formats.document import Result
from ..markup.rewrite import Answer
from ..memory import TranslationMemory
from . import journal
from .backup import back_up
from .job import Job
from .queries import Query, queries_of, remembered, translation_of
from .record import UNTRANSLATED, SourceRecord, digest
from .review import review_document
from .summary import place_lines, report
from .update import UpdatePlan, plan_update
from .worker import Worker

logger = logging.getLogger(__name__)


def run_document(job: Job, worker: Worker) -> Flagged:
    document, max_chars = read_document(job.path, job.format, job.reading), job.call.get("max_chars")
    plan = _plan(job, document)
    if job.settings.get("certify") and any(unit.limit for unit in document.units):
        raise InputError(f"--certify cannot go with the limits of {document.noun}s: it proves for any length")
    known = _known(document, plan, job)
    left = (unit for unit, each in zip(document.units, known, strict=True) if not each)
    queries = queries_of(document, left, max_chars)
    with job.opened(journal.identity(document)) as output:
        answers = _answers(job, worker, output, document, queries)
        pairs = zip(document.units, known, strict=True)
        results = [each or translation_of(document, unit, answers, max_chars) for unit, each in pairs]
        if isinstance(output, StreamOutput):
            output.write_text(document.write(results))
        else:
            _save(job, document, results, plan)
            output.discard()
    flagged = document.flagged(results)
    if job.review is not None:
        review_document(job.review, document, results)
    if job.update:
        logger.info("%s: %s", job.output, plan.summary())
    if reused := {
        unit.place for unit, each in zip(document.units, results, strict=True) if getattr(each, "from_memory", 0)
    }:
        logger.info("%s of the %ss came from a memory", f"{len(reused):,}", document.noun)
    if flagged or not job.update:
        report(place_lines(flagged), len(flagged), document.noun)
    return flagged


def _plan(job: Job, document: Format) -> UpdatePlan:
    if not job.update:
        return UpdatePlan([unit.translation for unit in document.units])
    target = output_files(job.output)[0]
    if not target.is_file() or not target.stat().st_size:
        return plan_update(document, None, SourceRecord())
    record = SourceRecord() if document.holds_sources else SourceRecord.load(target)
    return plan_update(document, read_output(job.output, document), record)


def _known(document: Format, plan: UpdatePlan, job: Job) -> list[Result | None]:
    """What needs no model: a translation that is kept, or else the document's own for the same text, or a memory's."""
    pairs = list(zip(document.units, plan.kept, strict=True))
    approved = ((unit.source, unit.context, kept.text) for unit, kept in pairs if kept and kept.is_final)
    memories = [TranslationMemory(approved if document.updates_itself else ()), *job.memories]
    return [kept or remembered(unit, memories, job.call.get("max_chars")) for unit, kept in pairs]


def _answers(
    job: Job, worker: Worker, output: FileOutput | StreamOutput, document: Format, queries: Sequence[Query]
) -> dict[str, Answer]:
    """From the journal, and then from the model. If nothing is left to ask, no model is loaded."""
    resumed = isinstance(output, FileOutput) and output.checkpoint.lines > 0
    answers = journal.answers_in(output, document, job.call.get("max_chars")) if isinstance(output, FileOutput) else {}
    places = [place for place, query in enumerate(queries) if query.id not in answers]
    left, call = [queries[place] for place in places], {name: v for name, v in job.call.items() if name != "max_chars"}
    each = {"max_chars": [query.limit for query in left]} if any(query.limit for query in left) else {}
    each |= {"contexts": [query.context for query in left]} if job.memories else {}  # type: ignore[misc]
    if isinstance(glossaries := call.get("glossary"), list | tuple):
        if len(glossaries) != len(queries):
            raise InputError(f"there are {len(glossaries)} glossaries for {len(queries)} texts")
        each["glossary"] = [glossaries[place] for place in places]
    if resumed:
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


def _as_answer(translation: object) -> Answer:
    """A caller's wrapper of a `Translator` may give only the text and the flags."""
    return Answer(**{each.name: getattr(translation, each.name, each.default) for each in fields(Answer)})  # type: ignore[arg-type]


def _save(job: Job, document: Format, results: Sequence[Result], plan: UpdatePlan) -> None:
    """In an order in which a crash at any moment loses nothing, and leaves no translation under a wrong source."""
    target, old, new = output_files(job.output)[0], SourceRecord(), None
    if document.has_keys and not document.holds_sources:
        with suppress(InputError):  # an update has refused a damaged one by now
            old = SourceRecord.load(target)
        pairs = zip(document.units, results, strict=True)
        sources = {u.key: digest(u.whole) if each.text or not u.source.strip() else UNTRANSLATED for u, each in pairs}
        new = SourceRecord(digest(document.file.text), sources)
    if not plan.is_current:
        text = document.write(results)
        if backup := back_up(target, document, text, [job.path, *job.other_inputs]):
            _warn_of(backup, job, document)
        if new and old.sources and new != old:
            old.between(new).save(target)
        write_atomically(job.output, packed(text, job.output))
    if new and new != old:
        new.save(target)


def _warn_of(backup: Path, job: Job, document: Format) -> None:
    if job.update:
        advice = "--update replaced or removed some of its translations"
    elif document.has_keys:
        advice = "it had other translations. To keep those in place, use --update"
    else:
        advice = f"it had other translations. --update cannot keep those, since {document.noun}s have no keys"
    logger.warning("the old %s is kept as %s: %s", job.output, backup, advice)
