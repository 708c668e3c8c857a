"""Which languages a server offers."""

from dataclasses import replace

import pytest

from hf_lengthreward import LengthConfig, Translator
from hf_lengthreward.apps.serve.service import LanguagePairs, Service
from hf_lengthreward.errors import InputError
from tests.apps.serve.conftest import TO_GERMAN
from tests.core.generate.test_tasks import tuned
from tests.text.tokenizer.test_codes import SEARCH, TEXTS, make
from tests.tiny import tiny_model, tiny_tokenizer
from tests.tiny_marian import marian_tokenizer


def offered(service):
    return {each["code"]: each["targets"] for each in service.pairs.listing() if each["targets"]}


@pytest.mark.parametrize("kind", ["mbart50", "m2m100", "nllb"])
def test_a_multilingual_model_offers_all_its_pairs_under_the_usual_codes(kind, tmp_path):
    model, tokenizer = make(kind, tmp_path)
    service = Service.of(model, tokenizer, None, faithful=False, **SEARCH)
    assert {"en", "fr", "zh", "ja"} <= set(offered(service)["de"]) and "de" not in offered(service)["de"]
    expected = Translator(model, tokenizer, source_lang="it", target_lang="es", faithful=False, **SEARCH).translate(
        TEXTS
    )
    assert service.texts(TEXTS, service.pairs.find("it", "es")) == expected
    with pytest.raises(InputError, match="does not detect languages"):
        service.pairs.find("auto", "es")


def test_options_a_config_and_a_saved_target_narrow_the_offer(tmp_path):
    model, tokenizer = make("nllb", tmp_path)
    assert offered(Service.of(model, tokenizer, None, source_lang="de", target_lang="fr, ja")) == {"de": ["fr", "ja"]}
    assert offered(Service.of(model, tokenizer, LengthConfig(source_lang="it", target_lang="es"))) == {"it": ["es"]}
    with pytest.raises(InputError, match="has no target language 'tlh'"):
        Service.of(model, tokenizer, None, target_lang="fr,tlh")
    with pytest.raises(InputError, match="a glossary or a memory is for one pair"):
        Service.of(model, tokenizer, None, source_lang="de", glossary={"a": "b"})
    model.generation_config.forced_bos_token_id = tokenizer.convert_tokens_to_ids("eng_Latn")
    assert offered(Service.of(model, tokenizer, None))["de"] == ["en"]


def test_other_models_name_their_languages_in_the_prefix_the_tokenizer_or_their_tags():
    model = tiny_model()
    assert offered(Service.of(model, tiny_tokenizer(), None, prefix=TO_GERMAN)) == {"en": ["de"]}
    assert offered(Service.of(model, marian_tokenizer(source_lang="zho", target_lang="eng"), None)) == {
        "zh": ["en"],
        "zh-Hans": ["en"],
    }
    tagged = marian_tokenizer((">>fra<<", ">>spa<<"), source_lang="en", target_lang="roa")
    assert offered(Service.of(model, tagged, None)) == {"en": ["fr", "es"]}
    with pytest.raises(InputError, match="give --source-lang"):
        Service.of(model, tiny_tokenizer(), None)


def test_varieties_keep_what_tells_them_apart():
    pairs = LanguagePairs(["de_DE"], ["zho_Hans", "zho_Hant", "por", "pob", "de_DE"])
    assert [each["code"] for each in pairs.listing()] == ["de", "zh", "zh-Hans", "zh-Hant", "pt", "pt-BR"]
    asked = ["zh-Hans", "zh_TW", "zt", "pb", "pt-PT"]
    assert [pairs.find("auto", code)[1] for code in asked] == ["zh", "zh-Hant", "zh-Hant", "pt-BR", "pt"]
    with pytest.raises(InputError, match="does not translate from de into de"):
        pairs.find("de", "de")
    assert LanguagePairs(["en"], ["en"]).find("en", "en") == ("en", "en")


@pytest.mark.parametrize(("kind", "own"), [("mbart50", "zh_CN"), ("m2m100", "zh"), ("nllb", "zho_Hans")])
def test_simplified_chinese_is_listed_and_taken_under_both_its_codes(kind, own, tmp_path):
    model, tokenizer = make(kind, tmp_path)
    service = Service.of(model, tokenizer, None, faithful=False, **SEARCH)
    names = {each["code"]: each["name"] for each in service.pairs.listing()}
    assert (names["zh"], names["zh-Hans"]) == ("Chinese", "Chinese (Simplified)")
    expected = Translator(model, tokenizer, source_lang="de", target_lang=own, faithful=False, **SEARCH).translate(
        TEXTS
    )
    for code in ("zh", "zh-Hans"):
        assert code in offered(service)["de"] and "de" in offered(service)[code]
        assert service.texts(TEXTS, service.pairs.find("de", code)) == expected
    for source, targets in offered(service).items():
        assert all(service.pairs.find(source, target) for target in {"zh", "zh-Hans", "de"} & {*targets})


def test_each_pair_that_the_config_was_tuned_for_is_offered_with_its_own_tuning():
    prefixes = ["translate English to German: ", "English to French, please: ", "translate French to Italian: "]
    first, *others = (tuned(float(place), 2, prefix=prefix) for place, prefix in enumerate(prefixes))
    others[0] = replace(others[0], source_lang="en", target_lang="fr")
    config = replace(first, others=(*others, tuned(5.0, 2, prefix="summarize: ")))
    service = Service.of(tiny_model("t5"), tiny_tokenizer(), config)
    assert [service.pairs.targets_of(source) for source in ("en", "fr")] == [["de", "fr"], ["it"]]
    configs = [service._translator_for(pair).config for pair in (("en", "de"), ("en", "fr"), ("fr", "it"))]
    assert [(each.prefix, each.word_reward) for each in configs] == list(zip(prefixes, (0, 1, 2), strict=True))
    assert Service.of(tiny_model("t5"), tiny_tokenizer(), config, prefix=prefixes[2]).pairs.targets_of("en") == []
