"""What `translate` needs for a document: its flags, its format, and its texts as lines of a job."""

import argparse
import hashlib
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..declarations import options_of
from ..files.documents import FORMATS, SHEETS, Document, DocumentOptions, format_of, named_format, read_document
from ..files.feed import Feed
from ..files.lines import STANDARD_STREAM
from ..options import flag
from . import console, options

_OPTIONS = options_of(DocumentOptions)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("documents").add_argument
    for name, declared in _OPTIONS.items():
        options.add_declared_argument(add, name, declared)


def choose_format(args: argparse.Namespace) -> str:
    kind = args.format
    if kind is None and ".jsonl" in Path(args.output.lower()).suffixes[-2:]:
        kind = "jsonl"
    if kind is None and args.dataset is None:
        kind = format_of(_path(args), args.output, _options(args, None))
    if kind not in FORMATS:
        options.refuse(args, "needs --format csv or tsv", *FORMATS["csv"].takes)
        options.refuse(args, "needs subtitles: an input named .srt or .vtt, or that --format", *_OPTIONS)
    if kind is None and (named := named_format(args.output)) in SHEETS:
        message = "%s gets one translation a line: for the input's rows with their translations, add --format %s"
        console.logger.warning(message, args.output, named)
    return kind or "text"


def read(args: argparse.Namespace, config: Any) -> Document:
    unused = ["dataset_config", "split", *(() if args.format in SHEETS else ("dataset", "source_column"))]
    options.refuse(args, f"does not apply to the format {args.format}", *unused)
    document = read_document(_path(args), args.format, _options(args, config))
    if any(segment.limit for segment in document.segments):
        options.refuse(args, f"cannot go with the limits of {document.unit}s: it proves for any length", "certify")
    return document


def feed_of(document: Document) -> Feed:
    """The digest covers only what the model is asked, so a run may be resumed after the rest was mended."""
    digest = hashlib.sha256()
    for segment in document.segments:
        digest.update(ascii((segment.text, segment.limit, segment.frame)).encode())
    return Feed([segment.text for segment in document.segments], len(document.segments), digest.hexdigest())


def identity(args: argparse.Namespace) -> dict[str, Any]:
    return {flag(name): getattr(_options(args, None), name) for name in _OPTIONS}


def _path(args: argparse.Namespace) -> str:
    return args.dataset or (STANDARD_STREAM if args.input is None else args.input)


def _options(args: argparse.Namespace, config: Any) -> DocumentOptions:
    names = [each.name for each in fields(DocumentOptions)]
    return DocumentOptions(**options.given(config, *names) | options.given(args, *names))
