import pytest

from hf_lengthreward import InputError
from tests.documents.formats.models import loud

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
