"""The flags that the commands share, and the texts that those flags name."""

import argparse
import math
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from hf_lengthreward.core.declarations import (
    LINES,
    SWITCH,
    OneOf,
    OneOrMore,
    Option,
    Patterns,
    Real,
    Several,
    Whole,
    options_of,
)
from hf_lengthreward.core.options import Correction, Search, Task, flag, taken_by
from hf_lengthreward.documents.output import model_files
from hf_lengthreward.documents.worker import BATCHES_PER_CHUNK
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.columns import Columns
from hf_lengthreward.text.readers.lines import STANDARD_STREAM
from hf_lengthreward.text.readers.pairs import Pairs, read_parallel
from hf_lengthreward.text.readers.tables import Table, is_table

DECODING_OPTIONS = tuple(taken_by("flags"))
TUNING_OPTIONS = tuple(name for name in DECODING_OPTIONS if name in taken_by("tune"))
TABLE_OPTIONS = ("dataset_config", "split", "source_column", "reference_column")
PAIR_OPTIONS = ("source", "reference", "dataset", "sample", "max_pairs", "encoding", *TABLE_OPTIONS)
SAMPLE = Path(__file__).parent.parent / "sample"


def number(kind: type, minimum: float = -math.inf, maximum: float = math.inf) -> Callable[[str], Any]:
    """An argparse type for finite numbers of `kind` in a closed range."""

    def parse(text: str) -> Any:
        try:
            value = kind(text)
            finite = math.isfinite(value)
        except (ValueError, OverflowError):
            finite = False
        if not finite:
            raise argparse.ArgumentTypeError(f"must be a {'whole' if kind is int else 'finite'} number, not {text!r}")
        if not minimum <= value <= maximum:
            bound = f"at least {minimum:,}" if value < minimum else f"at most {maximum:,}"
            raise argparse.ArgumentTypeError(f"must be {bound}, not {text}")
        return value

    return parse


COUNT, REAL, RATIO = number(int, 1, 10**9), number(float), number(float, 0.01, 100)


def add_model_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--model", required=required, metavar="NAME", help="a model or an adapter: a Hub name or a folder")
    add("--revision", metavar="REV", help="the model's branch, tag or commit on the Hub")
    add("--device", help="cpu, cuda, cuda:1, ... (default: a GPU if there is one)")
    add("--dtype", choices=["float32", "float16", "bfloat16"], help="the type of the weights")


