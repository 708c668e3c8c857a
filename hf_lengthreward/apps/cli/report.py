"""Compare beam sizes and corrections, and write a page that says which to use."""

import argparse
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hf_lengthreward.core.config.data import untuned
from hf_lengthreward.core.config.in_force import unchecked_config
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.config.loading import CONFIG_NAME
from hf_lengthreward.core.options import MAX_BEAMS
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.documents.output import check_output
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.candidate_file import OtherWorkError

from . import console, options, resources
from .tune import read_tuning_pairs

DEFAULT_BEAMS = (4, 16, 64)
_FOR_ALL_BEAMS = tuple(name for name in options.TUNING_OPTIONS if name != "num_beams")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser, required=False)
    options.add_pair_arguments(parser)
    options.add_declared_arguments(parser, _FOR_ALL_BEAMS)
    add = parser.add_argument_group("report").add_argument
    kind = options.number(int, 2, MAX_BEAMS)
    add("--num-beams", type=kind, nargs="+", metavar="K", help="the beam sizes to compare (default: 4 16 64)")
    add("--output", required=True, metavar="DIR", help="the folder for the page, its data and the decodes")
    add("--candidate-file", nargs="+", metavar="FILE", help="decodes to use without --model, one for each beam")
    add("--restart", action="store_true", help="replace the decodes that are in DIR, which are otherwise used again")


def run(args: argparse.Namespace) -> int:
    if (args.model is None) == (args.candidate_file is None):
        raise InputError("give either --model, or --candidate-file to report on earlier decodes")
    if missing := [name for name in ("matplotlib", "jinja2") if find_spec(name) is None]:
        raise InputError(f"the report needs {' and '.join(missing)}: pip install {' '.join(missing)}")
    with console.join_ranks(args.device) as ranks:
        if ranks.is_first:
            _check_outputs(args)
        replays, tracer = (_load(args), None) if args.model is None else _decode(args, ranks)
        if ranks.is_first:
            _write(replays, tracer, args.output)
    return 0


def _check_outputs(args: argparse.Namespace) -> None:
    folder, kept = Path(args.output), [*options.input_paths(args), *(args.candidate_file or ())]
    for path in (args.output, folder / "plots", folder / "config", folder / "candidates"):
        check_output(path, folder=True)
    for name in ("report.html", "report.json", f"config/{CONFIG_NAME}"):
        check_output(folder / name, kept)


def _load(args: argparse.Namespace) -> list[Any]:
    from hf_lengthreward.tuning.replay import Replay

    model = ("config", "num_beams", "revision", "dtype", "restart")
    unused = (*_FOR_ALL_BEAMS, *options.PAIR_OPTIONS, *model)
    options.refuse(args, "needs --model: a candidate file has its own texts and settings", *unused)
    return [Replay.load(path) for path in args.candidate_file]


def _read_inputs(args: argparse.Namespace) -> tuple[LengthConfig | None, Pairs]:
    pairs = read_tuning_pairs(args, config := resources.load_config(args, to_tune=True))
    if (args.beam_style or (config and config.beam_style)) == "competing":
        raise InputError("a report cannot use --beam-style competing, which needs a new decode for each reward")
    if len(pairs.filled()) < 2:
        raise InputError("a report needs at least two sentences with references")
    return config, pairs


def _decode(args: argparse.Namespace, ranks: Ranks) -> tuple[list[Any], Any]:
    """A replay for each beam size, and the function that traces a translation through the model."""
    base, pairs = ranks.from_first(lambda: _read_inputs(args))
    model, tokenizer = resources.load_model(args, ranks.accelerator)

    from hf_lengthreward.tuning.methods import Method
    from hf_lengthreward.tuning.report.figures import trace
    from hf_lengthreward.tuning.runner import Runner

    base = untuned(unchecked_config(model, base))  # one kind of search for all the beams
    given, progress = options.given(args, *_FOR_ALL_BEAMS), console.shows_progress()
    runner = Runner(model, tokenizer, pairs, Method(), given, ranks.accelerator, progress, resume=not args.restart)
    replays = []
    for num_beams in sorted(set(args.num_beams or DEFAULT_BEAMS)):
        path = Path(args.output, "candidates", f"beam-{num_beams}.jsonl")
        try:
            replays.append(runner.decode(base, path, num_beams=num_beams))
        except OtherWorkError as error:
            raise InputError(f"{error} (--restart replaces it)") from None
    return replays, partial(trace, model, tokenizer, replays[-1].config)


def _write(replays: list[Any], tracer: Any, folder: str) -> None:
    from hf_lengthreward.tuning.report.figures import collect_figures
    from hf_lengthreward.tuning.report.page import headline, write_page

    figures = collect_figures(replays, tracer)
    for warning in figures["warnings"]:
        console.logger.warning("%s", warning)
    try:
        print(headline(figures), figures["recommendation"]["code"], sep="\n", flush=True)
    finally:  # a closed pipe must not cost the page
        console.logger.info("wrote %s", write_page(figures, folder))
