"""Any metric of the `evaluate` library, by name or by the path of its script."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Any

from ..errors import InputError, one_line

# (outputs, each sentence's references) → named values
Metric = Callable[[Sequence[str], Sequence[Sequence[str]]], dict[str, float]]

_HINTS = {
    "meteor": "; without the Hub it needs `pip install nltk` and `python -m nltk.downloader wordnet`",
    "rouge": "; without the Hub it needs `pip install rouge-score`",
}


def load_metric(name: str) -> Metric:
    """Load a metric, and try it, so that a wrong one is found before any decoding."""
    if (installed := installed_metric(name)) is not None:
        return installed
    import evaluate

    try:
        module = evaluate.load(name, keep_in_memory=True)
    except Exception as error:  # the script is other people's code, and may raise anything
        raise InputError(f"cannot load the metric {name!r} ({one_line(error)}){_HINTS.get(name, '')}") from error

    def compute(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
        as_lists = any(len(row) > 1 for row in references) or not _takes_single_references(module)
        try:
            values = module.compute(
                predictions=list(outputs), references=[list(row) if as_lists else row[0] for row in references]
            )
        except Exception as error:
            raise InputError(
                f"the metric {name!r} cannot be computed from outputs and references alone: {one_line(error)}"
            ) from error
        return _named_numbers(Path(name).stem, values, len(outputs))

    compute(["This is a short test."] * 2, [["This is a small test."]] * 2)  # some want sources or options as well
    return compute


def installed_metric(name: str) -> Metric | None:
    """METEOR or ROUGE straight from the package that `evaluate`'s script wraps, if it is here: no Hub is needed."""
    with suppress(ImportError, LookupError):
        if metric := {"meteor": _meteor, "rouge": _rouge}.get(name):
            metric(["a test"], [["the trial"]])  # NLTK looks for its data only at first use
            return metric
    return None


def _meteor(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    from nltk import word_tokenize
    from nltk.translate.meteor_score import meteor_score

    words = partial(word_tokenize, preserve_line=True)  # needs no sentence splitter, and so no second download
    pairs = zip(outputs, references, strict=True)
    return {"meteor": fmean(meteor_score(map(words, row), words(output)) for output, row in pairs)}


def _rouge(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    kinds = ["rouge1", "rouge2", "rougeL", "rougeLsum"]
    scorer = RougeScorer(kinds, tokenizer=DefaultTokenizer())  # with no tokenizer, it sets up the root logger
    scores = [scorer.score_multi(row, output) for output, row in zip(outputs, references, strict=True)]
    return {kind: fmean(score[kind].fmeasure for score in scores) for kind in kinds}


def _takes_single_references(module: Any) -> bool:
    choices = module.features if isinstance(module.features, list) else [module.features]
    return any(getattr(features.get("references"), "dtype", None) == "string" for features in choices)


def _named_numbers(name: str, values: Any, count: int) -> dict[str, float]:
    """Keep the numbers, and the means of those given per sentence, under keys that begin with the metric's name."""
    numbers = {}
    for key, value in (values if isinstance(values, Mapping) else {name: values}).items():
        if isinstance(value, list) and len(value) == count and all(isinstance(item, Real) for item in value):
            value = fmean(value)
        if isinstance(value, Real):
            numbers[name if key == "score" else key if key.startswith(name) else f"{name}_{key}"] = float(value)
    return numbers
