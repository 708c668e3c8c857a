"""The loop of `translate` and `evaluate`: chunks of lines through a `Translator`."""

import argparse
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from ..errors import InputError
from ..files.feed import Feed, chunks
from ..ranks import Ranks
from . import console, loading, options

BATCHES_PER_CHUNK = 16  # enough to sort by length with little padding; a crash costs at most one chunk
MAX_CHUNK_LINES = 8192


def add_chunk_argument(group: Any) -> None:
    text = f"lines that are sorted, translated and written together (default: {BATCHES_PER_CHUNK} batches)"
    group.add_argument("--chunk-lines", type=options.COUNT, metavar="N", help=text)


def translated_chunks(
    args: argparse.Namespace,
    translator: Any,
    feed: Feed,
    ranks: Ranks,
    done: int = 0,
    limits: Sequence[int | None] | None = None,
) -> Generator[list[tuple[int, str, Any]], None, None]:
    """For each chunk after the first `done` lines, each line's number, source and `Translation`.

    Only the first rank's `feed`, `done` and `limits` for each line count: it hands each chunk to the others.
    """
    work = (
        (numbers, sources, {"max_chars": limits[numbers.start - 1 : numbers.stop - 1]} if limits else {})
        for numbers, sources in _numbered_chunks(args, translator, feed, done)
    )
    call_options = options.given(args, "n_best", *options.BUDGET_OPTIONS)
    with console.progress_bar(feed.count, done) as bar:
        while chunk := ranks.from_first(lambda: next(work, None)):
            numbers, sources, own = chunk
            translations = translator.translate(
                sources, line_numbers=numbers, on_progress=bar.update, **call_options | own
            )
            yield list(zip(numbers, sources, translations, strict=True))


def follow(args: argparse.Namespace, config: Any, ranks: Ranks) -> tuple[Any, Any]:
    """All that a rank other than the first does: its share of each chunk. Returns its translator and tokenizer."""
    translator, tokenizer = loading.load_translator(args, config, ranks.accelerator)
    for _ in translated_chunks(args, translator, Feed([]), ranks):
        pass
    return translator, tokenizer


def _numbered_chunks(
    args: argparse.Namespace, translator: Any, feed: Feed, done: int
) -> Iterator[tuple[range, list[str]]]:
    if args.total_budget is None:
        groups = chunks(feed.lines, chunk_lines(args, translator))
    else:  # the budget ties all lines together
        groups = iter([[line for line in feed.lines if line is not None]])
    first = 1
    for lines in groups:
        if first > done:
            yield range(first, first + len(lines)), lines
        elif first + len(lines) - 1 > done:
            raise InputError(f"cannot resume after line {done}, which ends no chunk; use --restart to start again")
        first += len(lines)


def batch_size(args: argparse.Namespace, translator: Any) -> int:
    if args.batch_size:
        return args.batch_size
    from ..engine import sentences_per_batch

    return sentences_per_batch(translator.model, translator.search)


def chunk_lines(args: argparse.Namespace, translator: Any) -> int:
    return args.chunk_lines or min(BATCHES_PER_CHUNK * batch_size(args, translator), MAX_CHUNK_LINES)


def report_flags(summary: Any, count: int) -> None:
    report(summary.lines(), count, "line")


def report(lines: list[str], count: int, unit: str) -> None:
    units = unit + "s" * (count != 1)
    console.logger.info("translated %s %s%s", f"{count:,}", units, "" if lines else "; none is flagged")
    for line in lines:
        console.logger.warning("%s", line)
