import io
import json
import shutil
from string import ascii_lowercase

import pytest
import sentencepiece
import torch
import transformers as tf
from transformers.models.mbart.tokenization_mbart import FAIRSEQ_LANGUAGE_CODES as MBART_CODES

from hf_lengthreward import Translator
from hf_lengthreward.core import engine
from hf_lengthreward.core.candidates import Candidate, Candidates, SentenceCandidates
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.tokenizer.codes import best_code, offered_codes
from tests.tiny import tiny_model, tiny_tokenizer

TEXTS = ["the cat sat", "a dog ran far away", "hello"]
PIECES = ["<s>", "<pad>", "</s>", "<unk>", "▁", *ascii_lowercase]
# kind → the model's family, a source code, a target code
KINDS = {
    "mbart": ("mbart", "de_DE", "fr_XX"),
    "mbart50": ("mbart", "de_DE", "fr_XX"),
    "m2m100": ("m2m_100", "de", "fr"),
    "nllb": ("m2m_100", "deu_Latn", "fra_Latn"),
    "marian": ("marian", "de", "fra"),
}
SEARCH = {"num_beams": 3, "max_new_tokens": 8}


def make_tokenizer(kind, folder):
    scored = [(piece, -1.0) for piece in PIECES]
    if kind == "mbart":
        return tf.MBartTokenizer(vocab=scored + [(code, 0.0) for code in MBART_CODES])
    if kind == "mbart50":
        return tf.MBart50Tokenizer(vocab=scored[1:])
    if kind == "nllb":
        return tf.NllbTokenizer(vocab={piece: i for i, piece in enumerate(PIECES)})
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([ascii_lowercase]), model_writer=trained, model_type="char", minloglevel=2
    )
    spm, vocab = folder / "pieces.spm", folder / "vocab.json"
    spm.write_bytes(trained.getvalue())
    tags = [">>fra<<", ">>spa<<", ">>por<<"] if kind == "marian" else []
    vocab.write_text(json.dumps({piece: i for i, piece in enumerate(PIECES + tags)}))
    if kind == "m2m100":
        return tf.M2M100Tokenizer(str(vocab), str(spm))
    return tf.MarianTokenizer(str(spm), str(spm), str(vocab))


def make(kind, folder):
    tokenizer = make_tokenizer(kind, folder)
    size = max([len(tokenizer), *(i + 1 for i in getattr(tokenizer, "lang_code_to_id", {}).values())])
    model = tiny_model(KINDS[kind][0], vocab_size=size)
    # Letters alone, as from a trained model.
    model.generation_config = tf.GenerationConfig(
        pad_token_id=1, eos_token_id=2, decoder_start_token_id=2, bad_words_ids=[[0], [1], [3]]
    )
    with torch.no_grad():
        model.lm_head.weight[len(PIECES) :] = 0
    return model, tokenizer


