"""The config, the model, the glossary and the memory that the options name."""

import argparse
import os
from contextlib import suppress
from typing import Any

from hf_lengthreward.core.config.data import SHARED, untuned
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.config.loading import GENERATION_CONFIG_KEY, GENERATION_CONFIG_NAME, first_file, read_json
from hf_lengthreward.core.options import OPTIONS, Loaded
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.documents import job
from hf_lengthreward.documents.worker import Worker
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Languages

from . import console
from .options import DECODING_OPTIONS, given, refuse


def load_config(args: argparse.Namespace, *, to_tune: bool = False) -> LengthConfig | None:
    """Read `--config`, and refuse options that contradict it or each other while that costs no waiting."""
    config = None if args.config is None else LengthConfig.from_pretrained(args.config)
    options = given(args, *DECODING_OPTIONS)
    if isinstance(options.get("num_beams"), list):
        del options["num_beams"]
    task = {name: options[name] for name in SHARED if name in options}
    base = (config or LengthConfig()).for_task(task, quiet=True)  # only the model can tell how it spells a language
    beams = (untuned(base, options.get("num_beams")) if to_tune else base).with_options(**options).num_beams
    if beams is not None and (getattr(args, "n_best", None) or 1) > beams and not getattr(args, "do_sample", None):
        raise InputError(f"--n-best {args.n_best} needs as many beams, and there are {beams}")
    if getattr(args, "total_budget", None) is None:
        refuse(args, "needs --total-budget", "budget_unit")
    else:
        refuse(args, "cannot be used with --total-budget, which takes all lines at once", "chunk_lines")
    if getattr(args, "certify", False):
        unsound = [name for name, declared in OPTIONS.items() if declared.stop_rule or not declared.exact]
        refuse(args, "cannot be used with --certify", *unsound, *job.BUDGET_OPTIONS)
        if (getattr(args, "n_best", None) or 1) > 1:
            raise InputError("--n-best cannot be used with --certify, which proves only the best output")
        if args.dtype not in (None, "float32"):
            raise InputError("--certify needs float32: leave out --dtype")
    else:
        refuse(args, "needs --certify", "max_beams")
    return config


def load_model(args: argparse.Namespace, accelerator: Any = None) -> tuple[Any, Any]:
    """The model and its tokenizer, on this rank's device."""
    from transformers.utils import logging

    from hf_lengthreward.core import checkpoints

    if not console.shows_progress() or not os.isatty(2):
        logging.disable_progress_bar()
    device = args.device if accelerator is None else accelerator.device
    dtype = "float32" if getattr(args, "certify", False) else args.dtype
    return checkpoints.load_model(args.model, device=device, dtype=dtype, revision=args.revision)


def load_translator(args: argparse.Namespace, config: LengthConfig | None, accelerator: Any = None) -> tuple[Any, Any]:
    """A `Translator` with the options' settings, and its tokenizer."""
    resources = Ranks(accelerator).from_first(lambda: read_resources(args, config))

    from hf_lengthreward.text.translator import Translator

    model, tokenizer = load_model(args, accelerator)
    options = given(args, *DECODING_OPTIONS) | resources
    return Translator(model, tokenizer, config, accelerator=accelerator, **options), tokenizer


def worker(args: argparse.Namespace, config: LengthConfig | None, ranks: Ranks) -> Worker:
    def load() -> Any:
        translator, args.tokenizer = load_translator(args, config, ranks.accelerator)
        return translator

    return Worker(load, console.progress, ranks, args.chunk_lines)


def read_resources(args: argparse.Namespace, config: LengthConfig | None) -> dict[str, Any]:
    """Read the glossary and the memory, once and before the model. They take their files' places in `args`."""
    files = {name: value for name, value in given(args, "glossary", "memory").items() if not isinstance(value, Loaded)}
    if files:
        vars(args).update(job.read_glossary_and_memory(files, languages(args, config), args.encoding))
    return given(args, "glossary", "memory")


def given_languages(args: argparse.Namespace, config: LengthConfig | None) -> Languages:
    names = ("source_lang", "target_lang", "prefix")
    own = given(config, *names) | given(args, *names)
    return Languages.of(own.get("source_lang"), own.get("target_lang"), own.get("prefix", ""))


def languages(args: argparse.Namespace, config: LengthConfig | None) -> Languages:
    """The given languages, or else those that the model's small files name. The model is not loaded."""
    known = given_languages(args, config)
    with suppress(InputError, OSError, ValueError):  # loading the model will name the cause
        if not all(known) and args.model and config is None:
            known = given_languages(args, _carried_config(args))
        if not all(known) and args.model and (path := first_file(args.model, args.revision, "tokenizer_config.json")):
            made_for = read_json(path, path.name)
            return known.or_else(Languages.of_model(made_for.get("source_lang"), made_for.get("target_lang")))
    return known


def _carried_config(args: argparse.Namespace) -> LengthConfig | None:
    path = first_file(args.model, args.revision, GENERATION_CONFIG_NAME)
    stored = path and read_json(path, path.name).get(GENERATION_CONFIG_KEY)
    return LengthConfig.from_dict(stored) if stored else None
