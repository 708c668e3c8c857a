"""Translate lines of text, or subtitles, a catalogue or a spreadsheet into a file of the same kind."""

import argparse
import json
import os
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any

from ..declarations import options_of
from ..errors import DecodingError, InputError
from ..files.columns import Columns
from ..files.documents import FORMATS, journal
from ..files.feed import Feed
from ..files.lines import STANDARD_STREAM, display_name, is_stream, iter_lines
from ..files.output import FileOutput, StreamOutput, check_lines_output
from ..options import MAX_BEAMS, Search, Task, flag
from ..ranks import Ranks
from . import console, documents, inputs, loading, options, streaming
from .launch import join_ranks

# JSON allows these raw, but many readers of lines would split at them.
_ESCAPED = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    group = parser.add_argument_group("input")
    one_of = group.add_mutually_exclusive_group().add_argument
    one_of("--input", metavar="FILE", help="one text a line, or a document (default: standard input)")
    options.add_table_arguments(group, one_of)
    group = parser.add_argument_group("output")
    add, one_of = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("--output", default=STANDARD_STREAM, metavar="FILE", help="default: standard output")
    add("--format", choices=["text", "jsonl", *FORMATS], help="jsonl adds scores and flags (default: by the names)")
    add("--n-best", type=options.number(int, 1, MAX_BEAMS), metavar="N", help="list N translations a line, in jsonl")
    one_of("--resume", action="store_true", help="go on with an unfinished run, if there is one")
    one_of("--restart", action="store_true", help="discard an unfinished run")
    streaming.add_chunk_argument(group)
    documents.add_arguments(parser)
    options.add_decoding_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with join_ranks(args.device) as ranks:
        args.format = ranks.from_first(lambda: documents.choose_format(args))
        if args.format != "jsonl" and (args.n_best or 1) > 1:
            raise InputError("--n-best needs --format jsonl, because the others have one translation for each text")
        if args.format in FORMATS and args.faithful is None:
            args.faithful = True
        config = ranks.from_first(lambda: loading.load_config(args))
        if ranks.is_first:
            reads_stdin = args.input is args.dataset is None
            check_lines_output(args.output, inputs.input_paths(args) + [STANDARD_STREAM] * reads_stdin)
            (_lead_document if args.format in FORMATS else _lead)(args, config, ranks)
        else:
            streaming.follow(args, config, ranks)
    return 0


def _lead(args: argparse.Namespace, config: Any, ranks: Ranks) -> None:
    feed = _open_input(args)
    with closing(_open_output(args, feed.digest is not None, FileOutput, StreamOutput)) as output:
        translator = _load_for(output, args, config, ranks, {"the input": feed.digest})

        from ..text import FlagSummary

        count = decoded = output.checkpoint.lines
        failed = 0
        summary = FlagSummary.from_dict(output.checkpoint.summary) if count else FlagSummary()
        with closing(streaming.translated_chunks(args, translator, feed, ranks, count)) as chunks:
            for chunk in chunks:
                for count, _, translation in chunk:
                    summary.add(count, translation)
                    failed += "failed" in translation.flags
                    decoded += bool(translation.text)
                output.write([_formatted(args.format, *result) for result in chunk], summary.to_dict())
        output.finish()
    streaming.report_flags(summary, count)
    if failed and not decoded:
        raise DecodingError("no line could be decoded")


def _lead_document(args: argparse.Namespace, config: Any, ranks: Ranks) -> None:
    document = documents.read(args, config)
    feed, limits = documents.feed_of(document), document.limits(args.max_chars)
    with closing(_open_output(args, True, journal.FileJournal, journal.StreamJournal)) as output:
        translator = _load_for(output, args, config, ranks, documents.identity(args) | {"the input": feed.digest})
        with closing(
            streaming.translated_chunks(args, translator, feed, ranks, output.checkpoint.lines, limits)
        ) as chunks:
            for chunk in chunks:
                output.write([journal.entry(translation) for *_, translation in chunk], None)
        text, flagged = document.translated(output.answers())
        output.finish_with(text)

    from ..text.documents import summary_lines

    streaming.report(summary_lines(flagged), len(flagged), document.unit)


def _load_for(output: Any, args: argparse.Namespace, config: Any, ranks: Ranks, source: Mapping[str, Any]) -> Any:
    """The `Translator`. A run that `output` resumes must agree on all that decides it, checked as early as can be."""
    output.require({**source, **_option_identity(args)})
    translator, tokenizer = loading.load_translator(args, config, ranks.accelerator)
    if isinstance(output, FileOutput):
        from ..text import settings_identity, weights_identity

        model = {"weights": weights_identity(translator.model), **settings_identity(translator.model, tokenizer)}
        output.require(_translator_identity(args, translator) | model)
    return translator


def _open_input(args: argparse.Namespace) -> Feed:
    path = STANDARD_STREAM if args.input is None else args.input
    columns = Columns(args.source_column, None, args.source_lang)
    if table := inputs.find_table(args, path, columns, ("test", "validation", "dev")):
        path, read = table.name, table.sources
    else:
        read = partial(iter_lines, path, encoding=args.encoding)
    if not is_stream(path):
        return Feed.from_file(read, path)
    options.refuse(args, "needs the input in a file, to check that it is the same", "resume")
    if path == STANDARD_STREAM and os.isatty(0):
        console.logger.info("no --input was given: type one text a line, and end with Ctrl-D")
    return Feed.from_pipe(read(), display_name(path))


def _open_output(args: argparse.Namespace, resumable: bool, file: type, stream: type) -> Any:
    if not is_stream(args.output):
        return file(args.output, resume=args.resume, restart=args.restart, resumable=resumable)
    options.refuse(args, "needs --output FILE", "resume", "restart")
    return stream(args.output)


def _option_identity(args: argparse.Namespace) -> dict[str, Any]:
    """The options that no config or model fills in, so that they can be compared before the model loads."""
    identity = {flag(name): getattr(args, name) for name in ("format", "n_best", *options.BUDGET_OPTIONS)}
    for name, declared in (options_of(Task) | options_of(Search)).items():
        if declared.decides and not declared.stored:
            identity[flag(name)] = options.given(args, name).get(name, declared.default)
    return identity


def _translator_identity(args: argparse.Namespace, translator: Any) -> dict[str, Any]:
    settings = translator.config.to_dict()
    del settings["tunings"], settings["format_version"]
    return (
        settings
        | translator.search.unstored_facts
        | {
            "--device": translator.model.device.type,
            "--glossary": translator.glossary and translator.glossary.digest(),
            "--length-penalty": args.length_penalty,
            "--batch-size": streaming.batch_size(args, translator),
            "--chunk-lines": streaming.chunk_lines(args, translator),
        }
    )


def _formatted(kind: str, number: int, source: str, translation: Any) -> str:
    if kind == "text":
        return translation.text
    record = {"line": number, "source": source, **translation.to_dict()}
    return json.dumps(record, ensure_ascii=False).translate(_ESCAPED)
