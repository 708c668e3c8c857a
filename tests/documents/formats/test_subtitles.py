import re
from itertools import accumulate
from pathlib import Path

import pysubs2
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hf_lengthreward.documents.formats.cues import wrap
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import NEUTRAL, Language
from tests.documents.formats.models import loud


def srt(*texts, step=2, point=","):
    times = (f"00:00:{n * step:02}{point}000 --> 00:00:{n * step + 1:02}{point}900" for n in range(len(texts)))
    return "\n".join(f"{n}\n{time}\n{text}\n" for n, (time, text) in enumerate(zip(times, texts, strict=True), 1))


def vtt(*texts):
    return "WEBVTT\n\n" + srt(*texts, point=".")


WEBVTT = """WEBVTT - a film
Kind: captions

STYLE
::cue(.loud) {{ color: red }}

NOTE Do not translate
this note.

intro
00:01.000 --> 00:02.500 align:start position:10%
<v Ann><c.loud>{}</c>

01:00:03.000 --> 01:00:04.000
{}
"""
WORDS = st.lists(
    st.sampled_from(["the", "harbour", "was", "quiet,", "Ann", "left.", "why?", "übermorgen"]), min_size=1, max_size=7
)
LINE = st.builds(str.format, st.sampled_from(["{}", "- {}", "<i>{}</i>", "{}...", "♪ {} ♪"]), WORDS.map(" ".join))
CUES = st.lists(st.lists(LINE, min_size=1, max_size=3).map("\n".join), min_size=1, max_size=8)
ANY_LINE = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Nd"]), min_size=1).filter(str.strip)


