from unicodedata import normalize

import pytest
import sacrebleu

from hf_lengthreward import tune_from_file
from hf_lengthreward.tuning.metrics.corpus import score_corpus
from tests.tuning.made_up import candidate, replay_of, save

TEXTS = ["Die Tür des schönen Hauses ist grün.", "Dobrý den, jak se máš?", "한국어 문장 입니다 네"]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize(("forms", "side"), [(("NFC", "NFD"), "references"), (("NFD", "NFC"), "outputs")])
def test_the_decomposed_side_is_named_and_the_score_stays_sacrebleus(caplog, text, forms, side):
    latin = "Good night to all of you at home"  # enough of it that the script does not choose another tokenizer
    outputs, references = ([latin, normalize(form, text)] for form in forms)
    bleu = score_corpus(outputs, references, target_lang="en")["bleu"]
    assert bleu == pytest.approx(sacrebleu.corpus_bleu(outputs, [references]).score)
    assert f"In 1 of 2 lines the {side} have decomposed accents" in caplog.text and "NFC" in caplog.text


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_texts_in_one_form_give_no_warning(caplog, form):
    texts = [normalize(form, text) for text in TEXTS]
    score_corpus(texts, [text[:-2] for text in texts], target_lang="en")
    assert not caplog.text


def test_tuning_warns_too(tmp_path, caplog):
    replay = replay_of([[candidate(TEXTS[0], -1)]] * 2, [normalize("NFD", TEXTS[0])] * 2)
    result = tune_from_file(save(replay, tmp_path / "candidates"))
    assert "references have decomposed" in caplog.text and "references have decomposed" in result.table()
