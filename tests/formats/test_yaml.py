import pytest
import yaml

from hf_lengthreward import InputError, translate_file
from tests.formats.models import loud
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
    assert output.read_text() == "de:\n    a: 'Eins'\n    b: \"Zwei\\n\"\n    c: THREE\n"


def test_an_alias_bomb_is_refused(read):
    text = "a0: &a0 [lol]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
    with pytest.raises(InputError, match="line 7: its aliases are over the limit"):
        read("yaml", text)


@pytest.mark.parametrize("text", ["a: é\nb: c: d", "a: é\nb: \x01"])
def test_a_damaged_file_is_refused_with_its_line(read, text):
    with pytest.raises(InputError, match="line 2: not valid YAML"):
        read("yaml", text)
