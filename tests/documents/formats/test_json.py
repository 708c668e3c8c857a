import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward.documents.formats import document, file_text
from hf_lengthreward.documents.formats.document import DocumentOptions
from hf_lengthreward.documents.formats.suffixes import format_of
from hf_lengthreward.errors import InputError

PLAIN = st.lists(
    st.sampled_from(["cat", " ", "it's", "it''s", "#", "{name}", "{d, date, short}", "'{x}' ", "{0}"]), max_size=4
).map(" ".join)
ICU = st.recursive(
    PLAIN,
    lambda inner: st.builds(
        "{} {{n, {} one {{{}}} other {{{}}}}}{}".format,
        PLAIN,
        st.sampled_from(["plural,", "select,", "plural, offset:1"]),
        inner,
        inner,
        PLAIN,
    ),
    max_leaves=4,
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text().filter(lambda text: "{" not in text) | ICU,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=100)
@given(st.dictionaries(st.text(max_size=3), VALUES, max_size=3), st.sampled_from([None, 2, "\t"]), st.booleans())
def test_the_identity_gives_the_same_file(through, value, indent, escaped):
    text = json.dumps(value, indent=indent, ensure_ascii=escaped)
    assert through("json", text) == (text, {})


def test_only_string_values_change(through):
    text = '{"b": {"x": ["%s", 1.10, null, " %s\\n"]},\r\n\t"a":"%s", "n": "12", "@a": {"note": "keep"}, "b": 1e999}'
    model = {"Open": 'Ö"', "Close": ("Zu", ["short"]), "See {0}": "{0} sehen"}
    output, flags = through("json", text % ("Open", "Close", "See $t(menu.open)"), model)
    assert output == text % ('Ö\\"', "Zu", "$t(menu.open) sehen")
    assert flags == {"key b.x[3]": ["short"]}


def test_names_and_date_patterns_are_left_and_a_limit_counts_references(read):
    values = ["arrow_back", "topLeft", "YYYY-MM-DD", "h:mm a", "Add", "sign-in", "See $t(a.b) "]
    document = read("json", json.dumps(values), max_chars=20)
    assert document.asked == ["Add", "sign-in", "See {0}"]
    assert document.limits == [20, 20, 20 - len("$t(a.b) ") + len("{0}")]


@pytest.mark.parametrize(
    ("source", "model", "expected"),
    [
        (
            "{who} has {n, plural, =0 {no files} one {# file} other {# files}} left.",
            {
                "{who} has {0} left.": "Noch {0} hat {who}.",
                "no files": "nichts",
                "{1} file": "{1} Datei",
                "{2} files": "{2} Dateien",
            },
            "Noch {n, plural, =0 {nichts} one {# Datei} other {# Dateien}} hat {who}.",
        ),
        (
            "{g, select, other {Ask {x} at #1}}",
            {"Ask {x} at #1": "L'ami d'{x} à #1"},
            "{g, select, other {L'ami d''{x} à #1}}",
        ),
        ("Photo of {x}", {"Photo of {x}": "Photo d'{x}"}, "Photo d’{x}"),
    ],
)
def test_branches_are_translated_and_syntax_is_kept(through, source, model, expected):
    assert json.loads(through("json", json.dumps({"k": source}), dict(model))[0]) == {"k": expected}


def test_a_translation_that_would_break_the_syntax_is_left_out_and_flagged(through):
    model = {"Got {0}": "Habe", "{1} files": "{1} Dateien"}
    output = '{"k": "Got {n, plural, other {# Dateien}}"}', {"key k": ["failed"]}
    assert through("json", '{"k": "Got {n, plural, other {# files}}"}', model) == output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": "x",\n}', "line [23]: not valid JSON"),
        ('{\n"a": "{n, plural, one {x} other {y}"}', "line 2: key a is not a valid message"),
        ('{"a": "\\ud800"}', "line 1: key a holds half of a character"),
        ("[" * 100_000, "over the limit of 100 levels"),
        ('["' + "{n, select, other {" * 1000 + '"]', "over the limit of 20 choices"),
        ('["a", "b", "c", "d"]', "over the limit of 3 texts"),
        ('["' + "a" * 200_000 + '"]', "over the limit of 150,000 characters"),
        ('["' + "a" * 100_001 + '"]', r"key \[0\] is over the limit of 100,000 characters"),
        ("[" + "\r" * 10 + "]", "over the limit of 9 lines"),
    ],
    ids=range(9),
)
def test_a_damaged_or_huge_file_is_refused(read, monkeypatch, text, message):
    monkeypatch.setattr(document, "MAX_UNITS", 3)
    monkeypatch.setattr(file_text, "MAX_CHARS", 150_000)
    monkeypatch.setattr(file_text, "MAX_LINES", 9)
    with pytest.raises(InputError, match=message):
        read("json", text)


@pytest.mark.parametrize(
    ("text", "output", "kind"),
    [
        ('[{"text": "A"}]', "out.json", None),
        ('[\n  {\n"text": "A"}]', "-", None),
        ('{"text": "A"}\n{"text": "B"}', "out.json", None),
        ('{"text": "A"}', "-", None),
        ('{"text": "A"}', "out.json", "json"),
        ('{"open": "A", "close": "B"}', "-", "json"),
        ('{\n"text": "A"\n}', "-", "json"),
        ('["A", "B"]', "-", "json"),
    ],
)
def test_a_json_table_is_still_a_table(tmp_path, text, output, kind):
    (tmp_path / "in.json").write_text(text)
    assert format_of(str(tmp_path / "in.json"), output, DocumentOptions()) == (kind or "text")
