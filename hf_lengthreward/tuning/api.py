"""The two ways in: with a model, or with a file of candidates."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.declarations import SWITCH
from hf_lengthreward.core.options import given_options, shows_options
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.pairs import Pairs, pairs_from_dataset

from .alignment import shift_warning, swap_warning
from .methods import Method
from .metrics.corpus import accent_warning
from .metrics.statistics import reference_lists
from .replay import Replay, texts_of
from .result import TuneResult
from .summary import fit

logger = logging.getLogger(__name__)


@shows_options("tune")
def tune(
    model: Any,
    tokenizer: Any,
    sources: Any,
    references: Sequence[str] | Sequence[Sequence[str]] | None = None,
    *,
    method: str = "perceptron",
    config: LengthConfig | str | PathLike[str] | None = None,
    length_ratio: float | None = None,
    initial_reward: float | None = None,
    keep_reward: bool = False,
    check_fast: bool = False,
    source_column: str | None = None,
    reference_column: str | Sequence[str] | None = None,
    accelerator: Any = None,
    candidate_file: str | PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = True,
    **options: Any,
) -> TuneResult:
    """Decode a development set once, and tune a length correction on it. The model is left as it was.

    The result's `recommended` is the config to use. It has the correction, `split_sentences` or the copy guard only if
    they give a reliable gain on held-out lines. `keep_reward` applies the tuned correction whatever it scores.
    `check_fast` also tries `fast`, and recommends it if it scores no lower.

    `sources` is a list of texts or a `datasets` dataset. `references` is a list of texts, or one such list for each
    reference. With none, give `length_ratio`: the words wanted for each word of the source. A dataset's
    references are then used only if `reference_column` names them.
    `config` (by default the model's own, if it has one) gives what the options leave open, and keeps its tunings for
    other beam sizes. `candidate_file` keeps the decode for `tune_from_file`; `resume` goes on with one that broke off.
    """
    from .runner import Runner  # these import torch
    from .trials import Trials

    options = given_options("tune", options)
    chosen = Method(method, length_ratio, initial_reward, keep_reward)
    if resume and candidate_file is None:
        raise InputError("resume=True needs candidate_file, the file that holds the unfinished decode")
    with_references = length_ratio is None or reference_column is not None
    columns = {"source_column": source_column, "reference_column": reference_column, "with_references": with_references}
    languages = {name: options.get(name) for name in ("source_lang", "target_lang")}
    given = as_pairs(sources, references, **columns, **languages)
    pairs = without_blanks(given)
    runner = Runner(model, tokenizer, options, accelerator, progress)
    config = runner.search_config(pairs, chosen, config)
    if SWITCH.check("check_fast", check_fast) and (length_ratio or config.fast or config.beam_style == "competing"):
        raise InputError(
            "check_fast compares BLEU with and without fast. "
            "It cannot be combined with fast, length_ratio or beam_style='competing'"
        )
    shifted = _warn(shift_warning(given), accelerator)
    replay = runner.replay(given, config, chosen, candidate_file, resume=resume)
    Trials(runner, given, replay, chosen, candidate_file, resume).run(check_fast=check_fast)
    return _fit_and_warn(replay, chosen, shifted, accelerator)


def tune_from_file(
    candidate_file: str | PathLike[str],
    *,
    method: str = "perceptron",
    length_ratio: float | None = None,
    initial_reward: float | None = None,
    keep_reward: bool = False,
) -> TuneResult:
    """Tune on the decode that `tune(candidate_file=...)` kept. This needs no model, and does not import torch."""
    chosen, replay = Method(method, length_ratio, initial_reward, keep_reward), Replay.load(candidate_file)
    return _fit_and_warn(replay, chosen, _warn(shift_warning(replay.pairs, replay.origin.skipped)))


def without_blanks(pairs: Pairs) -> Pairs:
    if not (filled := pairs.filled()):
        raise InputError("there is nothing to tune on: " + ("every pair has a blank side" if pairs else "no sources"))
    return pairs.subset(filled)


def as_pairs(sources: Any, references: Any, **columns: Any) -> Pairs:
    """From lists of texts, or from a dataset. `columns` go to `pairs_from_dataset`."""
    if isinstance(sources, Pairs):
        return sources
    if isinstance(sources, str | bytes) or not isinstance(sources, Iterable):
        raise InputError("sources must be a list of texts, or a dataset")
    items = sources if isinstance(sources, Mapping) else list(sources)
    if isinstance(items, Mapping) or (items and isinstance(items[0], Mapping)):
        if references is not None:
            raise InputError("a dataset holds its own references: name their column with reference_column")
        return pairs_from_dataset(items, **columns)
    if columns.get("source_column") or columns.get("reference_column"):
        raise InputError("source_column and reference_column need a dataset, not a list of texts")
    if not all(text is None or isinstance(text, str) for text in items):
        raise InputError("each source must be a text")
    lists = [] if references is None else reference_lists(references, len(items), "sources")
    return Pairs([text or "" for text in items], lists)


def _fit_and_warn(replay: Replay, method: Method, warnings: tuple[str, ...], accelerator: Any = None) -> TuneResult:
    warnings += _warn(swap_warning(replay), accelerator)
    warnings += _warn(accent_warning(texts_of(replay.outputs(None)), replay.pairs.references), accelerator)
    result = fit(replay, method)
    return replace(result, notes=result.notes + warnings)


def _warn(message: str | None, accelerator: Any = None) -> tuple[str, ...]:
    if message and Ranks(accelerator).is_first:
        logger.warning(message)
    return (message,) if message else ()
