"""Model-written inputs that t5-small damages. `got` is the output without the check or the repair that each needs."""

import json
import re
from pathlib import Path

import pytest

from hf_lengthreward import Translator, load_model

pytestmark = pytest.mark.download

CASES = list(map(json.loads, (Path(__file__).parent / "cases.jsonl").read_text(encoding="utf-8").splitlines()))
LANGUAGE_CASES = list(map(json.loads, Path(__file__).with_name("languages.jsonl").read_text("utf-8").splitlines()))
TARGETS = {"de": "German", "fr": "French", "ro": "Romanian"}
ALWAYS = [case for case in CASES if case["kind"] in ("unknown-letter", "invisible", "abbreviation")]


def faults(case, outputs, unsplit):
    source = case["input"]
    output = outputs[source]
    return [
        *(f"{each} is not kept" for each in case.get("keep", ()) if output.count(each) != source.count(each)),
        *(f"none of {each}" for each in case.get("any", ()) if not any(word in output.lower() for word in each)),
        *(f"has {each}" for each in case.get("never", ()) if re.search(each, output)),
        *["starts wrongly"] * (not output.startswith(case.get("starts", ""))),
        *["ends wrongly"] * (not output.endswith(case.get("ends", ""))),
        *["differs"] * (output != outputs[case.get("same_as", source)]),
        *["was split"] * (case.get("same_as_unsplit", False) and output != unsplit[source]),
    ]


@pytest.fixture(scope="module")
def translate():
    model, tokenizer = load_model("google-t5/t5-small", device="cpu")

    def run(cases, language="German", **options):
        texts = [text for case in cases for text in (case["input"], case.get("same_as", ""))]
        translator = Translator(model, tokenizer, prefix=f"translate English to {language}: ", **options)
        return dict(zip(texts, translator.translate(texts), strict=True))

    return run


def texts_of(results):
    return {source: result.text for source, result in results.items()}


@pytest.fixture(scope="module")
def faithful(translate):
    return translate(CASES)


@pytest.fixture(scope="module")
def plain(translate):
    return texts_of(translate(ALWAYS, faithful=False))


@pytest.fixture(scope="module")
def split(translate):
    return texts_of(translate(ALWAYS, faithful=False, split_sentences=True))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["input"])
def test_faithful_gets_each_case_right(case, faithful, plain):
    result = faithful[case["input"]]
    assert (faults(case, texts_of(faithful), plain), result.flags) == ([], ()), result.text


@pytest.mark.parametrize("target", TARGETS)
def test_faithful_gets_each_languages_cases_right(translate, target):
    cases = [case for case in LANGUAGE_CASES if case["target"] == target]
    results = translate(cases, TARGETS[target])
    found = {results[case["input"]].text: faults(case, texts_of(results), {}) for case in cases}
    assert found == {text: [] for text in found} and not any(result.flags for result in results.values())


@pytest.mark.parametrize("case", ALWAYS, ids=lambda case: case["input"])
def test_letters_invisibles_and_abbreviations_need_no_option(case, plain, split):
    assert faults(case, split, plain) == [], split[case["input"]]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("German", {"Austria is small.": "Österreich", "Doctors came.": "Ärzte", "Ecology is a science.": "Ökologie"}),
        ("German", {"The doctors changed their minds.": "Ärzte"}),
        ("French", {"Are you ready?": "Êtes", "It is a coincidence.": "coïncidence", "She saw 10⁶ stars.": "10⁶"}),
        ("French", {"The manpower on the ships is expensive.": "main-d'œuvre", "Work of art.": "Œuvre"}),
    ],
)
def test_lost_letters_come_back_in_candidates_too(language, expected):
    translator = Translator(
        *load_model("google-t5/t5-small", device="cpu"), prefix=f"translate English to {language}: "
    )
    for word, line in zip(expected.values(), translator.candidates(list(expected)), strict=True):
        assert word in line.plain.text


def test_a_lone_a_in_capitals_is_an_article(translate):
    (output,) = filter(None, texts_of(translate([{"input": "BUY A TICKET NOW."}])).values())
    assert " EIN" in output


def test_tags_follow_their_words_to_another_place(translate):
    expected = {
        "The <b>red</b> light means that the <i>battery</i> is empty.": ["<b>rouge</b>", "<i>batterie</i>"],
        "You have **%d new _private_ messages** today.": ["**%d nouveaux messages _privés_**"],
    }
    outputs = texts_of(translate([{"input": text} for text in expected], "French"))
    assert all(part in outputs[text] for text, parts in expected.items() for part in parts), outputs
