"""Translate lines of text, or a document such as subtitles or a catalogue into a file of the same kind."""

import argparse
from typing import Any

from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.options import MAX_BEAMS
from hf_lengthreward.documents.formats.document import DocumentOptions
from hf_lengthreward.documents.formats.suffixes import FORMATS, LINES, SHEETS, format_of, named_format
from hf_lengthreward.documents.job import BUDGET_OPTIONS, Job
from hf_lengthreward.documents.run import run_job
from hf_lengthreward.text.readers.columns import Columns
from hf_lengthreward.text.readers.lines import STANDARD_STREAM

from . import console, options, resources
from .console import join_ranks

_OF_DOCUMENTS = options_of(DocumentOptions)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    group = parser.add_argument_group("input")
    one_of = group.add_mutually_exclusive_group().add_argument
    one_of("--input", metavar="FILE", help="one text a line, or a document (default: standard input)")
    options.add_table_arguments(group, one_of)
    group = parser.add_argument_group("output")
    add, one_of = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("--output", default=STANDARD_STREAM, metavar="FILE", help="where to write (default: standard output)")
    add("--format", choices=[*LINES, *FORMATS], help="jsonl adds scores and flags (default: by the files' suffixes)")
    add("--update", action="store_true", help="translate only what is new or changed, and keep the rest of the output")
    add("--accept", action="store_true", help="with --update: keep the output's text for each conflict that was listed")
    add("--review", metavar="FILE", help="list the new translations in this CSV file, the most doubtful first")
    add(
        "--n-best",
        type=options.number(int, 1, MAX_BEAMS),
        metavar="N",
        help="list N translations of each line, in jsonl",
    )
    one_of("--resume", action="store_true", help="go on with an unfinished run, if there is one")
    one_of("--restart", action="store_true", help="discard an unfinished run")
    options.add_chunk_argument(group)
    add = parser.add_argument_group("documents").add_argument
    for name, declared in _OF_DOCUMENTS.items():
        options.add_declared_argument(add, name, declared)
    options.add_decoding_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with join_ranks(args.device) as ranks:
        config = ranks.from_first(lambda: resources.load_config(args))
        args.format = ranks.from_first(lambda: _format(args, config))
        if args.certify and args.format != "jsonl":
            console.logger.warning("the certificates will not be shown: only --format jsonl writes them")
        worker = resources.worker(args, config, ranks)
        worker.lead(lambda: run_job(_job(args, config), worker))
    return 0


def _path(args: argparse.Namespace) -> str:
    return args.dataset or (STANDARD_STREAM if args.input is None else args.input)


def _format(args: argparse.Namespace, config: Any) -> str:
    if args.format is not None:
        return args.format
    reading = DocumentOptions(
        languages=resources.given_languages(args, config), **options.given(args, "encoding", "source_column")
    )
    kind = format_of("" if args.dataset else _path(args), args.output, reading)
    if kind == "text" and (named := named_format(args.output)) in SHEETS:
        message = "%s gets one translation a line: for the input's rows with their translations, add --format %s"
        console.logger.warning(message, args.output, named)
    return kind


def _job(args: argparse.Namespace, config: Any) -> Job:
    dataset, languages = None, resources.given_languages(args, config)
    if args.format in FORMATS:
        unused = ["dataset_config", "split", *(() if args.format in SHEETS else ("dataset", "source_column"))]
        options.refuse(args, f"does not apply to the format {args.format}", *unused)
        languages = resources.languages(args, config)
    elif options.given(args, "dataset", "dataset_config", "split"):
        columns = Columns(args.source_column, None, args.source_lang)
        dataset = options.find_table(args, _path(args), columns, ("test", "validation", "dev"))
    other_inputs = options.input_paths(args)
    resources.read_resources(args, config)
    return Job(
        _path(args),
        args.output,
        args.format,
        DocumentOptions(languages=languages, **options.given(args, "encoding", "source_column", *_OF_DOCUMENTS)),
        settings=options.given(args, *options.DECODING_OPTIONS),
        call=options.given(args, "n_best", "faithful", *BUDGET_OPTIONS),
        source_lang=args.source_lang,
        table=dataset,
        other_inputs=other_inputs,
        **options.given(args, "resume", "restart", "update", "accept", "review"),
    )
