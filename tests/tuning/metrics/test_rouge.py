import random

import numpy as np
import pytest

import hf_lengthreward as hlr
from hf_lengthreward.tuning.metrics.rouge import rouge
from tests.tiny import tiny_tokenizer


def test_ascii_text_scores_as_in_the_rouge_score_package():
    theirs = pytest.importorskip("rouge_score.rouge_scorer").RougeScorer(["rouge1", "rouge2", "rougeL"])
    rng, words = random.Random(0), ["the", "The", "cat's", "sat,", "3.5", "on", "a_b", "mat.", "-", "U.S."]
    for _ in range(300):
        output, *references = (" ".join(rng.choices(words, k=rng.choice([0, 1, 2, 9, 70]))) for _ in range(3))
        expected = [score.fmeasure for score in theirs.score_multi(references, output).values()]
        assert rouge(output, references) == pytest.approx(expected)


@pytest.mark.parametrize(("output", "reference"), [("Мост опять закрыт.", "мост опять открыт"), ("桥又关。", "桥又开")])
def test_other_scripts_count(output, reference):
    assert rouge(output, [reference]) == pytest.approx([2 / 3, 1 / 2, 2 / 3])


def test_compute_metrics_reports_it():
    predicted, labels = np.array([[5, 6, 7, 1], [8, 9, 1, -100]]), np.array([[7, 5, 6, 1], [8, 9, 1, -100]])
    scores = hlr.make_compute_metrics(tiny_tokenizer())((predicted, labels))
    expected = {"rouge_1": 100, "rouge_2": 75, "rouge_l": 250 / 3, "rouge": 775 / 9}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
