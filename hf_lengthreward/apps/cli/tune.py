"""Adapt a model to sentence pairs, without training it, and save the setting as a config."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from hf_lengthreward.core.config.data import with_earlier
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.config.loading import ConfigNotFoundError, find_config, in_folder
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.documents.output import check_output
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.lines import is_stream, suffix_of
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning import MEMORY_SUFFIXES
from hf_lengthreward.tuning.candidate_file import check_candidate_file

from . import console, options, resources

# A copy of tuning.methods.METHODS. Importing that would load sacreBLEU, and make --help slow.
METHODS = ("perceptron", "bleu", "chrf", "rouge", "average", "gnmt", "bounded_reward", "brevity_penalty", "auto")
_TUNER_OPTIONS = ("method", "length_ratio", "initial_reward", "keep_reward")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser, required=False)
    options.add_pair_arguments(parser)
    options.add_declared_arguments(parser, options.TUNING_OPTIONS)
    add = parser.add_argument_group("tuning").add_argument
    add("--method", choices=METHODS, help="what to tune, and how (default: perceptron, or rouge for a summariser)")
    add(
        "--length-ratio",
        type=options.RATIO,
        metavar="R",
        help="tune for outputs R times as long as the references, or as the sources if there are no references",
    )
    add("--initial-reward", type=options.REAL, metavar="G", help="the reward that tuning starts from (default: 0.2)")
    add("--keep-reward", action="store_true", help="save the tuned reward even if it gives no reliable gain")
    add("--check-fast", action="store_true", help="also try --fast, and recommend it if it loses no BLEU")
    group = parser.add_argument_group("output")
    add, one_of = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("--output", metavar="DIR", help="save the config in this folder, which may be the model's own")
    add("--push-to-hub", metavar="REPO", help="upload the config to this Hub repo")
    add("--private", action="store_true", help="make that repo private, if it is new")
    add("--json", action="store_true", help="print the result as JSON")
    add("--candidate-file", metavar="FILE", help="save the decoded candidates here; without --model, tune from them")
    one_of("--resume", action="store_true", help="continue the decode in the candidate file, if there is one")
    one_of("--restart", action="store_true", help="replace the candidate file")


def run(args: argparse.Namespace) -> int:
    if args.model is None and args.candidate_file is None:
        raise InputError("give --model, or --candidate-file to tune from an earlier decode")
    with console.join_ranks(args.device) as ranks:
        saved = _check_outputs(args) if ranks.is_first else LengthConfig()
        result, saved = (_tune_from_file(args), saved) if args.model is None else _tune_model(args, ranks, saved)
        if ranks.is_first:
            shown = json.dumps(result.to_dict(), indent=2) if args.json else result.table(_next_step(args, result))
            try:
                print(shown, flush=True)
            finally:  # a closed pipe must not cost the config
                _save(args, with_earlier(result.recommended, saved))
    return 0


def _tune_model(args: argparse.Namespace, ranks: Ranks, saved: LengthConfig) -> tuple[Any, LengthConfig]:
    """The result, and the `saved` config with the cues that it lacks if it is of an earlier format."""
    config, pairs = ranks.from_first(lambda: _read_inputs(args))
    model, tokenizer = resources.load_model(args, ranks.accelerator)

    from hf_lengthreward.tuning.api import tune
    from hf_lengthreward.tuning.tasks import with_cues

    result = tune(
        model,
        tokenizer,
        pairs,
        config=config,
        accelerator=ranks.accelerator,
        progress=console.shows_progress(),
        **options.given(args, *_TUNER_OPTIONS, *options.TUNING_OPTIONS, "check_fast", "resume", "candidate_file"),
    )
    return result, with_cues(saved, model, tokenizer)


def _read_inputs(args: argparse.Namespace) -> tuple[LengthConfig | None, Pairs]:
    """`tune` refuses these mistakes too, but only once the model is loaded, and not by the flags' names."""
    if args.num_beams == 1:
        raise InputError("a length correction does nothing with --num-beams 1: use 2 or more beams")
    if args.method not in (None, "perceptron"):
        options.refuse(args, f"is for the perceptron, not for --method {args.method}", "length_ratio", "initial_reward")
    if args.check_fast:
        options.refuse(args, "cannot be combined with --check-fast", "fast", "length_ratio")
    if args.beam_style == "competing":
        options.refuse(args, "cannot be combined with --beam-style competing", "candidate_file")
    config = resources.load_config(args, to_tune=True)
    pairs = read_tuning_pairs(args, config, references=args.length_ratio is None)
    if args.candidate_file is None:
        options.refuse(args, "needs --candidate-file", "resume", "restart")
    elif is_stream(args.candidate_file):
        raise InputError("--candidate-file must be a file")
    else:
        check_output(args.candidate_file, [*options.input_paths(args), args.output])
        if os.path.exists(args.candidate_file) and os.path.getsize(args.candidate_file):
            check_candidate_file(args.candidate_file)
            if not args.resume and not args.restart:
                raise InputError(
                    f"{args.candidate_file} already holds a decode. Add --resume to use it, or --restart to replace it"
                )
    return config, pairs


