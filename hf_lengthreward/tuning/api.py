"""The two ways in: `tune` with a model, and `tune_from_file` with a kept decode.

Tuning reads the pairs (`pairs`), decodes them once (`runner`), tunes a scorer on that decode (`methods`), and chooses
among the settings (`recommendation`).
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath
from typing import Any

from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.options import given_options, shows_options
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.readers.lines import suffix_of

from . import MEMORY_SUFFIXES
from .methods import Method
from .metrics.corpus import accent_warning
from .pairs import pairs_of_memory, shift_warning, swap_warning, tuning_pairs
from .recommendation import recommend
from .replay import Replay, texts_of
from .result import TuneResult

logger = logging.getLogger(__name__)


@shows_options("tune")
def tune(
    model: Any,
    tokenizer: Any,
    sources: Any,
    references: Sequence[str] | Sequence[Sequence[str]] | None = None,
    *,
    method: str | None = None,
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
    From 100 pairs up, a reward for each word is learned and judged in the same way, unless `learned_rewards` is False.
    At most 500 of the pairs are then decoded.
    `check_fast` also tries `fast`, and recommends it if it scores no lower.
    The default `method` is "perceptron". For a summariser it is "rouge", and gains are in ROUGE.

    `sources` is a list of texts, a `datasets` dataset, or the path of a PO, TMX or XLIFF file.
    `references` is a list of texts, or one such list for each
    reference. With none, give `length_ratio`: the words wanted for each word of the source. A dataset's
    references are then used only if `reference_column` names them.
    `config` (by default the model's own, if it has one) gives what the options leave open, and keeps its tunings for
    other beam sizes. `candidate_file` keeps the decode for `tune_from_file`; `resume` goes on with one that broke off.
    """
    from .runner import Runner  # it imports torch, which tune_from_file does without

    options = given_options("tune", options)
    chosen = Method(method, length_ratio, initial_reward, keep_reward)
    if resume and candidate_file is None:
        raise InputError("resume=True needs candidate_file, the file that holds the unfinished decode")
    columns: dict[str, Any] = {"source_column": source_column, "reference_column": reference_column}
    columns |= {name: options.get(name) for name in ("source_lang", "target_lang")}
    if isinstance(sources, str | PathLike) and references is None and suffix_of(fspath(sources)) in MEMORY_SUFFIXES:
        path, languages = (
            sources,
            Languages.of(columns["source_lang"], columns["target_lang"], options.get("prefix", "")),
        )
        sources = Ranks(accelerator).from_first(lambda: pairs_of_memory(path, languages))
    pairs = tuning_pairs(sources, references, length_ratio=length_ratio, **columns)
    shifted = _warn(shift_warning(pairs), accelerator)  # before the decode, so that the user can stop it
    runner = Runner(model, tokenizer, pairs, chosen, options, accelerator, progress, resume)
    replay = runner.decode(config, candidate_file, check_fast=check_fast)
    return _result(replay, chosen, shifted, accelerator)


def tune_from_file(
    candidate_file: str | PathLike[str],
    *,
    method: str | None = None,
    length_ratio: float | None = None,
    initial_reward: float | None = None,
    keep_reward: bool = False,
) -> TuneResult:
    """Tune on the decode that `tune(candidate_file=...)` kept. This needs no model, and does not import torch."""
    chosen, replay = Method(method, length_ratio, initial_reward, keep_reward), Replay.load(candidate_file)
    return _result(replay, chosen, _warn(shift_warning(replay.pairs, replay.origin.skipped)))


def _result(replay: Replay, method: Method, warnings: tuple[str, ...], accelerator: Any = None) -> TuneResult:
    warnings += _warn(swap_warning(replay), accelerator)
    warnings += _warn(accent_warning(texts_of(replay.outputs(None)), replay.pairs.references), accelerator)
    result, _ = recommend(replay, method)
    return replace(result, notes=result.notes + warnings)


def _warn(message: str | None, accelerator: Any = None) -> tuple[str, ...]:
    if message and Ranks(accelerator).is_first:
        logger.warning(message)
    return (message,) if message else ()
