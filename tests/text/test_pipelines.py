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
