import math
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward import Translator
from hf_lengthreward.core import engine
from hf_lengthreward.core.scorers import WordRewardScorer
from hf_lengthreward.errors import InputError
from tests.tiny import UNK, tiny_model


def bracket(source):
    return f"«{source}»"


@pytest.fixture
def batches(monkeypatch):
    """Call it once the Translator is made, for the list that gets the size of each call of the engine."""

    def record():
        sizes, decode = [], engine.decode
        monkeypatch.setattr(engine, "decode", lambda m, r, *a, **k: sizes.append(len(r)) or decode(m, r, *a, **k))
        return sizes

    return record


@pytest.mark.parametrize(
    ("source", "output", "flag"),
    [
        ("Hello %(name)s", "Hallo %(Name)s", "placeholder"),
        ("%s and %s", "%s und", "placeholder"),
        ("Hello {name}", "Hallo {name} {name}", "placeholder"),
        ("See a.org/page", "Siehe a.org/pages", "placeholder"),
        ("A <b>red</b> car", "Ein <b>rotes Auto", "tag"),
        ("A **red** car", "Ein rotes Auto", "tag"),
        ("You &amp; me", "Du & ich", "tag"),
        ("Only 15 left", "Nur 50 übrig", "number"),
        ("See you soon", "Bis zum 7. Mai", "number"),
        ("Only $15", "Nur 15 €", "currency"),
        ("Only $20 or £15", "Nur 20 oder 15 £", "currency"),
        ("Well done 🎉", "Gut gemacht", "symbol"),
    ],
)
def test_a_loss_in_the_raw_output_is_flagged(scripted, batches, source, output, flag):
    translator, sizes = scripted(lambda _: [(output, -1.0), (source, -2.0)], faithful=False), batches()
    (result,) = translator.translate([source])
    assert (result.text, result.flags, sizes) == (output, (flag,), [1])


def test_a_line_with_one_empty_piece_is_not_flagged_empty(any_scripted):
    translator = any_scripted({"Go on.": "", "Stop now.": "Halt."}.get, split_sentences=True)
    assert translator.translate(["Go on. Stop now."])[0].flags == ("dropped_sentences",)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("  One.\r\n\r\n\tTwo.  Three. Four ", "  «One.»\r\n\r\n\t«Two.»  «Three.» «Four» "),
        ("- ⚠️ Hot 🔥\n## Title", "- ⚠️ «Hot» 🔥\n## «Title»"),
        ("<p>One<br/>Two</p>", "<p>«One»<br/>«Two»</p>"),
        ("{\\an8}<i>One. Two.</i>", "{\\an8}<i>«One.» «Two.»</i>"),
        ("{n, plural, one {# cat} other {# cats of {who}}}", "{n, plural, one {«# cat»} other {«# cats of {who}»}}"),
        ("{0} / {1} ~~~ 12", "{0} / {1} ~~~ 12"),
        (" \t", " \t"),
        ("<a>Home</a><a>Contact</a>", "<a>«Home»</a><a>«Contact»</a>"),
        ("red apples\ngreen pears", "«red apples»\n«green pears»"),
        ("We stay at home because the\r\n  road is shut.", "«We stay at home because the\r\n  road is shut.»"),
    ],
)
def test_the_layout_never_reaches_the_model(any_scripted, source, expected):
    assert any_scripted(bracket, faithful=True)([source]) == [expected]


def test_only_the_lines_that_fail_are_decoded_again_and_together(any_scripted, batches):
    translator, sizes = any_scripted(lambda source: source.replace("77", "7"), faithful=True), batches()
    texts = ["Take 77 now", "Take 5 now", "Hello {name}", "Buy 771 here", "Take 77 now"]
    assert translator(texts) == texts
    assert sizes == [4, 2]


def test_a_candidate_that_keeps_all_needs_no_second_decode_and_keeps_its_own_score(scripted, batches):
    options = [
        ("Nimm 6 Stück", -1.0),
        ("Nimm 5 Stück", -2.0),
        ("5", -1.5),
        ("Nimm 7 Stück", -3.0),
        ("Hol 5 Stücke", -4.0),
    ]
    translator, sizes = scripted(lambda _: options, faithful=True), batches()
    (result,) = translator.translate(["Take 5 pieces"], n_best=4)
    assert [(each.text, each.score) for each in result.n_best] == [("Nimm 5 Stück", -2.0), ("Hol 5 Stücke", -4.0)]
    assert sizes == [1]


