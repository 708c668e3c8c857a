"""The texts that the options name."""

import argparse
import os
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ..files.columns import Columns
from ..files.lines import STANDARD_STREAM
from ..files.pairs import Pairs, read_parallel
from ..files.tables import Table, is_table
from .options import TABLE_OPTIONS, given, refuse

SAMPLE = Path(__file__).parent.parent / "sample"
_MODEL_FILES = ("*config.json", "tokenizer*", "vocab.*", "*.safetensors", "*.bin", "*.model", "*.spm")


def input_paths(args: argparse.Namespace) -> list[str]:
    """The files that a command reads, which no output may replace."""
    paths = list(given(args, "input", "source", "dataset", "hypothesis", "config", "glossary").values())
    baseline = [name for name in given(args, "baseline").values() if isinstance(name, str)]
    paths += [*(path for files in given(args, "reference", "memory").values() for path in files), *baseline]
    for folder in [*given(args, "config", "model").values(), *baseline]:
        paths += [str(path) for pattern in _MODEL_FILES for path in Path(folder).glob(pattern)]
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
