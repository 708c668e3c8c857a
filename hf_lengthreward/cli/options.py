"""The options that the commands share."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from .. import config
from ..errors import InputError
from ..settings import BEAM_STYLES, MAX_BEAMS

TEXT_OPTIONS = ("prefix", "source_lang", "target_lang")
SEARCH_OPTIONS = ("num_beams", *config.SEARCH_OPTIONS)
CORRECTION_OPTIONS = ("word_reward", "length_normalization", "length_penalty")
TRANSLATOR_OPTIONS = (
    *(*TEXT_OPTIONS, *SEARCH_OPTIONS, *CORRECTION_OPTIONS),
    *("int8", "batch_size", "certify", "max_beams", "split_sentences", "max_new_tokens"),
)
TABLE_OPTIONS = ("dataset_config", "split", "source_column", "reference_column")
PAIR_OPTIONS = ("source", "reference", "dataset", "sample", "max_pairs", "encoding", *TABLE_OPTIONS)
BUDGET_OPTIONS = ("max_chars", "max_ratio", "total_budget", "budget_unit")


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
    add("--model", required=required, metavar="NAME", help="a seq2seq model or an adapter: a Hub name or a folder")
    add("--revision", metavar="REV", help="the model's branch, tag or commit on the Hub")
    add("--device", help="cpu, cuda, cuda:1, ... (default: a GPU if there is one)")
    add("--dtype", choices=["float32", "float16", "bfloat16"], type=_dtype, help="the type of the weights")
    add("--int8", action="store_true", help="faster, approximate matrix products on a CPU")
    add("--batch-size", type=COUNT, metavar="N", help="sentences in a batch (default: by beam and device)")


def add_text_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("task").add_argument
    add("--config", metavar="NAME", help="a tuned config: a folder, a file or a Hub name; other options win over it")
    add("--prefix", metavar="TEXT", help='put before each source, as in "translate English to German: "')
    add("--source-lang", metavar="CODE", help="for a multilingual model, as in en_XX or eng_Latn")
    add("--target-lang", metavar="CODE", help="for a multilingual model, as in fr_XX, fra_Latn or fra")


def add_search_arguments(parser: argparse.ArgumentParser, *, beams: bool = True) -> Any:
    group = parser.add_argument_group("search")
    add = group.add_argument
    if beams:
        kind = number(int, 1, MAX_BEAMS)
        add("--num-beams", type=kind, metavar="K", help="default: the config's, else the model's if over 1, else 4")
    add("--beam-style", choices=BEAM_STYLES, help="when a hypothesis may finish (default: standard)")
    add("--search-ratio", type=number(float, 0, 100), metavar="R", help="search for at least R steps per source token")
    add("--copy-guard", action=argparse.BooleanOptionalAction, help="prune untranslated copies of the source")
    return group


def add_stop_arguments(group: Any) -> None:
    add = group.add_argument
    add("--patience", type=REAL, metavar="P", help="stop once P times as many hypotheses as beams have finished")
    add("--max-new-tokens", type=COUNT, metavar="N", help="cut outputs here (default: by the source's length)")


def add_decoding_arguments(parser: argparse.ArgumentParser) -> None:
    add_stop_arguments(add_search_arguments(parser))
    add = parser.add_argument_group("decoding").add_argument
    add("--word-reward", type=REAL, metavar="G", help="add G to the log-probability for each token")
    add("--length-normalization", choices=["average", "gnmt", "none"], help="divide by a power of the length")
    add("--length-penalty", type=REAL, metavar="A", help="that power")
    add("--split-sentences", action="store_true", help="translate a line's sentences one by one, and join them")
    add("--certify", action="store_true", help="widen the beam until the output is proved the best, within a budget")
    add("--max-beams", type=number(int, 1, MAX_BEAMS), metavar="K", help="that budget: the widest beam (default: 256)")
    add = parser.add_argument_group("length budgets").add_argument
    add("--max-chars", type=COUNT, metavar="N", help="give each line its best translation of at most N characters")
    add("--max-ratio", type=RATIO, metavar="R", help="the same, with a limit of R times the source's characters")
    add("--total-budget", type=COUNT, metavar="N", help="a limit for all lines together")
    add("--budget-unit", choices=["words", "tokens", "chars"], help="its unit (default: words)")


def add_pair_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    one_of = group.add_mutually_exclusive_group().add_argument
    one_of("--source", metavar="FILE", help="one text a line; - is standard input")
    one_of("--sample", action="store_true", help="60 English-German pairs that come with the package")
    add_table_arguments(group, one_of)
    add = group.add_argument
    add("--reference", action="extend", nargs="+", metavar="FILE", help="their translations; several files may follow")
    add("--reference-column", action="extend", nargs="+", metavar="NAME", help="a table's column(s) of translations")
    add("--max-pairs", type=COUNT, metavar="N", help="use only the first N pairs")


def add_table_arguments(group: Any, one_of: Callable[..., Any]) -> None:
    one_of("--dataset", metavar="NAME", help="a CSV, TSV, JSONL or Parquet file, a saved folder or a Hub dataset")
    add = group.add_argument
    add("--dataset-config", metavar="NAME", help="the dataset's config, as in de-en")
    add("--split", metavar="NAME", help="the dataset's split")
    add("--source-column", metavar="NAME", help="a column, a language of a translation column, or a number")
    add("--encoding", metavar="NAME", help="of text files with no byte-order mark (default: utf-8)")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the options that have a value, as keyword arguments."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def refuse(args: argparse.Namespace, reason: str, *names: str) -> None:
    """An option that would have no effect is a mistake."""
    for name, value in given(args, *names).items():
        if value is not False:
            raise InputError(f"--{name.replace('_', '-')} {reason}")


def _dtype(name: str) -> str:
    return {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}.get(name, name)