@settings(max_examples=60)
@given(
    CUES | st.lists(ANY_LINE.filter(lambda line: "-->" not in line), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n"]),
)
def test_the_identity_gives_the_same_file(through, cues, newline):
    for kind, text in (("srt", srt(*cues)), ("vtt", vtt(*cues))):
        assert through(kind, text.replace("\n", newline))[0] == text.replace("\n", newline)


@settings(max_examples=60)
@given(CUES, st.integers(12, 42), st.integers(1, 3))
@example(cues=["the\n♪ harbour ♪\nharbour", "the"], chars=12, lines=2)
def test_times_and_words_stay_in_order_and_each_cue_fits_or_is_flagged(through, cues, chars, lines):
    def capitals(text):
        return text.upper().replace("I>", "i>")

    output, flags = through("srt", srt(*cues), capitals, max_line_chars=chars, max_lines=lines)
    before, after = (pysubs2.SSAFile.from_string(text, "srt") for text in (srt(*cues), output))
    assert [(cue.start, cue.end) for cue in after] == [(cue.start, cue.end) for cue in before]
    words = [re.findall(r"\w+", " ".join(cue.plaintext for cue in file)) for file in (before, after)]
    assert words[1] == [word.upper() for word in words[0]]
    for number, (source, cue) in enumerate(zip(before, after, strict=True), 1):
        shown = cue.plaintext.split("\n")
        assert (len(shown) > lines or max(map(len, shown)) > chars) == (f"cue {number}" in flags)
        assert cue.text.count(r"{\i1}") == cue.text.count(r"{\i0}")
        assert [cue.text.count(sign) for sign in "-♪"] == [source.text.count(sign) for sign in "-♪"]


def test_ids_settings_notes_styles_and_voices_survive_and_text_stays_text(through):
    model = {"Stop!": "Halt!", "Salt &amp; pepper": "Salz &amp; Pfeffer & a < b --> c"}
    output, _ = through("vtt", WEBVTT.format("Stop!", "Salt &amp; pepper"), model)
    assert output == WEBVTT.format("Halt!", "Salz &amp; Pfeffer &amp; a &lt; b --&gt; c")


@pytest.mark.parametrize(
    ("cues", "model", "expected"),
    [
        (["- Why?\n- Now!"], {"Why?": "Warum?", "Now!": "Jetzt!"}, ["- Warum?\n- Jetzt!"]),
        (["{\\an8}<i>It is\nlate.</i>"], {"It is late.": "Es ist spät."}, ["{\\an8}<i>Es ist spät.</i>"]),
        (["<i>It is</i>\n<i>late.</i>"], {"It is late.": "Es ist spät."}, ["<i>Es ist spät.</i>"]),
        (
            ["<i>No</i>, not <b>you</b>"],
            {"<i>No</i>, not <b>you</b>": "<b>Du</b> <i>nie</i>"},
            ["<b>Du</b> <i>nie</i>"],
        ),
        (["Go {\\i1}now{\\i0} then."], {"Go {0}now{1} then.": "Geh {1}nun{0} also."}, ["Geh {\\i1}nun{\\i0} also."]),
        (
            ["When the rain stops,", "we will go home.\n- Good."],
            {"When the rain stops, we will go home.": "Wenn der Regen aufhört, gehen wir heim.", "Good.": "Gut."},
            ["Wenn der Regen aufhört,", "gehen wir heim.\n- Gut."],
        ),
        (
            ["One move...", "...and you fall."],
            {"One move and you fall.": "Ein Schritt und du fällst."},
            ["Ein Schritt...", "...und du fällst."],
        ),
        (["If so...", "...go."], {"If so go.": "Wenn ja, geh."}, ["Wenn ja...", "...geh."]),
        (["I could...", "No."], {"I could...": "Ich könnte...", "No.": "Nein."}, ["Ich könnte...", "Nein."]),
        (
            ["No.", "I do.", "Ask Dr.", "Lee."],
            {"No.": "Nein.", "I do.": "Doch.", "Ask Dr. Lee.": "Frag Lee."},
            ["Nein.", "Doch.", "Frag", "Lee."],
        ),
        (["Thank", "you."], {"Thank you.": "Danke."}, ["Danke.", "Danke."]),
        (
            ["We saw <i>it</i>", "all day."],
            {"We saw <i>it</i> all day.": "Wir <i>sahen es stets</i> an."},
            ["Wir <i>sahen</i>", "<i>es stets</i> an."],
        ),
        (["[door slams]", "wait", "♪ ♪"], {"door slams": "Tür", "wait": "warte"}, ["[Tür]", "warte", "♪ ♪"]),
        (["雨が止んだら、", "帰ろう。"], {"雨が止んだら、帰ろう。": "雨停了，就回家。"}, ["雨停了，", "就回家。"]),
    ],
)
def test_sentences_are_translated_whole_and_put_back_in_their_frames(through, cues, model, expected):
    assert through("srt", srt(*cues), dict(model)) == (srt(*expected), {})


def test_a_long_pause_ends_a_sentence(read):
    assert read("srt", srt("and so", "we left", step=9)).asked == ["and so", "we left"]


@pytest.mark.parametrize(
    ("cues", "texts"),
    [
        (["so we\nwent", "went\nhome."], ["so we went", "went home."]),
        (["so<00:01.000><c> we</c>", "so we\nwent<00:03.000><c> home.</c>"], ["so we", "so we", "went home."]),
    ],
)
def test_rolling_words_stay_in_their_cues(read, cues, texts):
    assert read("vtt", vtt(*cues)).asked == texts


def karaoke(text):
    return f"[Script Info]\n\n[Events]\nDialogue: 0,0:00:01.00,0:00:04.00,Default,,0,0,0,,{text}\n"


@pytest.mark.parametrize(
    ("source", "answer", "written"),
    [
        ("a<1><c> red</c><2><c> door</c>", "eine rote Tür", "eine <1><c>rote</c> <2><c>Tür</c>"),
        ("<c><1>a </c><c><2>red </c><c><3>door</c>", "rote Tür", "<c><1>rote</c><2> <c><3>Tür</c>"),
        ("<v Ann><1>a <2>red <3>door<4>", "una puerta muy muy roja", "<v Ann><1>una <2>puerta muy <3>muy roja<4>"),
        ("a<1><c> red</c><2><c> door</c>", "rote Tür", "rote<1> <2><c>Tür</c>"),
        ("<c.x>a<1><c> red</c></c><c.y><2> door</c>", "eine rote Tür", "<c.x>eine <1><c>rote</c></c> <c.y><2>Tür</c>"),
        ("a <1>red <2>door", "红色的门", "红<1>色<2>的门"),
        (r"{\k1}a {\kf2}red {\ko3\b1}door", "eine rote Tür", r"{\k1}eine {\kf2}rote {\ko3\b1}Tür"),
        (r"{\an8\K9}{\k1}a {\k2}red{\k5} {\k3}door", "eine rote Tür", r"{\an8\K9}{\k1}eine {\k2}rote {\k5}{\k3}Tür"),
        (r"{\k1}a {\k2}r{\k3}ed {\k4}door", "eine rote Tür", r"{\k1}eine {\k2}ro{\k3}te {\k4}Tür"),
        (r"{\k1}a {\k2}red {\k3}door", "Tür", r"{\k1}Tür{\k2}{\k3}"),
    ],
)
def test_timed_words_are_translated_as_a_sentence_and_get_their_times_in_order(run, source, answer, written):
    kind, file = (
        ("ass", karaoke) if "{" in source else ("vtt", lambda text: vtt(re.sub(r"<(\d)", r"<00:01.\g<1>00", text)))
    )
    stub, output, flags = run(kind, file(source), lambda _: answer)
    assert (stub.asked, output, flags) == (["a red door"], file(written), {})


def test_a_timed_sentence_may_run_over_cues_which_keep_their_own_times(through):
    cues = vtt("When <00:00.500>it <00:01.000>rains,", "we <00:03.000>stay.")
    output, _ = through("vtt", cues, {"When it rains, we stay.": "Wenn es regnet, bleiben wir."})
    assert output == vtt("Wenn <00:00.500>es <00:01.000>regnet,", "bleiben <00:03.000>wir.")


@settings(max_examples=60)
@given(
    syllables=st.lists(st.sampled_from(["la", "la ", " lo", " ", "", "♪ ", r"\N", "語"]), max_size=12),
    answer=st.lists(st.sampled_from(["a", "Haus", "é", "語語"]), min_size=1, max_size=9).map(" ".join),
)
def test_karaoke_keeps_every_time_and_every_letter(run, syllables, answer):
    source = "".join(rf"{{\k{number}}}{each}" for number, each in enumerate(["so", *syllables]))
    stub, output, _ = run("ass", karaoke(source), lambda _: answer, max_line_chars=99)
    assert re.findall(r"\{.*?\}", output) == re.findall(r"\{.*?\}", source)
    assert answer in pysubs2.SSAFile.from_string(output, format_="ssa")[0].plaintext and "{" not in "".join(stub.asked)


@pytest.mark.parametrize(
    "lines",
    [
        ["Ich weiß es wirklich nicht."],
        ["Das ist alles sicher.", "Vollkommen sicher und ganz harmlos."],
        ["Warum sollte ich etwas trauen,", "das es hier gar nicht gibt?"],
        ["Nous avons longtemps attendu", "à la gare avec M. Dupont hier ?"],
    ],
)
def test_lines_break_at_natural_places(lines):
    assert wrap(" ".join(lines), 42, 2, NEUTRAL) == lines


def test_the_limits_become_budgets_and_flags_name_the_cues(read, through):
    text = srt("<i>Hello there.</i>", "- Why not?\n- So.", "We <b>go</b> now.")
    assert read("srt", text).limits == [81, 40, 40, 81 + len("<b></b>")]
    # 1.9 seconds give 19 characters, which two speakers share as 10 to 5, less their dashes.
    assert read("srt", text, max_cps=10).limits == [19, 10, 4, 26]
    model = {
        "Hello there.": "x" * 20,
        "Why not?": ("Nein?", ["short", "over_budget"]),
        "So.": "",
        "We <b>go</b> now.": "x" * 19,
    }
    output, flags = through("srt", text, model, max_cps=10)
    assert flags == {"cue 1": ["over_budget"], "cue 2": ["short"]}
    assert "- Nein?\n- So.\n" in output


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_a_file_that_was_not_plain_utf8_gets_a_mark(through, encoding):
    assert through("srt", srt("Café").encode(encoding), encoding="cp1252")[0] == "\ufeff" + srt("Café")


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("srt", srt("A", "B").replace("02,000 -->", "02,000 ->"), "line 6: expected a cue's times"),
        ("srt", srt("A", "B").replace("00:00:02,000", "00:0x:02,000"), "line 6: expected a cue's times"),
        ("srt", srt("A") + "\n2\nB\n", "line 5: cue 2 has no times"),
        ("srt", "Just\ntext.\n", "line 1: expected a cue's number"),
        ("srt", srt("a " * 6000), "line 3: this cue is over the limit of 10,000"),
        ("srt", " \n", "is empty"),
        ("vtt", srt("A"), "line 1: a WebVTT file starts with WEBVTT"),
        ("vtt", vtt("A\n\nB"), "line 7: expected a cue's times, a NOTE"),
    ],
    ids=lambda value: value[:30],
)
def test_a_damaged_file_is_refused_with_its_line(read, kind, text, message):
    with pytest.raises(InputError, match=message):
        read(kind, text)


