"""Limits and budgets: the choice among candidates, and the wider searches for a line that does not fit."""

import random
from itertools import product

import numpy as np
import pytest
from transformers import ByT5Tokenizer

import hf_lengthreward as hlr
from hf_lengthreward import Translator
from hf_lengthreward.core import engine
from hf_lengthreward.core.search.pruning import SizeLimit
from hf_lengthreward.errors import InputError
from tests.tiny import tiny_texts

LONG, MEDIUM, SHORT = "Das ist wirklich sehr gut.", "Das ist sehr gut.", "Sehr gut."
OPTIONS = [(LONG, -1.0), (MEDIUM, -2.0), (SHORT, -3.0), ("Das ist", -14.0), ("", -2.5), ("Das das", -0.1, True)]
SIZES = {"chars": len, "words": lambda text: len(text.split()), "tokens": lambda text: len(text) + 1}


def test_each_line_gets_its_best_translation_that_fits(scripted):
    translator = scripted(lambda _: OPTIONS)
    limits = [None, len(LONG), len(LONG) - 1, len(MEDIUM) - 1, 1]
    assert translator(["Very good."] * 4 + [""], max_chars=limits) == [LONG, LONG, MEDIUM, SHORT, ""]
    assert translator(["Very good."], max_chars=20) == [MEDIUM]


def test_a_ratio_counts_the_sources_characters_and_the_tighter_limit_wins(scripted):
    translator = scripted(lambda _: OPTIONS, prefix="into German: ")
    assert translator(["Very good.", "That is very good."], max_ratio=1.7) == [MEDIUM, LONG]
    assert translator(["Very good.", "That is very good."], max_ratio=1.0, max_chars=[30, 9]) == [SHORT, SHORT]


def test_a_fragment_an_empty_output_or_a_cut_one_is_no_fit(scripted):
    (result,) = scripted(lambda _: OPTIONS).translate(["Very good."], max_chars=8)
    assert (result.text, result.flags) == (SHORT, ("over_budget",))


def test_a_line_with_only_cut_candidates_keeps_its_best_and_says_so(scripted):
    (result,) = scripted(lambda _: [(LONG, -1.0, True), (SHORT, -2.0, True)]).translate(["That is good."], max_chars=9)
    assert (result.text, result.flags) == (LONG, ("cut", "over_budget"))


def test_a_limit_that_binds_nothing_keeps_the_longer_output_that_a_reward_chose(scripted):
    translator = scripted(lambda _: [(SHORT, -0.5), (LONG, -12.0)], word_reward=1.0)
    assert translator(["Very good."], max_chars=99) == translator(["Very good."]) == [LONG]


@pytest.mark.parametrize("budget", [{"max_chars": 99}, {"total_budget": 99}])
def test_with_no_correction_a_limit_that_binds_nothing_keeps_transformers_output(scripted, budget):
    only_transformers_finds_long = {"script": lambda _: [(MEDIUM, -2.0)], "plain": (LONG, -1.0)}
    assert scripted(**only_transformers_finds_long, word_reward=None)(["Very good."], **budget) == [LONG]
    assert scripted(**only_transformers_finds_long, word_reward=0.1)(["Very good."], **budget) == [MEDIUM]


def test_a_line_with_no_limit_is_left_alone(scripted):
    assert scripted(lambda _: [("", -0.5), (SHORT, -3.0)])(["A.", "B."], max_chars=[None, 99]) == ["", SHORT]


def test_an_n_best_list_holds_only_what_fits(scripted):
    (result,) = scripted(lambda _: OPTIONS).translate(["Very good."], max_chars=20, n_best=4)
    assert [entry.text for entry in result.n_best] == [MEDIUM, SHORT]


def random_options(generator, count):
    """For each of `count` sentences, three options that are all sound."""

    def option():
        words = [
            "".join(generator.choices("abcdefgh", k=generator.randint(1, 4))) for _ in range(generator.randint(1, 4))
        ]
        return " ".join(words) + "-" * 8, -generator.uniform(0.1, 2)  # none is under half as long as its source

    return {f"Sentence number {i}.": [option() for _ in range(3)] for i in range(count)}


