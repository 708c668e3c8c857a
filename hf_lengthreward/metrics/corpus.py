"""Scores for a whole corpus of texts, or of the token ids that a Trainer predicts."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .accents import accent_warning
from .extra import Metric, load_metric
from .statistics import References, reference_lists

logger = logging.getLogger(__name__)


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
        "empty": sum(not output.strip() for output in outputs),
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
    """A `compute_metrics` for `Seq2SeqTrainer` with `predict_with_generate=True`: the numbers of `score_corpus`."""
    loaded = _loaded(extra_metrics)

    def decode(ids: Any) -> list[str]:
        rows = [[int(token) for token in row if token >= 0] for row in ids]  # the Trainer pads both sides with −100
        return [text.strip() for text in tokenizer.batch_decode(rows, skip_special_tokens=True)]

    def compute_metrics(prediction: Any) -> dict[str, float]:
        predicted, labels = prediction[0], prediction[1]
        predicted = predicted[0] if isinstance(predicted, tuple) else predicted
        if np.ndim(predicted[0]) != 1:
            raise InputError("these metrics need generated tokens, not logits: set predict_with_generate=True")
        scores = score_corpus(decode(predicted), [decode(labels)], target_lang=target_lang, extra_metrics=loaded)
        return {key: value for key, value in scores.items() if key != "sentences" and not isinstance(value, str)}

    return compute_metrics


def _loaded(metrics: Sequence[str | Metric]) -> list[Metric]:
    metrics = [metrics] if isinstance(metrics, str) else metrics
    return [load_metric(metric) if isinstance(metric, str) else metric for metric in metrics]