def test_a_comparison_is_no_tag_and_an_arrow_may_be_long(through):
    cue = "If a<2 we wait, but if b>9 we go."
    text = srt(cue).replace("-->", "--->")
    assert through("srt", text, {cue: "Bei a<2 warten, bei b>9 los."})[0] == text.replace(
        cue, "Bei a<2 warten, bei b>9 los."
    )


def test_only_the_sources_own_tags_and_entities_are_markup_in_webvtt(through):
    output, _ = through("vtt", vtt("<i>Go</i> now"), lambda _: "<i>Los</i> <b>jetzt &lt; <3")
    assert output == vtt("<i>Los</i> &lt;b&gt;jetzt &amp;lt; &lt;3")


@pytest.mark.parametrize(("language", "count"), [("de", 1), ("lb", 1), ("en", 2), (None, 2)])
def test_a_capital_goes_on_with_a_sentence_only_where_nouns_have_one(read, language, count):
    assert len(read("srt", srt("Wir kaufen heute frisches", "Brot für alle."), source_lang=language).asked) == count


def test_cues_are_joined_only_where_the_file_marks_its_sentences_and_joining_is_on(read):
    assert len(read("srt", (Path(__file__).with_name("files") / "unpunctuated.srt").read_bytes()).asked) == 6
    assert read("srt", srt("When it stops,", "we go."), join_cues=False).asked == ["When it stops,", "we go."]