def add_declared_arguments(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    """`--config`, and a flag for each of these options."""
    for title, table in {"task": Task, "search": Search, "length correction": Correction}.items():
        add = parser.add_argument_group(title).add_argument
        if table is Task:
            add(
                "--config",
                metavar="NAME",
                help="a config that tune saved: a folder, a file or a Hub name; other options override it",
            )
        for name, declared in options_of(table).items():
            if name in names:
                add_declared_argument(add, name, declared)


def add_declared_argument(add: Callable[..., Any], name: str, declared: Option) -> None:
    default = f" (default: {declared.default})" if declared.default else ""
    add(flag(name), help=(declared.help + default).replace("%", "%%"), **_parsing(declared))


def _parsing(declared: Option) -> dict[str, Any]:
    """The value is None unless the flag is given, so that a config can decide."""
    kind = declared.kind
    if kind is SWITCH:
        return {"action": argparse.BooleanOptionalAction}
    if isinstance(kind, Several):
        return _parsing(replace(declared, kind=kind.kind)) | {"action": "extend", "nargs": "+"}
    if isinstance(kind, Patterns | OneOrMore):
        return {"action": "append", "metavar": declared.metavar}
    if kind is LINES:
        return {"type": lambda text: text.replace("\\n", "\n"), "metavar": declared.metavar}
    if isinstance(kind, OneOf):
        return {"choices": kind.choices}
    if isinstance(kind, Whole):
        return {"type": number(int, kind.minimum, kind.maximum), "metavar": declared.metavar}
    return {"type": number(float, kind.minimum) if isinstance(kind, Real) else str, "metavar": declared.metavar}


def add_decoding_arguments(parser: argparse.ArgumentParser) -> None:
    add_declared_arguments(parser, DECODING_OPTIONS)
    add = parser.add_argument_group("length budgets").add_argument
    add("--max-chars", type=COUNT, metavar="N", help="give each line its best translation of at most N characters")
    add("--max-ratio", type=RATIO, metavar="R", help="limit each translation to R times its source's characters")
    add("--total-budget", type=COUNT, metavar="N", help="limit the size of all translations together")
    add("--budget-unit", choices=["words", "tokens", "chars"], help="what --total-budget counts (default: words)")


def add_chunk_argument(group: Any) -> None:
    text = f"lines that are sorted, translated and written together (default: {BATCHES_PER_CHUNK} batches)"
    group.add_argument("--chunk-lines", type=COUNT, metavar="N", help=text)


def add_pair_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    one_of = group.add_mutually_exclusive_group().add_argument
    one_of("--source", metavar="FILE", help="the source texts, one on each line; - is standard input")
    one_of("--sample", action="store_true", help="use the 60 included model-written English-German pairs")
    add_table_arguments(group, one_of)
    add = group.add_argument
    add(
        "--reference", action="extend", nargs="+", metavar="FILE", help="the correct translations, in one or more files"
    )
    add("--reference-column", action="extend", nargs="+", metavar="NAME", help="a table's column(s) of translations")
    add("--max-pairs", type=COUNT, metavar="N", help="use only the first N pairs")


def add_table_arguments(group: Any, one_of: Callable[..., Any]) -> None:
    one_of("--dataset", metavar="NAME", help="a CSV, TSV, JSONL or Parquet file, a saved folder or a Hub dataset")
    add = group.add_argument
    add("--dataset-config", metavar="NAME", help="which part of a Hub dataset to use, such as de-en")
    add("--split", metavar="NAME", help="the dataset's split")
    add("--source-column", metavar="NAME", help="the table's column of sources: its name, number or language")
    add("--encoding", metavar="NAME", help="the encoding of input files with no byte-order mark (default: utf-8)")


def given(args: object, *names: str) -> dict[str, Any]:
    """Those of the options that have a value, as keyword arguments."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def refuse(args: argparse.Namespace, reason: str, *names: str) -> None:
    """An option that would have no effect is a mistake."""
    for name, value in given(args, *names).items():
        if value is not False:
            raise InputError(f"{flag(name)} {reason}")


def input_paths(args: argparse.Namespace) -> list[str]:
    """The files that a command reads, which no output may replace."""
    paths = list(given(args, "input", "source", "dataset", "hypothesis", "config", "glossary").values())
    baseline = [name for name in given(args, "baseline").values() if isinstance(name, str)]
    paths += [*(path for files in given(args, "reference", "memory").values() for path in files), *baseline]
    for folder in [*given(args, "config", "model").values(), *baseline]:
        paths += model_files(folder)
    return [path for path in paths if not os.path.isdir(path)]


def check_one_reader(args: argparse.Namespace) -> None:
    if input_paths(args).count(STANDARD_STREAM) > 1:
        raise InputError("standard input can be read only once: give - for one file at most")


def find_table(args: argparse.Namespace, path: str | None, columns: Columns, splits: tuple[str, ...]) -> Table | None:
    """The table that the options name: `--dataset`, or `path` if its name or a column option makes it one."""
    if args.dataset is None and not (path and (is_table(path) or columns.source or columns.references)):
        refuse(args, "needs --dataset", *TABLE_OPTIONS)
        return None
    return Table(args.dataset or path or "", columns, args.encoding, args.dataset_config, args.split, splits)


def read_pairs(
    args: argparse.Namespace, *, references: bool = True, splits: tuple[str, ...] = ("validation", "dev", "test")
) -> Pairs:
    """The sources and references, blank ones included. With `references=False` there may be none."""
    if not args.sample and args.source is None and args.dataset is None:
        raise InputError("give the texts with --source and --reference, with --dataset, or with --sample")
    if args.source is None:
        refuse(args, "goes with --source; a table's references are named with --reference-column", "reference")
    check_one_reader(args)
    named = tuple(args.reference_column or ())
    columns = Columns(args.source_column, named if named or references else None, args.source_lang, args.target_lang)
    if table := find_table(args, None if args.reference else args.source, columns, splits):
        pairs = Pairs.from_rows(islice(table.rows(), args.max_pairs), table.name)
    else:
        sample = [SAMPLE / "sample.en", *([SAMPLE / "sample.de"] if references else [])]
        paths = sample if args.sample else [args.source, *(args.reference or ())]
        if references and len(paths) == 1:
            raise InputError("--source needs --reference, the file of its translations")
        sources, *others = read_parallel(paths, encoding=None if args.sample else args.encoding, limit=args.max_pairs)
        pairs = Pairs(sources, others)
    if not pairs.filled():
        raise InputError(f"{args.dataset or args.source}: every pair has a blank side")
    return pairs
