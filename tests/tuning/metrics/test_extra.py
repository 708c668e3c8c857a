import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.tuning.metrics.corpus import installed_metric, load_metric, score_corpus

SCRIPT = """
import datasets
import evaluate

class Exact(evaluate.Metric):
    def _info(self):
        text = datasets.Value("string")
        features = datasets.Features({"predictions": text, "references": REFERENCES})
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, predictions, references):
        hits = [float(p == r or (isinstance(r, list) and p in r)) for p, r in zip(predictions, references)]
        return {"score": sum(hits), "each": hits, "version": "1"}
"""


@pytest.mark.parametrize(
    ("name", "key", "feature"), [("exact", "exact", "text"), ("bleu", "evaluate_bleu", "datasets.Sequence(text)")]
)
def test_a_local_evaluate_script_adds_its_numbers_and_replaces_none(tmp_path, name, key, feature):
    (script := tmp_path / f"{name}.py").write_text(SCRIPT.replace("REFERENCES", feature))
    texts = ["a b", "c", "d", "e"], ["a b", "x", "d", "e"]
    scores = score_corpus(*texts, extra_metrics=[str(script)])
    assert scores == score_corpus(*texts) | {key: 3, f"{name}_each": 0.75}


def test_a_metric_that_cannot_be_loaded_is_named_in_one_line(tmp_path):
    with pytest.raises(InputError, match=r"^cannot load the metric .*absent.py[^\n]*$"):
        load_metric(str(tmp_path / "absent.py"))


def test_a_metric_that_needs_more_than_the_texts_is_refused_when_it_is_loaded(tmp_path):
    script = SCRIPT.replace("REFERENCES", 'text, "sources": text')
    (tmp_path / "needy.py").write_text(script)
    with pytest.raises(InputError, match="outputs and references alone"):
        load_metric(str(tmp_path / "needy.py"))


def test_rouge_needs_no_hub_and_takes_the_best_reference():
    pytest.importorskip("rouge_score")
    scores = score_corpus(["the cat sat"], [["dogs bark"], ["the cat sat down"]], extra_metrics=["rouge"])
    assert (scores["rouge1"], scores["rouge2"]) == pytest.approx((2 * 3 / (3 + 4), 2 * 2 / (2 + 3)))


def test_meteor_follows_its_formula():
    if installed_metric("meteor") is None:
        pytest.skip("needs NLTK and WordNet")
    precision, recall, chunks, matches = 1, 3 / 4, 1, 3
    expected = precision * recall / (0.9 * precision + 0.1 * recall) * (1 - 0.5 * (chunks / matches) ** 3)
    scores = score_corpus(["the cat sat"], ["the cat sat down"], extra_metrics=["meteor"])
    assert scores["meteor"] == pytest.approx(expected)
