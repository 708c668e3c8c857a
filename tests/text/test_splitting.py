import random
from itertools import product

import pytest

from hf_lengthreward import Translator
from hf_lengthreward.core.scorers import WordRewardScorer
from hf_lengthreward.documents.review import FlagSummary
from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.language.sentences import sentences
from tests.tiny import tiny_texts

ENGLISH = Language.of("en")
PARAGRAPH = "Dr. Lee paid 3.50 on Jan. 5. Was it fair? It was not."


def bracket(source):
    return f"[{source}]"


def test_paragraphs_are_split_unless_the_caller_says_no(scripted):
    for option in ("faithful", "split_sentences"):
        assert scripted(bracket, **{option: False})([PARAGRAPH]) == [f"[{PARAGRAPH}]"]
    split = scripted(bracket, prefix="de: ")
    assert split([PARAGRAPH, ""]) == ["[de: Dr. Lee paid 3.50 on Jan. 5.] [de: Was it fair?] [de: It was not.]", ""]


@pytest.mark.parametrize(
    "expected",
    [
        ['"We will win.', "It is certain.", 'I know it," he said.'],
        ["“Ask Dr. Lee.", "It isn’t hard.”", "She left."],
        ['"Why?" he asked.'],
        ["Why? she asked.", "Nobody knew."],
        ['Are you ready?" CNN reported.', "He shouted stop! and ran away."],
        ['Is that fair?" asked the minister of trade and industry on her way home.'],
        ['Are you ready?"', "The crowd in the old hall did not answer him."],
        ["Il a dit : « Je viens.", "Attendez-moi. »"],
        ["他说：「我来了。", "你好吗？」"],
    ],
)
def test_a_quotation_is_split_at_its_sentence_ends(expected):
    assert sentences(("" if "他" in expected[0] else " ").join(expected), ENGLISH) == expected


@pytest.mark.parametrize(
    "marked",
    [
        *(
            "OK.| Thanks!",
            "No.| I will not.",
            "He is ill.| A doctor came.",
            "HE IS ILL.| HE STAYS.",
            "Call me.| I wait.",
        ),
        *("We need plan B.| Hurry up.", "I waited…| Nobody came.", "It was in 2019.| 300 people came."),
        *("it is shut.| come back.", "I like it.| iPhones are good.", "Wait 5 min.| Then stir."),
        *("Great food.| bad staff.| would not go again.", "Is it?| iPads are good.", "why?| nobody knows."),
        *("Tax incl. and tip excl. here.", "See the calib. table.| Ask the maint. team.| Then go."),
        *("The U.S. Navy said so.", "The F.B.I. inquiry ended.", "He is in the U.S.| The rest are not."),
        *("Use the appt. calendar.", "Open Mon. to Fri. from nine.", "Open Mon.-Fri. 9 to 5.", "It is in Rm. 5."),
        *("See para. (a) and Sect. B now.", "It is ex. VAT.", "It is No. 7.", "Ask J. K. Rowling."),
    ],
)
def test_a_full_stop_ends_a_sentence_only_where_one_ends(marked):
    assert sentences(marked.replace("|", ""), ENGLISH) == marked.split("| ")


def test_the_source_language_chooses_the_rules(scripted):
    translator = scripted(bracket, split_sentences=True, source_lang="deu_Latn")
    assert translator(["Er kam am 3. Mai bzw. Juni. Sie ging."]) == ["[Er kam am 3. Mai bzw. Juni.] [Sie ging.]"]


@pytest.mark.parametrize(
    ("target_lang", "output", "expected"),
    [
        ("zho_Hans", "OK.", "OK.OK."),
        ("ja_XX", "OK.", "OK.OK."),
        (None, "我用Linux工作。", "我用Linux工作。我用Linux工作。"),
        (None, "はい。", "はい。はい。"),
        (None, "좋아요.", "좋아요. 좋아요."),
        (None, "The sign says 水.", "The sign says 水. The sign says 水."),
    ],
)
def test_chinese_and_japanese_are_joined_without_spaces(scripted, target_lang, output, expected):
    assert scripted(lambda _: output, split_sentences=True, target_lang=target_lang)(["Go on. Stop now."]) == [expected]


def test_an_over_long_line_is_split_at_sentence_ends_with_a_warning_that_names_it(scripted, caplog):
    short, long = scripted(bracket, limit=40, faithful=False).translate(["Yes. No.", PARAGRAPH], line_numbers=[41, 42])
    assert long.text == "[Dr. Lee paid 3.50 on Jan. 5.] [Was it fair?] [It was not.]"
    assert short.text == "[Yes. No.]"
    assert "split" in long.flags and "split" not in short.flags
    assert caplog.messages == ["line 42 has 54 tokens and the model takes 40: it is translated in 3 pieces"]


