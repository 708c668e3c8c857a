"""A job of lines, which are written as they come, in bounded memory."""

import json
import logging
import os
from contextlib import closing
from functools import partial
from typing import Any

from ..errors import DecodingError, InputError
from ..files.feed import Feed
from ..files.lines import STANDARD_STREAM, display_name, is_stream, iter_lines
from ..files.output import FileOutput
from ..formats import Flagged
from .job import Job
from .review import LineReview
from .summary import FlagSummary, report
from .worker import Worker

logger = logging.getLogger(__name__)

# JSON allows these raw, but many readers of lines would split at them.
_ESCAPED = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}


def run_lines(job: Job, worker: Worker, keeps_flags: bool) -> Flagged:
    feed, flagged = _feed(job), {}
    lists = {
        name: value for name, value in job.call.items() if name in ("glossary", "max_chars") and type(value) is list
    }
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


def _formatted(kind: str, number: int, source: str, translation: Any) -> str:
    if kind != "jsonl":
        return translation.text
    record = {"line": number, "source": source, **translation.to_dict()}
    return json.dumps(record, ensure_ascii=False).translate(_ESCAPED)
