import numpy as np
import pytest
from transformers import ByT5Tokenizer

import hf_lengthreward as hlr
from hf_lengthreward.core import engine
from hf_lengthreward.core.search.pruning import SizeLimit

LONG, SHORT = "Das werden wir später tun.", "Das tun wir später."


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
    narrow = {"We'll do that later.": LONG, "Yes.": "Ja.", "Later.": LONG}
    translator, searches = widening(narrow, {"We'll do that later.": [(SHORT, -2.0)]})
    results = translator.translate(narrow, max_chars=[20, 20, 5])
    assert [(each.text, "over_budget" in each.flags) for each in results] == [
        (SHORT, False),
        ("Ja.", False),
        (LONG, True),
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
    ("source", "usual", "shortcut"),
    [
        ("We'll do that later.", LONG, "We'll do that later."),
        ("We'll do that later.", LONG, "Das werden wir tun"),
        ("We'll do that later. Go.", f"{LONG} Geh.", LONG),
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
def test_a_shortcut_never_counts_as_fitting(widening, source, usual, shortcut, found_at_first):
    narrow = [(usual, -1.0), *[(shortcut, -1.1)] * found_at_first]
    translator, searches = widening({source: narrow}, {source: [(shortcut, -0.1)]})
    (result,) = translator.translate([source], max_chars=max(len(shortcut), len(usual) - 5))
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
