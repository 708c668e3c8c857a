"""What holds for all of HTML, Markdown, XLIFF, Android's resources, YAML, .properties and ASS."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings

from hf_lengthreward import InputError
from hf_lengthreward.apps.cli import resources
from hf_lengthreward.apps.cli.main import main
from hf_lengthreward.documents.formats.suffixes import FORMATS, UNREAD, named_format
from hf_lengthreward.text.language.language import Language
from tests.documents.formats.models import ANY_TEXT
from tests.documents.formats.outlines import OUTLINES, on_words

EXAMPLES = [path for path in sorted(Path(__file__).with_name("files").iterdir()) if named_format(path.name) in OUTLINES]
SAMPLES = {
    "html": """<!DOCTYPE html><html><head><meta charset=utf-8><title>word</title><style>p > a {}</style></head>
<p title=word class="a b">word <a href='/x?a=1&amp;b' title='word'>word <img alt="word" src=x.png></a>
   word<br>word <code>kept</code><table><td aria-label="word">word<td><script>if (a < b) kept()</script></table>""",
    "markdown": """# word

word
===

> 1. word *word* [word][] **word**[word](/x "kept")\\
>    word ![word](x.png) `kept`
>    word

| word | word <b title="word">word</b> |
| - | - |

<p align="center">word</p>

[word]: /y
[a]: /z
""",
    "xliff": """<xliff version="1.2"><file><body><trans-unit id="a"><source>word <g id="1">word</g><x id="2"/></source>
<note>kept</note></trans-unit>
<trans-unit id="b"><source><![CDATA[word]]></source><target/></trans-unit></body></file></xliff>""",
    "android": """<resources><string name="a">word <b>word</b></string>
<string name="b"><![CDATA[word]]></string></resources>""",
    "yaml": "a: word # kept\nb: &b 'word'\nc: [word, {d: \"word\"}]\n"
    "e:\n- |\n  word\n # kept\n- f: >-\n    word\n\ng: [*b, 1]\n",
    "properties": "# kept\na word\nb = wo\\\n  rd\nc:word",
    "ass": "[Script Info]\n[V4+ Styles]\n[Events]\nDialogue: 0,0:00:01.00,0:00:03.00,A,,0,0,0,,{\\an8}word{kept}\n",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("path", [each for each in EXAMPLES if each.suffix != ".xlf"], ids=lambda path: path.name)
def test_the_identity_gives_the_same_bytes(run, path, newline):
    text = path.read_text("utf-8").replace("\n", newline)
    stub, output, flags = run(named_format(path.name), text)
    left_out = f'    <string name="mode" translatable="false">dark</string>{newline}'  # of Android's resources
    assert stub.asked and (output, flags) == (text.replace(left_out, ""), {})


@pytest.mark.parametrize("kind", SAMPLES)
@settings(max_examples=40)
@given(text=ANY_TEXT)
@example(text="- a")
@example(text="a #")
@example(text="a!")
def test_whatever_the_model_writes_is_text(through, kind, text):
    """A message may have no way to hold a brace, and is then flagged. Android's and ASS's escapes are tested apart."""
    text = text.strip() or "a"
    output, flags = through(kind, SAMPLES[kind], on_words(lambda _: text))
    before, after = OUTLINES[kind](through(kind, SAMPLES[kind])[0]), OUTLINES[kind](output)
    assert after.structure == before.structure
    if flags:
        assert kind not in ("html", "markdown", "ass") and {*"{}"} & {*text}
    elif kind not in ("android", "ass"):
        assert [each.split() for each in after.texts] == [each.replace("word", text).split() for each in before.texts]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("markdown", "> " * 101 + "Deep"),
        ("yaml", "[" * 101 + "]" * 101),
        ("android", "<resources>" + "<a>" * 100),
        ("xliff", "<xliff>" + "<group>" * 100),
    ],
    ids=lambda each: each[:10],
)
def test_deep_nesting_is_refused(read, kind, text):
    with pytest.raises(InputError, match="line 1: over the limit of 100 levels"):
        read(kind, text)


@pytest.mark.parametrize(
    ("kind", "name"),
    [("html", "turbohtml"), ("markdown", "pyromark"), ("properties", "javaproperties"), ("ass", "pysubs2")],
)
def test_a_missing_library_names_the_extra(read, monkeypatch, kind, name):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=rf"hf-lengthreward\[documents\]: pip install {name}"):
        read(kind, SAMPLES[kind])


def test_no_optional_library_is_imported_until_a_file_needs_it():
    libraries = "{'turbohtml', 'pyromark', 'javaproperties', 'pysubs2'}"
    program = f"import sys, hf_lengthreward.documents.run; sys.exit(len({libraries} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize("name", ["a.toml", "a.RST", "a.tex.gz", "a.docx", "a.pdf", "a.strings", "pom.xml"])
def test_a_format_that_cannot_be_read_is_refused_before_the_model_loads(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(resources, "load_translator", None)
    (path := tmp_path / name).write_text("<project>Hello</project>")
    assert main(["translate", "--model", str(tmp_path), "--input", str(path)]) == 2
    assert "--format lines" in capsys.readouterr().err


def test_no_suffix_of_a_format_is_a_languages_code():
    """But for two that name far more files than corpora."""
    suffixes = UNREAD | {suffix for kind in FORMATS.values() for suffix in kind.suffixes}
    assert [each for each in sorted(suffixes) if len(each) < 4 and Language.of(each).name] == ["arb", "lrc"]
