import pytest
import yaml

from hf_lengthreward import InputError, translate_file
from tests.documents.formats.models import loud
from tests.stub import Stub


def test_only_strings_change_and_each_keeps_its_style(through):
    text = """# note
plain: &p é {0}   # note
single: 'it''s {0}'
double: "{0}\\n"
literal: |+ # note
  {0}
    {0}

folded: >-
    {0}

    {0}
others: [yes, 1e3, 2024-01-01, ~, !ruby/regexp abc, !!binary abcd, *p, !set [abc]]
symbol: :year
? [complex, key]
: !!str {0}
---
- {0}
"""
    expected = text.format("WORD").replace("é", "É").replace("it''s", "IT''S")
    assert through("yaml", text.format("word"), loud) == (expected, {})


@pytest.mark.parametrize("text", ["No", "null", "12", "a: b", "a #b", "*a", "- a", "a,b", "a\n\nb", "a\x7f"])
def test_a_translation_that_would_read_as_something_else_is_quoted(through, text):
    assert yaml.safe_load(through("yaml", "a: go\nb: [go]", lambda _: text)[0]) == {"a": text, "b": [text]}


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("en-US:\n  en: Go", "pt_BR", "pt-BR:\n  en: Go"),
        ("en:\n  a: Go", "no", '"no":\n  a: Go'),
        ("id:\n  a: Go", "de", "id:\n  a: Go"),
        ("en: Go\nfr: Go", "de", "en: Go\nfr: Go"),
    ],
)
def test_a_root_that_is_the_sources_locale_becomes_the_targets(through, text, target, expected):
    assert through("yaml", text, target_lang=target)[0] == expected


def test_an_update_sees_through_the_locale_and_another_indentation(tmp_path):
    (source := tmp_path / "en.yml").write_text("en:\n    a: One\n    b: Two\n    c: Three\n")
    (output := tmp_path / "de.yml").write_text("de:\n a: 'Eins'\n b: |\n  Zwei\n")
    translate_file(Stub(loud, "en", "de"), source, output, update=True)
    assert output.read_text() == "de:\n a: 'Eins'\n b: |\n  Zwei\n c: THREE\n"


def test_a_root_en_is_a_locale_even_if_the_source_language_is_not_known(through):
    assert through("yaml", "en:\n  a: Go", source_lang=None, target_lang="de")[0] == "de:\n  a: Go"


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        (
            "- zero: none\n  one: a day\n  other: '%{count} days' # note\n",
            "ru",
            "- zero: NONE\n  one: \"%{count} DAYS\"\n  few: '%{count} DAYS'\n  many: '%{count} DAYS'\n"
            "  other: '%{count} DAYS' # note\n",
        ),
        ("a: {other: days, one: day}", "ro", "a: {few: DAYS, other: DAYS, one: DAY}"),
        ("one: day\nother: |\n  days\n", "ro", "one: DAY\nfew: |\n  DAYS\nother: |\n  DAYS\n"),
        ("a: {one: day, other: days}", "ja", "a: {one: DAY, other: DAYS}"),
        ("a: {one: a, two: b, other: c}\nb: {other: d}", "ro", "a: {one: A, two: B, other: C}\nb: {other: D}"),
    ],
)
def test_a_plural_gets_the_forms_that_the_target_needs(through, text, target, expected):
    assert through("yaml", text, loud, target_lang=target) == (expected, {})


def test_an_update_keeps_a_form_that_only_the_target_has(tmp_path):
    (source := tmp_path / "en.yml").write_text("en:\n  a:\n    one: day\n    other: days\n  b: new\n")
    (output := tmp_path / "ro.yml").write_text(old := "ro:\n  a:\n    one: zi\n    few: zile\n    other: de zile\n")
    translate_file(Stub(loud, "en", "ro"), source, output, update=True)
    assert output.read_text() == old + "  b: NEW\n"


def test_an_alias_bomb_is_refused(read):
    text = "a0: &a0 [lol]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
    with pytest.raises(InputError, match="line 7: its aliases are over the limit"):
        read("yaml", text)


@pytest.mark.parametrize("text", ["a: é\nb: c: d", "a: é\nb: \x01"])
def test_a_damaged_file_is_refused_with_its_line(read, text):
    with pytest.raises(InputError, match="line 2: not valid YAML"):
        read("yaml", text)