@pytest.mark.parametrize("language", ["th", None])
def test_a_thai_line_is_wrapped_between_words(language):
    words = ["พวก", "เรา", "กำลัง", "เดิน", "ทาง", "ไป", "ตลาด", "เพื่อ", "ซื้อ", "ผลไม้", "และ", "อาหาร", "สำหรับ", "ครอบครัว"]
    first, second = wrap("".join(words), 30, 2, Language.of(language))
    assert first in accumulate(words) and first + second == "".join(words)


HEAD = "[Events]\nFormat: Marked, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"


def script(*texts, names="AAAA"):
    lines = (f"Dialogue: Marked=0,0:00:0{n}.00,0:00:0{n}.90,Main,{names[n]},0,0,0,,{t}\n" for n, t in enumerate(texts))
    return HEAD + "Comment: 0,0:00:00.00,0:00:01.00,Main,,0,0,0,,a note\n" + "".join(lines)


@pytest.mark.parametrize(
    ("text", "asked", "expected"),
    [
        (r"{\an8}Well, {\i1}come{\i0}\Nin.", ["Well, <i>come</i> in."], r"{\an8}WELL, {\i1}COME{\i0} IN."),
        (r"Go {\c&HFF&}on{why?} 5\hkm.", ["Go {0}on{1} 5\xa0km."], r"GO {\c&HFF&}ON{why?} 5\hKM."),
        (r"- Yes.\N- No.", ["Yes.", "No."], r"- YES.\N- NO."),
        (r"{\p1}m 0 0 l 9 9{\p0}Shop", ["Shop"], r"{\p1}m 0 0 l 9 9{\p0}SHOP"),
        (r"{\an7\p2}m 0 0 {\c&HFF&}" + "l 9 9 " * 2000 + "c", [], None),
    ],
    ids=range(5),
)
def test_only_dialogue_changes(run, text, asked, expected):
    stub, output, flags = run("ass", script(text), loud)
    assert (stub.asked, output, flags) == (asked, script(expected or text), {})


def test_a_sentence_runs_over_the_cues_of_one_speaker_but_not_over_signs(read):
    cues = "When it ends,", "we go,", "and so do we,", r"{\pos(1,1)}open daily."
    assert read("ass", script(*cues, names="AABB")).asked == ["When it ends, we go,", "and so do we,", "open daily."]


def test_lines_are_wrapped_and_the_models_signs_are_text(through):
    output, _ = through("ass", script("Go."), lambda _: r"{\b1}<i>a\Nb שלום עולם", max_line_chars=16)
    assert output == script("(\\\u2060b1)‹i>a\\\u2060Nb\\Nשלום עולם")


@pytest.mark.parametrize("line", ["Dialogue: 0,soon,later,A,,0,0,0,,Go", "Dialogue: Go", "Format: Start, End, Text"])
def test_a_damaged_event_is_refused_with_its_line(read, line):
    with pytest.raises(InputError, match=r"line 3: .* ten "):
        read("ass", HEAD + line)