@pytest.mark.parametrize("kind", KINDS)
def test_languages_reach_the_model_as_its_documentation_says(kind, tmp_path):
    (model, tokenizer), (_, source, target) = make(kind, tmp_path), KINDS[kind]
    before = tokenizer(TEXTS).input_ids, getattr(tokenizer, "tgt_lang", None)
    translator = Translator(model, tokenizer, source_lang=source, target_lang=target, faithful=False, **SEARCH)
    candidates, outputs = translator.candidates(TEXTS), translator(TEXTS)
    lengths = translator.token_lengths(["ab"], target=True)
    assert (tokenizer(TEXTS).input_ids, getattr(tokenizer, "tgt_lang", None)) == before

    texts, options = TEXTS, {}
    if kind == "marian":
        texts = [f">>fra<< {text}" for text in TEXTS]
    else:
        tokenizer.src_lang = source
        token = tokenizer.get_lang_id(target) if kind == "m2m100" else tokenizer.convert_tokens_to_ids(target)
        options = {"decoder_start_token_id" if kind == "mbart" else "forced_bos_token_id": token}
    for text, sentence, output in zip(texts, candidates, outputs, strict=True):
        expected = model.generate(
            **tokenizer(text, return_tensors="pt"),
            **options,
            **SEARCH,
            return_dict_in_generate=True,
            output_scores=True,
        )
        tokens = expected.sequences[0, 1:].tolist()
        assert list(sentence.plain.tokens) == tokens
        assert sentence.plain.log_prob / len(tokens) == pytest.approx(expected.sequences_scores.item(), abs=1e-4)
        assert output == tokenizer.decode([t for t in tokens if t < len(PIECES)], skip_special_tokens=True).strip()
    assert lengths == [len(["▁", "a", "b", "</s>"]) + ("forced_bos_token_id" in options)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_target_language_is_refused(kind, tmp_path):
    with pytest.raises(InputError, match="needs a target language"):
        Translator(*make(kind, tmp_path))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("nllb", {"target_lang": "fra_Cyrl"}, "no target language 'fra_Cyrl': did you mean fra_Latn?"),
        ("nllb", {"target_lang": "fra_Latn", "source_lang": "enq_Latn"}, "did you mean eng_Latn"),
        ("mbart", {"target_lang": "zh-TW"}, "did you mean zh_CN?"),
        ("m2m100", {"target_lang": "!?"}, "it has af, am"),
        ("marian", {"target_lang": "de"}, "it has fra, por, spa"),
        ("marian", {"target_lang": "fra", "prefix": ">>spa<< "}, "contradict each other"),
    ],
)
def test_an_unknown_code_is_refused_with_near_matches(kind, options, message, tmp_path):
    with pytest.raises(InputError) as error:
        Translator(*make(kind, tmp_path), **options)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("kind", "given", "code"),
    [
        *(("nllb", given, "fra_Latn") for given in ("fr", "French", "français", "fr_XX", "fr-CA")),
        ("nllb", "zh", "zho_Hans"),
        ("nllb", "zh-TW", "zho_Hant"),
        *(
            ("nllb", *pair)
            for pair in (("ps", "pbt_Arab"), ("qu", "quy_Latn"), ("Fula", "fuv_Latn"), ("ko", "kor_Hang"))
        ),
        ("nllb", "Santali", "sat_Beng"),
        ("m2m100", "pbt_Arab", "ps"),
        ("m2m100", "Northern Sotho", "ns"),
        ("nllb", "tw", "twi_Latn"),
        ("mbart", "Hindi", "hi_IN"),
        ("mbart", "de", "de_DE"),
        ("m2m100", "deu_Latn", "de"),
        ("marian", "pt-BR", "por"),
    ],
)
def test_any_code_or_name_picks_the_models_own(kind, given, code, tmp_path):
    assert Translator(*make(kind, tmp_path), target_lang=given).config.target_lang == code


@pytest.mark.parametrize("kind", ["mbart", "mbart50", "nllb"])
@pytest.mark.parametrize(
    ("token", "given", "is_special"),
    [("gsw_Latn", "Swiss German", False), ("gsw_CH", "gsw", True), ("<ch>", "<ch>", False)],
)
def test_a_language_that_the_user_added_is_accepted(kind, token, given, is_special, tmp_path, monkeypatch):
    model, tokenizer = make(kind, tmp_path)
    tokenizer.add_tokens(["word"])
    tokenizer.add_special_tokens({"extra_special_tokens": [token]}) if is_special else tokenizer.add_tokens([token])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    added, options = tokenizer.convert_tokens_to_ids(token), {"faithful": False, **SEARCH}
    translator = Translator(model, tokenizer, source_lang=given, target_lang="fr", **options)
    assert added in sources_of(translator, ["a cat"], monkeypatch)[0]
    assert Translator(model, tokenizer, source_lang="fr", target_lang=given, **options).config.target_lang == token
    assert "word" not in offered_codes(tokenizer, model.generation_config)[0]


@pytest.mark.parametrize("kind", ["mbart", "mbart50", "m2m100", "nllb"])
def test_every_code_of_a_model_is_found_by_its_standard_tag_and_nllb_has_the_same_language(kind, tmp_path):
    codes, _ = offered_codes(make_tokenizer(kind, tmp_path), tf.GenerationConfig())
    assert len(codes) == {"mbart": 25, "mbart50": 52, "m2m100": 100, "nllb": 202}[kind]
    assert [best_code(Language.of(code).tag, codes) for code in codes] == codes
    of_nllb, _ = offered_codes(make_tokenizer("nllb", tmp_path), tf.GenerationConfig())
    assert {code for code in codes if not best_code(code, of_nllb)} <= {"br", "fy"}  # it has no Breton or Frisian


def test_languages_that_the_model_and_tokenizer_name_are_used_and_recorded(tmp_path, caplog):
    model, tokenizer = make("nllb", tmp_path)
    tokenizer.tgt_lang = "spa_Latn"
    assert Translator(model, tokenizer).config.target_lang == "spa_Latn"
    assert "taking the source to be eng_Latn" in caplog.text
    tokenizer.src_lang = "deu_Latn"
    model.generation_config.forced_bos_token_id = tokenizer.convert_tokens_to_ids("fra_Latn")
    config = Translator(model, tokenizer).config
    assert (config.source_lang, config.target_lang) == ("deu_Latn", "fra_Latn")


