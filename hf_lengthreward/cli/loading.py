"""The config and the model that the options name."""

import argparse
import os
from typing import Any

from ..config import LengthConfig
from ..config.tuned_beams import untuned
from ..errors import InputError
from ..files.glossary import read_glossary
from ..options import OPTIONS
from ..ranks import Ranks
from ..terms import Glossary
from . import console
from .options import BUDGET_OPTIONS, DECODING_OPTIONS, given, refuse


def load_config(args: argparse.Namespace, *, to_tune: bool = False) -> LengthConfig | None:
    """Read `--config`, and refuse options that contradict it or each other while that costs no waiting."""
    config = None if args.config is None else LengthConfig.from_pretrained(args.config)
    options = given(args, *DECODING_OPTIONS)
    if isinstance(options.get("num_beams"), list):
        del options["num_beams"]
    base = config or LengthConfig()
    beams = (untuned(base, options.get("num_beams")) if to_tune else base).with_options(**options).num_beams
    if beams is not None and (getattr(args, "n_best", None) or 1) > beams:
        raise InputError(f"--n-best {args.n_best} needs as many beams, and there are {beams}")
    if getattr(args, "total_budget", None) is None:
        refuse(args, "needs --total-budget", "budget_unit")
    else:
        refuse(args, "cannot be used with --total-budget, which takes all lines at once", "chunk_lines")
    if getattr(args, "certify", False):
        unsound = [name for name, declared in OPTIONS.items() if declared.stop_rule or not declared.exact]
        refuse(args, "cannot be used with --certify", *unsound, *BUDGET_OPTIONS)
        if (getattr(args, "n_best", None) or 1) > 1 or args.dtype not in (None, "float32"):
            raise InputError("--certify proves one output a line, in float32: leave out --n-best and --dtype")
    else:
        refuse(args, "needs --certify", "max_beams")
    return config


def load_model(args: argparse.Namespace, accelerator: Any = None) -> tuple[Any, Any]:
    """The model and its tokenizer, on this rank's device."""
    from transformers.utils import logging

    from .. import text

    if not console.shows_progress() or not os.isatty(2):
        logging.disable_progress_bar()
    device = args.device if accelerator is None else accelerator.device
    dtype = "float32" if getattr(args, "certify", False) else args.dtype
    return text.load_model(args.model, device=device, dtype=dtype, revision=args.revision)


def load_translator(args: argparse.Namespace, config: LengthConfig | None, accelerator: Any = None) -> tuple[Any, Any]:
    """A `Translator` with the options' settings, and its tokenizer."""
    options = given(args, *DECODING_OPTIONS)
    if "glossary" in options:
        options["glossary"] = Ranks(accelerator).from_first(lambda: load_glossary(args, config))

    from ..text import Translator

    model, tokenizer = load_model(args, accelerator)
    return Translator(model, tokenizer, config, accelerator=accelerator, **options), tokenizer


def load_glossary(args: argparse.Namespace, config: LengthConfig | None = None) -> Glossary:
    """UTF-8 is tried first, since `--encoding` may be meant for another file."""
    languages = [getattr(args, name) or getattr(config, name, None) for name in ("source_lang", "target_lang")]
    try:
        return read_glossary(args.glossary, *languages)
    except InputError:
        if args.encoding is None:
            raise
        return read_glossary(args.glossary, *languages, encoding=args.encoding)
