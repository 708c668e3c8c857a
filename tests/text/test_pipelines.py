import re
import threading
import time

import datasets
import pytest
from transformers.pipelines.pt_utils import KeyDataset

import hf_lengthreward as hlr
from tests.core.generate.helpers import transformers_generate
from tests.text.tokenizer.test_codes import KINDS, make
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

TEXTS = tiny_texts(5)
TASKS = {
    "summarization": {"prefix": "w7 ", "num_beams": 2, "min_length": 5, "max_length": 9, "length_penalty": 2.0},
    "translation_en_to_de": {"prefix": "w8 ", "num_beams": 3, "max_length": 8, "early_stopping": True},
    "translation_en_to_fr": {"prefix": "w9 ", "num_beams": 3, "max_length": 8, "early_stopping": True},
}


@pytest.fixture(scope="module")
def model():
    return tiny_model("t5", task_specific_params=TASKS)


def pipe(task, model, **options):
    return hlr.pipeline(task, model=model, tokenizer=tiny_tokenizer(), device="cpu", **{"faithful": False} | options)


def plain(model, prefix="", **settings):
    tokenizer = tiny_tokenizer()
    outputs = (transformers_generate(model, **tokenizer(prefix + t, return_tensors="pt"), **settings) for t in TEXTS)
    return [text for output in outputs for text in tokenizer.batch_decode(output, skip_special_tokens=True)]


@pytest.mark.parametrize(
    ("task", "options", "key", "settings"),
    [
        ("summarization", {}, "summary_text", TASKS["summarization"]),
        ("translation_en_to_fr", {}, "translation_text", TASKS["translation_en_to_fr"]),
        ("translation", {}, "translation_text", TASKS["translation_en_to_de"]),
        ("translation", {"src_lang": "en", "tgt_lang": "fr"}, "translation_text", TASKS["translation_en_to_fr"]),
        (
            "translation_en_to_de",
            {"max_new_tokens": 3},
            "translation_text",
            TASKS["translation_en_to_de"] | {"max_length": 4},
        ),
        ("text2text-generation", {"max_length": 7}, "generated_text", {"num_beams": 4, "max_length": 7}),
    ],
)
def test_a_task_has_its_prefix_settings_and_output_key(model, task, options, key, settings):
    expected = [{key: text} for text in plain(model, **settings)]
    assert pipe(task, model, **options)(TEXTS) == pipe(task, model)(TEXTS, batch_size=2, **options) == expected


def test_inputs_may_be_a_string_a_column_a_dataset_or_a_generator(model):
    translate, data = pipe("translation_en_to_de", model, batch_size=2), datasets.Dataset.from_dict({"text": TEXTS})
    expected = translate(TEXTS)
    assert translate(TEXTS[0]) == expected[:1] and translate(data["text"]) == expected and translate([]) == []
    for inputs in (KeyDataset(data, "text"), (text for text in TEXTS)):
        assert list(translate(inputs)) == [[each] for each in expected]


def test_several_outputs_are_nested_and_token_ids_can_be_asked_for(model):
    translate = pipe("translation_en_to_de", model)
    lists = translate(TEXTS, num_return_sequences=2)
    expected = plain(model, **TASKS["translation_en_to_de"], num_return_sequences=2)
    assert [[each["translation_text"] for each in two] for two in lists] == [
        expected[i : i + 2] for i in range(0, 10, 2)
    ]
    (ids,) = translate(TEXTS[0], return_tensors=True)
    assert translate.tokenizer.decode(ids["translation_token_ids"], skip_special_tokens=True) == expected[0]


def test_a_tuned_config_wins_over_the_tasks_beam_and_length_penalty(model):
    config = hlr.LengthConfig(hlr.WordRewardScorer(-3), 5)
    expected = hlr.Translator(model, tiny_tokenizer(), config, prefix="w7 ", min_new_tokens=4, max_new_tokens=8)(TEXTS)
    assert [each["summary_text"] for each in pipe("summarization", model, length_config=config)(TEXTS)] == expected
    assert expected != plain(model, **TASKS["summarization"])


def test_another_task_is_refused():
    with pytest.raises(hlr.InputError, match="summarization"):
        hlr.pipeline("fill-mask")