def test_a_model_that_drops_every_stand_in_gets_the_text_around_them(any_scripted):
    translator = any_scripted(lambda source: bracket(re.sub(r"X\d|\[\d\]", "", source)), faithful=True)
    (result,) = translator.translate(["Send %s to {name} now"])
    assert (result.text, result.flags) == ("«Send» %s «to» {name} «now»", ())


def test_only_placeholders_with_names_may_change_places(any_scripted):
    translator = any_scripted(lambda source: " ".join(source.split()[::-1]), faithful=True)
    assert translator(["{a} sees {b}", "%s sees %d"]) == ["{b} sees {a}", "%s sees %d"]


def test_a_stand_in_is_not_confused_with_the_text_or_glued_to_it(any_scripted):
    seen = []
    translator = any_scripted(lambda source: seen.append(source) or source, faithful=True)
    assert translator(["The X1 is %dpx wide"]) == ["The X1 is %dpx wide"]
    assert seen == ["The X1 is X2 px wide"]


def test_entities_are_read_as_their_characters_and_stay_escaped(scripted):
    translator = scripted({'Say "a & b" at the café': "Sag „a & b“ im café"}.get, faithful=True)
    assert translator(["Say &quot;a &amp; b&quot; at the caf&eacute;"]) == ["Sag &quot;a &amp; b&quot; im caf&eacute;"]


def test_capitals_are_translated_in_their_usual_case(scripted):
    translator = scripted({"Close the door, X1!": "Schließ die Tür, X1!"}.get, faithful=True)
    assert translator(["CLOSE THE DOOR, {name}!"]) == ["SCHLIESS DIE TÜR, {name}!"]


@pytest.mark.parametrize(
    ("source", "read", "expected"),
    [
        ("ADD 5 kg NOW, PLEASE", "Add 5 kg now, please", "ADD 5 kg NOW, PLEASE!"),
        ("NO", "No", "NO!"),
        ("5 MB", "5 MB", "5 MB!"),
        ("Please DO NOT RUN at the UN", "Please do not run at the UN", "Please do not run at the UN!"),
        ("%d new files of 62", "63 new files of 62", "%d new files of 62!"),
        ("%d new file", "X1 new file", "%d new file!"),
        ("We will wait for the\nnext bus", "We will wait for the next bus", "We will wait for the\nnext bus!"),
    ],
)
def test_the_model_reads_what_it_is_used_to(scripted, source, read, expected):
    assert scripted({read: f"{read}!"}.get, faithful=True, source_lang="en")([source]) == [expected]


def test_a_tag_inside_a_word_goes_around_the_word(any_scripted):
    assert any_scripted(lambda _: "Das Menü File.", faithful=True)(["The <u>F</u>ile menu."]) == [
        "Das Menü <u>File</u>."
    ]


def test_protect_works_without_faithful_and_a_call_adds_its_own(any_scripted):
    translator = any_scripted(str.upper, protect=r"sku-\w+")
    assert translator(["buy sku-a from acme"], protect=[re.compile("ACME", re.I)]) == ["BUY sku-a FROM acme"]
    with pytest.raises(InputError, match="is no regular expression"):
        translator(["a"], protect="(")


def test_a_term_is_written_into_the_source_and_flagged_if_nothing_helps(any_scripted):
    translator = any_scripted(
        lambda source: source.replace("printer", "Gerät"), glossary={"Printer": ["Drucker", "Druckers"]}
    )
    assert translator(["the printer", "no sprinter"]) == ["the Drucker", "no sGerät"]
    assert translator(["the printer"] * 2, glossary=[{"printer": "Plotter"}, None]) == ["the Plotter", "the Drucker"]
    stubborn = any_scripted(lambda _: "das Gerät", glossary={"printer": "Drucker"})
    assert stubborn.translate(["the printer"])[0].flags == ("missing_term",)
    with pytest.raises(InputError, match="1 glossaries for 2 texts"):
        translator(["a", "b"], glossary=[{}])


def test_a_term_that_the_model_always_rewords_is_hidden_and_an_inflected_one_is_left(any_scripted):
    answers = {"the order": "die Reihenfolge", "the Auftrag": "die Auftragsfolge", "the X1": "der X1"}
    answers |= dict.fromkeys(["of the order", "of the Auftrag"], "des Auftrags")
    results = any_scripted(answers.get, glossary={"order": "Auftrag"}, faithful=False).translate(
        ["the order", "of the order"]
    )
    assert [(each.text, each.flags) for each in results] == [("der Auftrag", ()), ("des Auftrags", ("missing_term",))]


