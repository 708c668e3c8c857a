import json
import math
from pathlib import Path

import pytest

from hf_lengthreward import Translation, Translator
from hf_lengthreward.documents.review import FlagSummary
from hf_lengthreward.errors import InputError

SOURCE = "The committee will meet again on Tuesday to discuss the plan."
GOOD = "Der Ausschuss tagt am Dienstag erneut, um den Plan zu beraten."


@pytest.mark.parametrize(
    ("source", "output", "flags"),
    [
        (SOURCE, GOOD, ()),
        (SOURCE, "", ("empty",)),
        (SOURCE, "Der Ausschuss.", ("short",)),
        ("Good morning.", GOOD, ("long",)),
        (SOURCE, "Der Ausschuss tagt am Tag am Tag am Tag am Tag am Tag.", ("looping",)),
        ("No, no, no, no, no!", "Nein, nein, nein, nein, nein!", ()),
        (SOURCE, SOURCE, ("copy",)),
        (SOURCE, "Der Ausschuss meet again on Tuesday to discuss the plan.", ("copy",)),
        ("委员会将于周二再次开会。", "委员会将于周二再次开会。", ("copy",)),
        (f"{SOURCE} Nobody expects a vote.", GOOD, ("dropped_sentences",)),
        (f"{SOURCE} Why?", GOOD[:-1] + ", aber warum?", ()),
        (SOURCE, "委员会将于周二再次开会讨论该计划。", ()),
        ("委员会将于周二再次开会讨论该计划。", SOURCE, ()),
        ("Speed", "Geschwindigkeit", ()),
        ("1 000 000 000 000", "1 000 000 000 000", ()),
        ("https://example.org/a/very/long/path?to=some-page", "https://example.org/a/very/long/path?to=some-page", ()),
        ("Anna Maria Lopez Garcia, New York City", "Anna Maria Lopez Garcia, New York City", ()),
    ],
)
def test_outputs_are_flagged_for_what_is_wrong_with_them(scripted, source, output, flags):
    assert scripted(lambda _: output, faithful=False).translate([source])[0].flags == flags


def test_an_output_at_the_cap_is_flagged_as_cut(model, tokenizer):
    model.generation_config.min_new_tokens = 3
    try:
        assert "cut" in Translator(model, tokenizer, max_new_tokens=3).translate(["w4 w5"])[0].flags
    finally:
        model.generation_config.min_new_tokens = None


def test_unknown_tokens_are_flagged_in_the_source_but_not_in_the_prefix(model, tokenizer):
    results = Translator(model, tokenizer, prefix="unheard-of ", faithful=False).translate(["w4 w5", "w4 ☃ w5"])
    assert ["unknown_token" in result.flags for result in results] == [False, True]


def summary_of(numbers, summary=None):
    summary = summary or FlagSummary()
    for number in numbers:
        summary.add(number, Translation("", 0.0, 0.0, ("cut",) * (number % 2 == 0) + ("empty",) * (number == 7)))
    return summary


def test_the_summary_counts_each_flag_and_names_its_first_lines():
    assert summary_of(range(1, 21)).lines() == [
        "empty: 1 of 20 (empty output): line 7",
        "cut: 10 of 20 (cut at the length cap): lines 2, 4, 6, 8, 10, ...",
    ]
    assert summary_of([1, 3]).lines() == []


def test_a_stored_summary_goes_on_counting():
    stored = json.loads((Path(__file__).parent / "flag_summary_v1.json").read_text())
    assert summary_of(range(1, 8)).to_dict() == stored
    assert summary_of(range(8, 21), FlagSummary.from_dict(stored)).lines() == summary_of(range(1, 21)).lines()


@pytest.mark.parametrize(
    "stored", [None, {}, {"format_version": 2, "lines": 0, "flags": {}}, {"format_version": 1, "lines": 1, "flags": []}]
)
def test_a_damaged_or_newer_summary_is_refused(stored):
    with pytest.raises(InputError, match="summary of flags"):
        FlagSummary.from_dict(stored)


def test_confidence_puts_flagged_lines_first_and_then_goes_by_the_mean_token(scripted):
    answers = {"Sure": ("Ja", -0.3), "Unsure": ("Na", -3.0), "Take 5": ("Nimm", -0.05)}
    results = scripted(lambda source: [answers[source]], faithful=False).translate([*answers, ""])
    expected = [(1 + math.exp(-0.1)) / 2, (1 + math.exp(-1)) / 2, math.exp(-0.01) / 2, 1.0]
    assert [each.to_dict()["confidence"] for each in results] == pytest.approx(expected)
