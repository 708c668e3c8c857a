import random

import numpy as np
import pytest
import sacrebleu
from sacrebleu.metrics import BLEU, CHRF

from hf_lengthreward.errors import InputError
from hf_lengthreward.tuning.metrics import statistics as tokenization
from hf_lengthreward.tuning.metrics.corpus import make_compute_metrics, score_corpus
from hf_lengthreward.tuning.metrics.significance import paired_bootstrap
from hf_lengthreward.tuning.metrics.statistics import References, Tokenization
from tests.tiny import tiny_tokenizer

CHINESE = (["今天的天气很好。", "我们明天去北京看朋友。"], ["今天天气非常好。", "我们明天去北京看老朋友。"])
JAPANESE = (
    ["今日はとても良い天気です。", "明日は東京に行きます。"],
    ["今日はとても良い天気ですね。", "明日は京都に行きます。"],
)
KOREAN = (
    ["오늘은 날씨가 아주 좋습니다.", "내일 서울에 갑니다."],
    ["오늘은 날씨가 정말 좋습니다.", "내일 서울에 갑니다."],
)


def random_texts(rng, count, shortest=0):
    words = ["a", "the", "cat,", "Hund", "saß", "3.5", "(on)", "mat."]
    return [" ".join(rng.choices(words, k=rng.randint(shortest, 9))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(40))
def test_scores_equal_sacrebleus(seed):
    rng = random.Random(seed)
    count = rng.choice([1, 2, 4, 20])  # small corpora reach the smoothing and the zeros
    outputs, references = random_texts(rng, count), [random_texts(rng, count, 1) for _ in range(1 + seed % 3)]
    bleu, chrf = BLEU(), CHRF()
    expected = bleu.corpus_score(outputs, references)
    assert score_corpus(outputs, references) == {
        "bleu": pytest.approx(expected.score, abs=1e-9),
        "chrf": pytest.approx(chrf.corpus_score(outputs, references).score, abs=1e-9),
        "length_ratio": pytest.approx(expected.ratio),
        "empty": outputs.count(""),
        "sentences": count,
        "signature": str(bleu.get_signature()),
        "chrf_signature": str(chrf.get_signature()),
    }


def test_a_blank_beside_another_reference_is_a_missing_reference():
    outputs, first = ["a", "the cat sat on the mat"], ["a b c d", "the cat sat on a mat"]
    expected = sacrebleu.corpus_bleu(outputs, [first, [None, "the cat"]])
    scores = score_corpus(outputs, [first, ["", "the cat"]])
    assert (scores["bleu"], scores["length_ratio"]) == pytest.approx((expected.score, expected.ratio))
    assert scores["signature"].startswith("nrefs:var")


def test_references_may_be_flat_or_listed_per_sentence():
    outputs, references = ["a b c d", "e f g h", "i j"], ["a b c d e", "e f g", "i j"]
    expected = score_corpus(outputs, [references])
    assert score_corpus(outputs, references) == score_corpus(outputs, [[text] for text in references]) == expected


@pytest.mark.parametrize(
    ("outputs", "references", "message"),
    [
        (["a", "b"], [["a"]], "2 outputs but 1 references"),
        ([], [[]], "one or more"),
        ("ab", ["a", "b"], "list"),
        (["a"], "a", "list of texts"),
        (["a"], [[1]], "must be a text"),
    ],
)
def test_texts_of_the_wrong_shape_are_refused(outputs, references, message):
    with pytest.raises(InputError, match=message):
        score_corpus(outputs, references)


@pytest.mark.parametrize(
    ("texts", "codes", "tokenizer", "package"),
    [
        (CHINESE, ["zh", "zh_CN", "zho_Hans", ">>cmn_Hans<<", "__zh__"], "zh", "sacrebleu"),
        (JAPANESE, ["ja", "ja_XX", "jpn_Jpan"], "ja-mecab", "ipadic"),
        (KOREAN, ["ko", "ko_KR", "kor_Hang"], "ko-mecab", "mecab_ko"),
    ],
)
def test_the_tokenizer_follows_the_code_or_else_the_script(texts, codes, tokenizer, package):
    pytest.importorskip(package)
    assert {Tokenization.of(code).tokenizer for code in codes} == {tokenizer}
    expected = sacrebleu.corpus_bleu(texts[0], [texts[1]], tokenize=tokenizer).score
    assert score_corpus(*texts)["bleu"] == pytest.approx(expected)
    assert expected != pytest.approx(sacrebleu.corpus_bleu(texts[0], [texts[1]]).score)


def test_a_few_foreign_characters_do_not_change_the_tokenizer():
    assert Tokenization.of(None, ["Peking (北京) ist die Hauptstadt."]) == Tokenization("13a")


def test_a_language_without_spaces_is_measured_in_characters():
    assert score_corpus(*CHINESE)["length_ratio"] == (8 + 11) / (8 + 12)


def test_without_mecab_japanese_is_scored_on_characters_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ja_mecab.MeCab", None)
    monkeypatch.setattr(tokenization, "_shared_bleu", tokenization._shared_bleu.__wrapped__)
    assert "tok:char" in score_corpus(*JAPANESE)["signature"]
    assert "sacrebleu[ja]" in caplog.text


def test_without_mecab_korean_is_still_measured_in_words(monkeypatch):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ko_mecab.MeCab", None)
    monkeypatch.setattr(tokenization, "_shared_bleu", tokenization._shared_bleu.__wrapped__)
    assert Tokenization.of("ko").length("내일 서울에 갑니다.") == 4


def test_an_outputs_statistics_are_counted_once_and_only_when_asked_for(monkeypatch):
    counted, count = [], References._count
    monkeypatch.setattr(References, "_count", lambda self, *key: counted.append(key) or count(self, *key))
    references = References([["a b", "c d"]])
    references.statistics("bleu", ["a", "c"])
    references.statistics("bleu", ["a", "c d"])
    assert counted == [("bleu", 0, "a"), ("bleu", 1, "c"), ("bleu", 1, "c d")]


def test_the_bootstrap_interval_agrees_with_the_normal_approximation():
    rng = np.random.default_rng(1)
    baseline = np.column_stack([rng.integers(5, 500, 400), np.ones(400)])  # a wide spread, which pairing cancels
    differences = rng.normal(0.3, 1, 400)
    gain = paired_bootstrap("length_ratio", baseline + np.outer(differences, [1, 0]), baseline)
    margin = 1.96 * differences.std() / 20
    assert gain.value == pytest.approx(differences.mean())
    assert (gain.low, gain.high) == pytest.approx((gain.value - margin, gain.value + margin), abs=0.01)
    assert gain.verdict == "a reliable gain"


def test_no_gain_is_reliable_for_equal_systems_or_a_handful_of_sentences():
    ones = np.ones((50, 2))
    assert paired_bootstrap("length_ratio", ones, ones).verdict == "no reliable gain"
    assert (
        paired_bootstrap("length_ratio", ones[:3] * [2, 1], ones[:3]).verdict
        == "a gain on only 3 changed lines, too few to rely on"
    )
    few = ones + np.outer(np.arange(50) < 5, [1, 0])
    assert paired_bootstrap("length_ratio", few, ones).verdict == "a gain on only 5 changed lines, too few to rely on"
    few[5, 0] += 1  # six heads in a row come once in 64 tries
    assert [paired_bootstrap("length_ratio", few, ones, confidence=c).reliable for c in (0.95, 0.98)] == [True, False]
    assert paired_bootstrap("length_ratio", ones, ones * [2, 1]).verdict == "a reliable loss"


def test_compute_metrics_reads_padded_ids_and_refuses_logits():
    compute = make_compute_metrics(tiny_tokenizer())
    predicted = np.array([[0, 4, 5, 6, 7, 8, 1], [0, 1, 0, -100, -100, -100, -100]])
    labels = np.array([[4, 5, 6, 7, 9, 1], [10, 11, 1, -100, -100, -100]])
    texts = ["w4 w5 w6 w7 w8", ""], [["w4 w5 w6 w7 w9", "w10 w11"]]
    assert compute((predicted, labels)) == pytest.approx(
        {
            "bleu": sacrebleu.corpus_bleu(*texts).score,
            "chrf": sacrebleu.corpus_chrf(*texts).score,
            "length_ratio": 5 / 7,
            "empty": 1,
            "rouge_1": 100 * 4 / 5 / 2,
            "rouge_2": 100 * 3 / 4 / 2,
            "rouge_l": 100 * 4 / 5 / 2,
            "rouge": (40 + 37.5 + 40) / 3,
        }
    )
    with pytest.raises(InputError, match="predict_with_generate"):
        compute(((np.zeros((2, 6, 300)), None), labels))