@pytest.mark.parametrize("unit", SIZES)
def test_a_documents_budget_gives_the_best_total_of_all_combinations(scripted, unit):
    generator, options = random.Random(0), {}
    translator = scripted(options.get, faithful=False)
    for _ in range(15):
        options.update(random_options(generator, 4))
        totals = [(sum(SIZES[unit](t) for t, _ in c), sum(p for _, p in c)) for c in product(*options.values())]
        budget = generator.choice(totals)[0]
        results = translator.translate([*options, ""], total_budget=budget, budget_unit=unit)
        best = pytest.approx(max(score for size, score in totals if size <= budget))
        assert sum(SIZES[unit](result.text) for result in results[:-1]) <= budget
        assert sum(result.score for result in results) == best
        assert results[0].certificate.certified and results[0].certificate.upper_bound == best


def test_the_sentences_of_a_split_line_share_its_limit_with_the_spaces_between(scripted):
    generator, options = random.Random(1), {}
    translator = scripted(options.get, split_sentences=True, faithful=False)
    for _ in range(15):
        options.update(random_options(generator, 3))
        joins = {" ".join(t for t, _ in c): sum(p for _, p in c) for c in product(*options.values())}
        limit = len(generator.choice(list(joins)))
        expected = max((text for text in joins if len(text) <= limit), key=joins.get)
        assert translator([" ".join(options)], max_chars=limit) == [expected]
        assert translator([" ".join(options)], total_budget=limit, budget_unit="chars") == [expected]


def test_line_limits_hold_inside_a_documents_budget(scripted):
    assert scripted(lambda _: OPTIONS)(["A.", "B."], max_chars=[9, None], total_budget=6) == [SHORT, MEDIUM]


def test_a_budget_that_nothing_fits_gives_the_shortest_sound_lines_flagged(scripted, caplog):
    results = scripted(lambda _: OPTIONS).translate(["Very good.", "", "So good."], total_budget=3)
    assert [(r.text, r.flags) for r in results] == [(SHORT, ("over_budget",)), ("", ()), (SHORT, ("over_budget",))]
    assert results[0].certificate is None and "take 4 words, over the budget of 3" in caplog.text


@pytest.mark.parametrize("beam_style", ["standard", "exhaustive", "competing"])
def test_with_a_real_search_each_output_is_a_whole_candidate_that_fits_or_is_flagged(model, tokenizer, beam_style):
    translator, texts = (
        Translator(model, tokenizer, word_reward=2.0, beam_style=beam_style, faithful=False),
        tiny_texts(12),
    )
    limits = [max(len(text) - 1, 1) for text in translator(texts)]
    results = translator.translate(texts, max_chars=limits)
    assert any("over_budget" not in result.flags for result in results)
    for result, limit, sentence in zip(results, limits, translator.candidates(texts), strict=True):
        searched_again = "over_budget" not in result.flags and "cut" not in result.flags
        assert searched_again or result.text in [candidate.text for candidate in sentence.candidates]
        assert (len(result.text) > limit) == ("over_budget" in result.flags)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_chars": 0}, "max_chars must be at least 1"),
        ({"max_chars": [5]}, "1 limits for 2 texts"),
        ({"max_ratio": float("nan")}, "max_ratio must be a finite number"),
        ({"max_ratio": 0}, "max_ratio must be above 0"),
        ({"total_budget": 2.5}, "total_budget must be a whole number"),
        ({"total_budget": 9, "budget_unit": "pages"}, "budget_unit must be one of"),
    ],
)
def test_a_bad_budget_is_refused(model, tokenizer, options, message):
    with pytest.raises(InputError, match=message):
        Translator(model, tokenizer)(["w4", "w5"], **options)


def test_a_budget_cannot_be_certified_as_the_models_optimum(model, tokenizer):
    with pytest.raises(InputError, match="certify cannot go with a length budget"):
        Translator(model, tokenizer, certify=True)(["w4"], max_chars=5)


USUAL, SHORTER = "Das werden wir später tun.", "Das tun wir später."


@pytest.fixture
def widening(scripted, monkeypatch):
    """A Translator whose first search finds `narrow[source]` and later ones `wide[source]`, and a list of searches."""

    def make(narrow, wide, **options):
        searches = []
        translator = scripted(lambda source: (wide if len(searches) > 1 else narrow)[source], **options)
        real = engine.decode

        def decode(model, requests, search, **keywords):
            limits = [each.limit for request in requests for each in request.constraints if isinstance(each, SizeLimit)]
            searches.append((search.num_beams, len(requests), limits))
            return real(model, requests, search, **keywords)

        monkeypatch.setattr(engine, "decode", decode)
        return translator, searches

    return make


