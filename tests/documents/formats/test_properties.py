import javaproperties
import pytest

from hf_lengthreward import InputError
from tests.documents.formats.models import loud


def test_only_values_change(through):
    text = "! note \\\n  a\\ b\\:c : one \\\n   two\nempty=\nno.value\nd\t\\u00e9\\n"
    expected = "! note \\\n  a\\ b\\:c : ONE TWO\nempty=\nno.value\nd\t\\u00c9\\n"
    assert through("properties", text, loud) == (expected, {})


@pytest.mark.parametrize(
    ("source", "asked", "expected"),
    [
        ("It''s {0}", "It's {0}", "l''{0} 5%"),
        ("It's {name}", "It's {name}", "l’{name} 5%"),
        ("It's %s", "It's %s", "l'%s 5%%"),
        ("It's here", "It's here", "l'here 5%"),
    ],
)
def test_a_message_is_escaped_for_what_will_format_it(through, source, asked, expected):
    output, _ = through("properties", f"a={source}", {asked: asked.replace("It's ", "l'") + " 5%"})
    assert javaproperties.loads(output) == {"a": expected}


def test_the_output_is_in_utf8_only_if_the_input_is(through):
    assert through("properties", "#é\na=b", lambda _: "я")[0] == "#é\na=я"
    assert through("properties", "é=b".encode("latin-1"), lambda _: "я", encoding="latin-1")[0] == "\\u00e9=\\u044f"


@pytest.mark.parametrize("value", ["C:\\users", "\\ud800", "b\\\n" * 1000, "{0} a {"], ids=lambda value: value[:8])
def test_a_damaged_entry_is_refused_with_its_line(read, value):
    with pytest.raises(InputError, match="line 2: "):
        read("properties", f"# note\na={value}")