def test_a_forced_term_may_not_come_in_a_sentence_of_its_own(scripted):
    answers = iter(["Die Folge.", "Die Folge.", "Die Folge. Der Auftrag.", "Der X1."])
    assert scripted(lambda _: next(answers), glossary={"order": "Auftrag"})(["The order."]) == ["Der Auftrag."]


def test_all_terms_are_written_in_if_one_displaces_another(any_scripted):
    answers = {"Save the cloud": "Speichern Sie die Cloud!", "Sichern the cloud": "Sichern Sie die Wolke!"}
    answers["Sichern the Cloud"] = "Sichern Sie die Cloud!"
    translator = any_scripted(answers.get, glossary={"save": "sichern", "cloud": "Cloud"})
    assert translator(["Save the cloud"]) == ["Sichern Sie die Cloud!"]


@pytest.mark.parametrize("options", [{}, {"fast": True}, {"num_beams": 1}, {"certify": True, "max_beams": 4}])
def test_a_model_that_copies_nothing_is_forced_to_write_the_terms(model, tokenizer, options):
    glossary = {"w5": ["w200 w201", "w202"], "w7": None}
    (result,) = Translator(model, tokenizer, glossary=glossary, max_new_tokens=30, faithful=False, **options).translate(
        ["w4 w5 w6 w7"]
    )
    assert re.search(r"\b(w200 w201|w202)\b", result.text) and "w7" in result.text.split()
    if "certify" in options:
        assert (result.certificate.certified, result.certificate.upper_bound) == (False, math.inf)


@pytest.mark.parametrize(("bias", "avoided"), [(-100.0, True), (100.0, False)])
def test_an_unknown_token_is_shown_and_flagged_unless_it_can_be_avoided(tokenizer, bias, avoided):
    model = tiny_model()
    model.final_logits_bias[0, UNK] = bias
    translator = Translator(model, tokenizer, max_new_tokens=3, word_reward=0.0)
    (result,) = translator.translate(["w4 w5"])
    assert ("\ufffd" in result.text, "unknown_token" in result.flags) == (not avoided, not avoided)
    assert translator.candidates(["w4 w5"]).best(WordRewardScorer(0.0))[0].text == result.text


BITS = [
    *"ab Z.?,\"'*_[]()<>{}%&#`\\/\n\t😀水é\xad\x00\x01",
    "Hi. ",
    "<b>",
    "</b>",
    "<br>",
    "**",
    "](u)",
    "%s",
    "{x}",
    "X1",
    "7",
]
TEXTS = st.text() | st.lists(st.sampled_from(BITS), max_size=25).map("".join)


def test_any_text_gives_one_output_in_its_place(scripted):
    translator = scripted(lambda source: source[::-1], limit=40, glossary={"a": "b", "水": None})

    @settings(max_examples=40)
    @given(st.lists(TEXTS, max_size=3), st.booleans())
    def check(texts, faithful):
        outputs = translator([text for each in texts for text in (each, "mark")], faithful=faithful)
        assert outputs[1::2] == ["kram"] * len(texts) and len(outputs) == 2 * len(texts)

    check()


def test_a_model_that_copies_gives_back_every_character(scripted):
    translator = scripted(str, faithful=True)

    @settings(max_examples=100)
    @given(st.lists(st.sampled_from([bit for bit in BITS if bit not in "\xad\x00\x01Z水"]), max_size=25).map("".join))
    def check(text):
        (output,) = translator([text])
        assert sorted("".join(output.split())) == sorted("".join(text.split()))
        assert [output.count(each) for each in "\n\t"] == [text.count(each) for each in "\n\t"]

    check()


WORDS = st.sampled_from(["a ", "to be ", "so. It ", "\n", "😀 ", "{x} ", "&amp; "])
TREES = st.recursive(
    WORDS,
    lambda inner: st.builds("<{0}>{1}</{0}>".format, st.sampled_from("big"), st.lists(inner, max_size=3).map("".join)),
    max_leaves=8,
)


def nesting(xml):
    return sorted(
        (parent.tag, child.tag) for parent in ElementTree.fromstring(f"<p>{xml}</p>").iter() for child in parent
    )