def test_only_a_line_that_does_not_fit_and_might_is_searched_again(widening):
    narrow = {"We'll do that later.": USUAL, "Yes.": "Ja.", "Later.": USUAL}
    translator, searches = widening(narrow, {"We'll do that later.": [(SHORTER, -2.0)]})
    results = translator.translate(narrow, max_chars=[20, 20, 5])
    assert [(each.text, "over_budget" in each.flags) for each in results] == [
        (SHORTER, False),
        ("Ja.", False),
        (USUAL, True),
    ]
    assert [count for _, count, _ in searches] == [3, 1] and searches[1][0] > searches[0][0]


def test_a_limit_counts_the_final_text_with_its_layout_and_all_its_sentences(widening):
    narrow, wide = {"Do it.": "Das sollst du tun.", "Yes.": "Ja."}, {"Do it.": "Tu das doch.", "Yes.": "Ja."}
    translator, searches = widening(narrow, wide, faithful=True)
    assert translator(["<b>Do it.</b>\n"], max_chars=20) == ["<b>Tu das doch.</b>\n"]
    assert searches[1][2] == [20 - len("<b></b>\n") + 1]
    searches.clear()
    assert translator(["Yes. Do it."], max_chars=21) == ["Ja. Tu das doch."]
    searches.clear()
    assert translator(["Yes. Do it."], max_chars=22) == ["Ja. Das sollst du tun."] and len(searches) == 1


@pytest.mark.parametrize("found_at_first", [True, False])
@pytest.mark.parametrize(
    ("source", "usual", "incomplete"),
    [
        ("We'll do that later.", USUAL, "We'll do that later."),
        ("We'll do that later.", USUAL, "Das werden wir tun"),
        ("We'll do that later. Go.", f"{USUAL} Geh.", USUAL),
        ("Is it my own dog?", "Ist das mein eigener Hund hier?", "Ist das mein eigener Hund?"),
        ("Set it up and", "Einrichten und", "und"),
        ("Go home now. I'll stay.", "Geh jetzt nach Hause, ich bleibe.", "Geh nun nach Hause."),
        (
            "I thought so too, dear.",
            "Das habe ich mir auch so gedacht, mein Liebes, ja.",
            "I thought so, das ist es auch, mein Liebes, ja.",
        ),
        ("Wait 10 minutes.", "Warte noch 10 Minuten.", "Warte noch Minuten."),
        (
            "It goes on and on.",
            "Es geht " + "immer weiter und " * 6 + "fort.",
            "Es geht " + "immer weiter und " * 4 + "fort.",
        ),
    ],
    ids=["copy", "fragment", "sentence", "start", "half", "joined", "run", "number", "clause"],
)
def test_an_incomplete_output_never_counts_as_fitting(widening, source, usual, incomplete, found_at_first):
    narrow = [(usual, -1.0), *[(incomplete, -1.1)] * found_at_first]
    translator, searches = widening({source: narrow}, {source: [(incomplete, -0.1)]}, faithful=False)
    (result,) = translator.translate([source], max_chars=max(len(incomplete), len(usual) - 5))
    assert result.text == usual and "over_budget" in result.flags and len(searches) > 1


def test_the_sizes_of_tokens_add_up_to_at_most_the_text(scripted):
    translator = scripted(str)
    sizes = translator._call(translator.search).token_sizes
    assert sizes(np.array(ByT5Tokenizer()("ab é.").input_ids)).tolist() == [1, 1, 1, 0, 0, 1, 0]


@pytest.mark.download
def test_a_real_model_finds_a_shorter_wording_and_never_its_source():
    translator = hlr.Translator(*hlr.load_model("google-t5/t5-small"), prefix="translate English to German: ")
    texts = ["We'll do that later.", "Needed a handy box knife."]
    first = translator.candidates(texts[:1])[0].candidates
    assert min(len(each.text) for each in first if each.text.endswith(".")) > 22
    short, stubborn = translator.translate(texts, max_ratio=1.1)
    assert len(short.text) <= 22 and "später" in short.text and not short.flags
    assert "handy box" not in stubborn.text and (len(stubborn.text) > 27) == ("over_budget" in stubborn.flags)
