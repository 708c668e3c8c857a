from types import SimpleNamespace

import pytest

from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.options import Task
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.purpose import Purpose, purpose_of

TRANSLATION, SUMMARY, OTHER = Purpose
T5_TASKS = {"summarization": {"prefix": "summarize: "}, "translation_en_to_de": {"prefix": "translate: "}}
BART_TASKS = {"summarization": {"min_length": 56}}
TEXT = "It starts at %(time)s. PLEASE COME.\tThanks."


def purpose(name="", model_type="t5", tasks=None, **options):
    task, config = (
        Task(**options),
        SimpleNamespace(name_or_path=name, model_type=model_type, task_specific_params=tasks),
    )
    return purpose_of(config, task, Languages.of(task.source_lang, task.target_lang, task.prefix))


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        *[(each, TRANSLATION) for each in ("translate English to German: ", "Translate this summary into Welsh: ")],
        *[(each, TRANSLATION) for each in ("Übersetze ins Englische: ", "翻译成英文：", "English to German: ")],
        *[(each, TRANSLATION) for each in ("en2de: ", "en-fr ", "de: ", "<2de> ", "__fr__ ", "French: ")],
        *[(each, SUMMARY) for each in ("summarize: ", "Summarise this translation: ", "TL;DR: ", "Résume le texte : ")],
        *[(each, OTHER) for each in ("question: ", "paraphrase: ", "grammar: ", "gec: ", "cola sentence: ", "qa: ")],
        *[(each, OTHER) for each in ("Fix the English grammar: ", "Reply to it: ", "translate English to SQL: ")],
        *[(each, OTHER) for each in ("Add it to my to-do list: ", "Rewrite to be polite: ", "Describe summer: ")],
        ("", OTHER),  # T5 needs an instruction, so each text has its own
    ],
)
def test_the_prefix_tells_what_a_model_of_many_tasks_does(prefix, expected):
    assert purpose("google-t5/t5-small", tasks=T5_TASKS, prefix=prefix) is expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, TRANSLATION),
        ({"name": "runs/summaries/checkpoint-500", "model_type": "marian"}, TRANSLATION),
        ({"name": "me/t5-small-finetuned-en-to-ro", "tasks": T5_TASKS}, TRANSLATION),
        ({"tasks": T5_TASKS, "target_lang": "de"}, TRANSLATION),
        ({"tasks": BART_TASKS, "target_lang": "de"}, TRANSLATION),
        ({"prompt_template": "English: A summary.\nFrench: Un résumé.\n\nEnglish: {source}\nFrench:"}, TRANSLATION),
        ({"chat": True, "prefix": "Say this in German: "}, TRANSLATION),
        ({"name": "facebook/bart-large-cnn"}, SUMMARY),
        ({"model_type": "pegasus"}, SUMMARY),
        ({"truncation": True}, SUMMARY),
        ({"truncation": True, "model_type": "marian"}, TRANSLATION),
        ({"target_words": 20}, SUMMARY),
        ({"tasks": BART_TASKS, "target_lang": "en"}, SUMMARY),
        ({"prefix": "summarize: ", "target_lang": "de"}, SUMMARY),
        ({"prompt_template": "{source}\nTL;DR:"}, SUMMARY),
        ({"model_type": "mbart", "source_lang": "de_DE", "target_lang": "de_DE"}, OTHER),
        ({"name": "me/t5-base-grammar-correction"}, OTHER),
        ({"name": "tuner007/pegasus_paraphrase", "model_type": "pegasus"}, OTHER),
        ({"prompt_template": "Q: {source}\nA:"}, OTHER),
        ({"chat": True}, OTHER),
    ],
    ids=str,
)
def test_the_languages_and_the_model_tell_it_otherwise(options, expected):
    assert purpose(**options) is expected


@pytest.mark.parametrize(
    ("options", "read"),
    [
        ({}, ["It starts at X1.", "Please come.", "Thanks."]),
        ({"split_sentences": False}, ["It starts at X1. PLEASE COME.", "Thanks."]),
        ({"config": LengthConfig(split_sentences=False)}, ["It starts at X1. PLEASE COME.", "Thanks."]),
        ({"faithful": False}, [TEXT]),
        ({"faithful": False, "split_sentences": True}, ["It starts at %(time)s.", "PLEASE COME.", "Thanks."]),
        ({"prefix": "summarize: "}, [f"summarize: {TEXT}"]),
        ({"prefix": "fix: ", "faithful": True}, ["fix: It starts at X1.", "fix: Please come.", "fix: Thanks."]),
    ],
    ids=str,
)
def test_what_the_model_reads_under_each_choice(scripted, options, read):
    seen = []
    scripted(lambda source: seen.append(source) or source.rpartition(": ")[2], **options)([TEXT])
    assert seen == read


def test_a_call_with_another_prefix_has_its_own_defaults(scripted):
    translator = scripted(lambda source: f"[{source.partition(': ')[2]}]", prefix="translate English to German: ")
    assert translator(["One. Two."]) == ["[One.] [Two.]"]
    assert translator(["One. Two."], prefix="summarize: ") == ["[One. Two.]"]


def test_n_best_lists_and_limits_need_no_option(scripted):
    answers = {"Go at X1.": [("Geh um X1.", -1.0), ("Um X1.", -2.0)], "Yes.": [("Jawohl.", -1.0), ("Ja.", -1.5)]}
    translator, text = scripted(answers.get), "Go at %s.\nYes."
    listed = [each.text for each in translator.translate([text], n_best=3)[0].n_best]
    assert listed == ["Geh um %s.\nJawohl.", "Geh um %s.\nJa.", "Um %s.\nJawohl."]
    assert translator([text], max_chars=14) == ["Geh um %s.\nJa."]