def read_tuning_pairs(args: argparse.Namespace, config: LengthConfig | None, *, references: bool = True) -> Pairs:
    """Beside what the other commands take, `--source` may be a file of a translation tool."""
    if args.reference or suffix_of(path := args.source or args.dataset or "") not in MEMORY_SUFFIXES:
        return options.read_pairs(args, references=references)
    from hf_lengthreward.tuning.pairs import pairs_of_memory

    options.refuse(args, f"is for a table, not for {path}", *options.TABLE_OPTIONS)
    pairs = pairs_of_memory(path, resources.languages(args, config), args.encoding)
    return pairs.subset(range(len(pairs))[: args.max_pairs])


def _tune_from_file(args: argparse.Namespace) -> Any:
    from hf_lengthreward.tuning.api import tune_from_file

    of_model = ("config", "restart", "revision", "dtype", "check_fast")
    unused = (*options.TUNING_OPTIONS, "resume", *options.PAIR_OPTIONS, *of_model)
    options.refuse(args, "needs --model: a candidate file has its own texts and settings", *unused)
    return tune_from_file(args.candidate_file, **options.given(args, *_TUNER_OPTIONS))


def _next_step(args: argparse.Namespace, result: Any) -> str:
    from hf_lengthreward.tuning.result import translate_command

    if (config := args.output or args.push_to_hub) is None:
        return "run this again with --output DIR to save the setting as a config"
    model = args.model or result.recommended.tunings[0].model or "MODEL"
    same = options.given(args, "revision", "dtype", "int8", "max_new_tokens")
    return translate_command({"model": model, "config": config, **same, "input": "FILE"})


def _check_outputs(args: argparse.Namespace) -> LengthConfig:
    """Refuse a place where the config could not be saved, and return the config that is there now."""
    if args.push_to_hub is None:
        options.refuse(args, "needs --push-to-hub", "private")
    else:
        _check_repo(args.push_to_hub)
    if args.output is None:
        return LengthConfig()
    check_output(args.output, folder=True)
    try:
        return find_config(LengthConfig, in_folder(Path(args.output).expanduser()), args.output, whole=False)
    except ConfigNotFoundError:
        return LengthConfig()


def _check_repo(repo_id: str) -> None:
    from huggingface_hub import get_token
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(repo_id)
    except ValueError as error:
        raise InputError(f"--push-to-hub: {error}") from None
    if get_token() is None:
        raise InputError("--push-to-hub needs a token: run `hf auth login`, or set HF_TOKEN")


def _save(args: argparse.Namespace, config: LengthConfig) -> None:
    if args.output is not None:
        config.save_pretrained(args.output)
        console.logger.info("saved the config in %s", args.output)
    if args.push_to_hub is not None:
        try:
            config.push_to_hub(args.push_to_hub, private=args.private or None)
        except Exception as error:  # the Hub's client and its HTTP library share no base class
            raise OSError(f"cannot push to {args.push_to_hub}: {error}") from None
        console.logger.info("pushed the config to %s", args.push_to_hub)