@pytest.mark.parametrize("split_sentences", [False, True])
@pytest.mark.parametrize("text", ["alpha beta, gamma " * 30, "x" * 500, "水" * 200])
def test_an_over_long_sentence_loses_nothing(scripted, text, split_sentences):
    (result,) = scripted(str.upper, limit=40, split_sentences=split_sentences).translate([text])
    assert result.text.replace(" ", "") == text.upper().replace(" ", "")
    assert "split" in result.flags


def test_warnings_about_candidates_use_the_callers_line_numbers(scripted, caplog):
    scripted(bracket, limit=40, faithful=False).candidates(["Yes.", PARAGRAPH], line_numbers=[3, 17])
    assert caplog.messages[0].startswith("line 17 ")


def test_a_line_beyond_the_models_positions_is_translated(model, tokenizer):
    (text,) = tiny_texts(1, shortest=200, longest=200)
    assert "split" in Translator(model, tokenizer, max_new_tokens=4).translate([text])[0].flags


def test_no_splitter_loses_a_character():
    generator = random.Random(0)
    bits = [*"ab AZ.?!,\"'()“”«»。！水é😀\n\r\t\u2028\x85\0", "Dr. ", "... ", " 1. ", "a@b.c", "[1]", "\n\n"]
    for _ in range(1500):
        text = "".join(generator.choices(bits, k=generator.randint(0, 30)))
        language = generator.choice([None, "de", "zh", "ja", "fr", "ru", "ar", "el", "fi", "zz"])
        assert "".join("".join(sentences(text, Language.of(language))).split()) == "".join(text.split())


def test_dropped_sentences_bring_the_suggestion_once_and_in_the_summary(scripted, caplog):
    translator, summary = scripted(lambda _: "Dr. Lee zahlte am 5. Januar 3,50.", faithful=False), FlagSummary()
    for number in (1, 2):
        summary.add(number, translator.translate([PARAGRAPH], line_numbers=[number])[0])
    assert len(caplog.messages) == 1 and "line 1" in caplog.text and "--split-sentences" in caplog.text
    assert "--split-sentences" in summary.lines()[-1]


OPTIONS = {
    "Go on.": [("a", -1.0), ("bbb", -1.7), ("cccccc", -4.1)],
    "Stop now.": [("d", -2.0), ("ee", -2.2), ("fffff", -3.15)],
    "Why not?": [("g", -0.5), ("hhhh", -3.3)],
}


def all_joins(reward):
    joins = [
        (" ".join(t for t, _ in c), sum(p + reward * (len(t) + 1) for t, p in c)) for c in product(*OPTIONS.values())
    ]
    return sorted(joins, key=lambda join: -join[1])


def test_the_n_best_of_a_split_line_are_the_best_of_all_combinations(scripted):
    translator = scripted(OPTIONS.get, split_sentences=True, word_reward=0.25, num_beams=6)
    (result,) = translator.translate([" ".join(OPTIONS)], n_best=6)
    assert [(e.text, pytest.approx(e.score)) for e in result.n_best] == all_joins(0.25)[:6]


@pytest.mark.parametrize("reward", [-1.0, 0.25, 0.3, 0.5, 0.9, 2.0])
def test_a_reward_replays_over_the_candidates_of_a_split_line(scripted, reward):
    candidates = scripted(OPTIONS.get, split_sentences=True).candidates([" ".join(OPTIONS)])
    assert candidates.best(WordRewardScorer(reward))[0].text == all_joins(reward)[0][0]
    assert candidates[0].plain.text == "a d g"


@pytest.mark.parametrize(
    "expected",
    [
        ["It is 40 euros excl. VAT, approx. 5 kg.", "Call tel. +44 20 or see para. 4 and Sect. II."],
        ["Ms. Lee spoke at 11 a.m. ET today.", "It took 5 ms.", 'Cllr. Roy said, "O.K., go."'],
        ["My father is ill.", "Maria said no.", "Doctors came."],
        ["Turn it up to the max.", "Then go to Springfield, Ill. Route 66 is no. 5."],
    ],
)
def test_abbreviations_are_told_from_sentence_ends(expected):
    assert sentences(" ".join(expected), ENGLISH) == expected
