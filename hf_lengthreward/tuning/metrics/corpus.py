"""Scores for a corpus of texts or for a Trainer's predictions: our own, and any metric of the `evaluate` library."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Any
from unicodedata import is_normalized, normalize

import numpy as np

from hf_lengthreward.errors import InputError, one_line

from .statistics import References, reference_lists

logger = logging.getLogger(__name__)

# (outputs, each sentence's references) → named values
Metric = Callable[[Sequence[str], Sequence[Sequence[str]]], dict[str, float]]

_HINTS = {
    "meteor": "; without the Hub it needs `pip install nltk` and `python -m nltk.downloader wordnet`",
    "rouge": "; without the Hub it needs `pip install rouge-score`",
}


def score_corpus(
    outputs: Sequence[str],
    references: Sequence[str] | Sequence[Sequence[str]],
    *,
    target_lang: str | None = None,
    extra_metrics: Sequence[str | Metric] = (),
) -> dict[str, Any]:
    """Give `bleu`, `chrf`, `length_ratio`, `empty`, `sentences`, `signature` and `chrf_signature`.

    `references` has one list for each reference. `extra_metrics` are names for `evaluate.load`, or what `load_metric`
    returned; their values keep that library's scale.
    """
    if isinstance(outputs, str) or not len(outputs) or not all(isinstance(output, str) for output in outputs):
        raise InputError("outputs must be a list of one or more texts")
    lists = reference_lists(references, len(outputs))
    if warning := accent_warning(outputs, lists):
        logger.warning(warning)
    corpus = References(lists, target_lang)
    if corpus.too_short_for_bleu(outputs):
        logger.warning("BLEU is 0 because it needs four words in a row, and no output is that long: go by chrF.")
    scores: dict[str, Any] = {
        **corpus.scores(outputs),
        "sentences": len(outputs),
        "signature": corpus.signature(),
        "chrf_signature": corpus.signature("chrf"),
    }
    for metric in _loaded(extra_metrics):
        for key, value in metric(outputs, corpus.by_sentence).items():
            scores[f"evaluate_{key}" if key in scores else key] = value
    return scores


def make_compute_metrics(
    tokenizer: Any, *, target_lang: str | None = None, extra_metrics: Sequence[str] = ()
) -> Callable[[Any], dict[str, float]]:
    """A `compute_metrics` for `Seq2SeqTrainer` with `predict_with_generate=True`.

    It gives the numbers of `score_corpus`, and for summaries `rouge_1`, `rouge_2`, `rouge_l` and their mean, `rouge`.
    """
    loaded = _loaded(extra_metrics)

    def decode(ids: Any) -> list[str]:
        rows = [[int(token) for token in row if token >= 0] for row in ids]  # the Trainer pads both sides with −100
        return [text.strip() for text in tokenizer.batch_decode(rows, skip_special_tokens=True)]

    def compute_metrics(prediction: Any) -> dict[str, float]:
        predicted, labels = prediction[0], prediction[1]
        predicted = predicted[0] if isinstance(predicted, tuple) else predicted
        if np.ndim(predicted[0]) != 1:
            raise InputError("these metrics need generated tokens, not logits: set predict_with_generate=True")
        outputs, references = decode(predicted), [decode(labels)]
        scores = score_corpus(outputs, references, target_lang=target_lang, extra_metrics=loaded)
        scores |= References(references).rouge_scores(outputs)
        return {key: value for key, value in scores.items() if key != "sentences" and not isinstance(value, str)}

    return compute_metrics


def _loaded(metrics: Sequence[str | Metric]) -> list[Metric]:
    metrics = [metrics] if isinstance(metrics, str) else metrics
    return [load_metric(metric) if isinstance(metric, str) else metric for metric in metrics]


def load_metric(name: str) -> Metric:
    """Load a metric by its name or its script's path. It is tried, so that a wrong one is found before decoding."""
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


def accent_warning(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> str | None:
    """Find accents that look alike but are encoded differently in an output and in its reference.

    `references` has one list for each reference.
    """
    rows = zip(outputs, *references, strict=False)
    clashes = [output for output, *texts in rows if any(_clash(output, text) for text in texts)]
    if not clashes:
        return None
    side = "references" if all(is_normalized("NFC", output) for output in clashes) else "outputs"
    return (
        f"In {len(clashes):,} of {len(outputs):,} lines the {side} have decomposed accents (a letter and a separate "
        "mark) or other characters that the other side spells differently, so BLEU and chrF count equal words as "
        "wrong. Convert the texts to Unicode NFC, as with `uconv -x nfc` or unicodedata.normalize('NFC', text)."
    )


def _clash(a: str, b: str) -> bool:
    """Whether both have a character once they are normalised, but only one has it as it is."""
    return bool(set(normalize("NFC", a)) & set(normalize("NFC", b)) & (set(a) ^ set(b)))