def test_an_opus_mt_tag_may_be_an_option_a_prefix_or_the_start_of_a_line(tmp_path):
    model, tokenizer = make("marian", tmp_path)
    shutil.rmtree(tmp_path)  # a tokenizer outlives its files

    def translate(text, **options):
        return Translator(model, tokenizer, split_sentences=True, **SEARCH, **options).translate([text])

    text = "the cat sat! a dog ran!\n\nhello"
    expected = translate(text, target_lang="spa")
    assert expected != translate(text, target_lang="fra")
    assert expected == translate(text, target_lang=">>spa<<") == translate(text, prefix=">>spa<< ")
    assert expected == translate(f">>spa<< {text}", target_lang="fra")


def madlad():
    pieces = ["<pad>", "</s>", "<unk>", "▁", "<2de>", "<2en>", "<2pt_BR>", *ascii_lowercase]
    return tiny_model("t5"), tf.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)


def sources_of(translator, texts, monkeypatch):
    seen, decode = [], engine.decode
    monkeypatch.setattr(
        engine, "decode", lambda m, requests, *a, **k: seen.append(requests) or decode(m, requests, *a, **k)
    )
    translator(texts)
    return [list(request.source) for request in seen[0]]


@pytest.mark.parametrize("options", [{"target_lang": "de"}, {"target_lang": "<2de>"}, {"prefix": "<2de> "}], ids=str)
def test_madlads_tag_is_put_before_each_source_that_has_none(options, monkeypatch):
    model, tokenizer = madlad()
    found = sources_of(Translator(model, tokenizer, **options, **SEARCH), ["the cat", "<2pt_BR> a dog"], monkeypatch)
    assert found == tokenizer(["<2de> the cat", "<2pt_BR> a dog"]).input_ids
    with pytest.raises(InputError, match="did you mean pt_BR"):
        Translator(model, tokenizer, target_lang="pt-PT")


def test_a_model_with_several_tags_can_be_run_with_none_as_its_refusal_says(tmp_path, monkeypatch):
    model, tokenizer = make("marian", tmp_path)
    with pytest.raises(InputError, match="give 'none' as the target language"):
        Translator(model, tokenizer, faithful=False)
    config = Translator(model, tokenizer, target_lang="none", faithful=False).config
    assert (
        sources_of(Translator(model, tokenizer, config, faithful=False, **SEARCH), TEXTS, monkeypatch)
        == tokenizer(TEXTS).input_ids
    )


def test_a_marian_tokenizer_loses_nothing_of_a_faithful_line(tmp_path, monkeypatch):
    """Its vocabulary has only small letters, and the model copies what it reads."""

    def copying(model, requests, search, **_):
        copies = [Candidate(request.source[1:], -1.0, False) for request in requests]
        return Candidates(tuple(SentenceCandidates((each,), 1, plain=each) for each in copies), search, search.scorer)

    monkeypatch.setattr(engine, "decode", copying)
    model, _ = make("marian", tmp_path)
    vocab = tmp_path / "vocab.json"
    vocab.write_text(json.dumps({piece: i for i, piece in enumerate([*PIECES, *"X123", ">>fra<<"])}))
    tokenizer = tf.MarianTokenizer(*[str(tmp_path / "pieces.spm")] * 2, str(vocab))
    texts = ["ask søren now", "  hello {Name} 🎂\tthe <b>red</b> car", "use ¾ of it", "the 東京 bus"]
    results = Translator(model, tokenizer, target_lang="fra", faithful=True, word_reward=0.0).translate(texts)
    assert [(each.text, set(each.flags) - {"copy"}) for each in results] == [(text, set()) for text in texts]


def test_a_target_that_cannot_reach_the_model_gets_a_warning(recwarn):
    tokenizer = tiny_tokenizer()
    Translator(tiny_model(), tokenizer, target_lang="gd", prefix="w5 ")
    tokenizer.target_lang = "gla"
    Translator(tiny_model(), tokenizer, target_lang="gd")
    assert not recwarn
    with pytest.warns(UserWarning, match="'cy' cannot reach this model.*made for 'gla'"):
        Translator(tiny_model(), tokenizer, target_lang="cy")