@pytest.mark.parametrize("kind", ["m2m100", "nllb", "mbart", "marian"])
@pytest.mark.parametrize("faithful", [None, False])
def test_the_tasks_languages_reach_a_multilingual_model(kind, faithful, tmp_path):
    (model, tokenizer), (_, source, target), texts = make(kind, tmp_path), KINDS[kind], ["the cat sat", "hello"]
    options = {"max_new_tokens": 6, "faithful": faithful}
    expected = hlr.Translator(model, tokenizer, source_lang=source, target_lang=target, **options)(texts)
    for task, languages in (("translation_de_to_fr", {}), ("translation", {"src_lang": source, "tgt_lang": target})):
        results = hlr.pipeline(task, model, tokenizer=tokenizer, device="cpu")(texts, **options, **languages)
        assert [each["translation_text"].strip() for each in results] == expected


@pytest.mark.parametrize("kind", ["m2m100", "nllb", "mbart"])
@pytest.mark.parametrize("faithful", [None, False])
def test_threads_with_different_source_languages_do_not_mix(kind, faithful, tmp_path, monkeypatch):
    (model, tokenizer), (_, first, second), seen = make(kind, tmp_path), KINDS[kind], set()
    translate, before = hlr.pipeline("translation", model, tokenizer=tokenizer, device="cpu"), tokenizer.src_lang
    encode = type(tokenizer).__call__

    def slow(self, *args, **kwargs):
        time.sleep(0.002)  # another thread would now set its own language
        seen.add((threading.current_thread().name, self.src_lang))
        return encode(self, *args, **kwargs)

    def work(language):
        for _ in range(3):
            translate("the cat", src_lang=language, tgt_lang=second, max_new_tokens=3, faithful=faithful)

    monkeypatch.setattr(type(tokenizer), "__call__", slow)
    threads = [threading.Thread(target=work, args=(each,), name=each) for each in (first, second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == {(first, first), (second, second)} and tokenizer.src_lang == before


@pytest.fixture(scope="module")
def german():
    return hlr.pipeline("translation_en_to_de", "google-t5/t5-small", device="cpu")


@pytest.mark.download
@pytest.mark.parametrize(
    "keywords",
    [{}, {"max_length": 400, "num_beams": 2}, {"do_sample": True, "top_k": 1, "num_beams": 1}, {"use_cache": True}],
    ids=str,
)
def test_a_translation_keeps_all_sentences_and_invents_none_whatever_the_keywords(german, keywords):
    texts = ["The museum is closed. The house is old.\tIt starts at %(time)s. We are sorry.", "", "   "]
    paragraph, *blank = (each["translation_text"] for each in german(texts, **keywords))
    assert re.fullmatch(r"Das Museum .*\. Das Haus ist alt\.\t.*%\(time\)s.*\. (Es|Wir) .*", paragraph)
    assert blank == texts[1:]


@pytest.mark.download
@pytest.mark.parametrize("keywords", [{}, {"use_cache": True}], ids=["our search", "generate()"])
def test_every_text_gets_as_many_translations_as_were_asked_for(german, keywords):
    full, blank = german(["Close the door. It is cold.", ""], num_return_sequences=2, **keywords)
    assert full[0] != full[1] and all("kalt" in each["translation_text"].lower() for each in full)
    assert blank == [{"translation_text": ""}] * 2


@pytest.mark.download
def test_a_prompt_that_does_not_translate_gets_the_raw_output(german):
    text = "The museum is closed today. The tickets stay valid."
    assert german(text, prefix="summarize: ") == german(text, prefix="summarize: ", faithful=False)


@pytest.mark.filterwarnings("ignore:the model's tuned correction")
def test_a_tuned_pipeline_can_be_called_with_one_beam(model):
    tuned = pipe("translation_en_to_de", model, faithful=True, length_config=hlr.LengthConfig(hlr.WordRewardScorer(3)))
    assert tuned(TEXTS, num_beams=1) == pipe("translation_en_to_de", model, faithful=True)(TEXTS, num_beams=1)


def test_tokens_cannot_be_repaired(model):
    with pytest.raises(hlr.InputError, match=r"return_tensors .* faithful=False"):
        pipe("translation_en_to_de", model)(TEXTS[0], return_tensors=True, faithful=True)


@pytest.mark.download
@pytest.mark.parametrize("faithful", [None, False])
def test_a_config_for_another_language_does_not_decide_the_language(german, faithful):
    config = hlr.LengthConfig(prefix="translate English to German: ")
    french = hlr.pipeline("translation_en_to_fr", german.model, tokenizer=german.tokenizer, length_config=config)
    assert french("The door is open.", faithful=faithful) == [{"translation_text": "La porte est ouverte."}]