@pytest.mark.parametrize("answer", ["", "one", "one two, three"])
def test_tags_come_back_nested_as_they_were(scripted, answer):
    translator = scripted(lambda _: [(answer, -1.0), ("x y", -2.0)], faithful=True)

    @settings(max_examples=20)
    @given(st.lists(TREES, min_size=1, max_size=3).map("".join))
    def check(text):
        for entry in translator.translate([text], n_best=2)[0].n_best:
            assert nesting(entry.text) == nesting(text)

    check()


@pytest.mark.parametrize(
    ("source", "read", "written", "expected"),
    [
        ("Salt &amp; oil", "Salt & oil", "Salz und Öl", "Salz und Öl"),
        ("Salt &#38; oil", "Salt & oil", "Salz & Öl", "Salz &#38; Öl"),
        ("Tea and caf&eacute;", "Tea and café", "Tee & Café", "Tee &amp; Caf&eacute;"),
        ("See &sect; 5", "See § 5", "Siehe Paragraf 5", "Siehe Paragraf 5"),
        ("Wait&hellip;", "Wait…", "Warte...", "Warte&hellip;"),
        ("Infor&shy;mation", "Information", "Auskunft", "Auskunft"),
        ("It weighs 5&nbsp;kg now", "It weighs 5 kg now", "5 kg wiegt es jetzt", "5&nbsp;kg wiegt es jetzt"),
    ],
)
def test_an_entity_is_read_as_its_sign_and_escaped_again(scripted, source, read, written, expected):
    (result,) = scripted({read: written}.__getitem__).translate([source])
    assert (result.text, result.flags) == (expected, ())


def test_sentences_end_at_marks_that_are_written_as_entities(scripted):
    seen = []
    text = "He said &quot;Stop it.&quot; &Uuml;mit left.&nbsp;We stayed."
    assert scripted(lambda source: seen.append(source) or source)([text]) == [text]
    assert seen == ['He said "Stop it."', "Ümit left.", "We stayed."]


@pytest.mark.parametrize(
    "name",
    [
        *("@red-door", "@jean.dupont", "@anna@example.social", "@org/team-a", "@3blue1brown", "u/red-door"),
        *("#open-house", "#café", "#2024goals", "#東京", "#नमस्ते"),
    ],
)
def test_a_handle_or_hashtag_is_hidden_whole(scripted, name):
    translator = scripted({"See X1 - we are #1.": "Sieh X1 - wir sind #1."}.__getitem__)
    assert translator([f"See {name} - we are #1."]) == [f"Sieh {name} - wir sind #1."]


def test_a_number_is_not_put_into_an_invented_text_which_would_lose_its_flags(scripted):
    source = "Christion Abercrombie was hurt in the 31 to 27 defeat to the Vanderbilt Commodores on Saturday."
    (result,) = scripted(lambda _: "Der Präsident kam.").translate([source])
    assert (result.text, result.flags) == ("Der Präsident kam.", ("short", "number"))


RANGERS = "On Monday an injury kept Graham Dorrans out of the 2-2 draw with Villarreal, his coach said."
RAMBLING = "Er war in den letzten Jahren dort. Sie war in den letzten Jahren auch gern dort."


def test_an_invented_text_is_translated_again_with_its_names_hidden(scripted):
    hidden = "On Monday an injury kept X1 out of the 2-2 draw with X2, his coach said."
    translator = scripted(lambda source: bracket(source.upper()) if source == hidden else RAMBLING, source_lang="en")
    assert translator([RANGERS]) == [
        "«ON MONDAY AN INJURY KEPT Graham Dorrans OUT OF THE 2-2 DRAW WITH Villarreal, HIS COACH SAID.»"
    ]


def test_an_invented_text_keeps_its_flags_even_if_the_model_would_copy_a_stand_in_into_it(scripted):
    copied = "Ganz wie immer ging es am Ende dann doch noch X1-X2 aus, hieß es."
    (result,) = scripted(lambda source: copied if "X1-X2" in source else RAMBLING).translate([RANGERS])
    assert (result.text, result.flags) == (RAMBLING, ("looping", "number"))


def test_an_amount_that_gets_another_currency_is_hidden_whole(scripted):
    script = {"Pay €3 ($3.6bn).": "Zahle 3 Euro (3,6 Mrd. Euro).", "Pay €3 (X1).": "Zahle 3 Euro (X1)."}
    (result,) = scripted(script.get).translate(["Pay €3 ($3.6bn)."])
    assert (result.text, result.flags) == ("Zahle 3 Euro ($3.6bn).", ())
