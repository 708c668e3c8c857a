import re

import pytest

from hf_lengthreward import InputError, translate_file
from hf_lengthreward.core.atomic import BACKUPS
from tests.documents.formats.models import loud
from tests.documents.formats.outlines import rendered
from tests.stub import Stub


@pytest.mark.parametrize(
    ("text", "asked", "output"),
    [
        ("> - One *big\n>   day*, é.\n", ["One <g0>big day</g0>, é."], "> - ONE *BIG DAY*, É.\n"),
        ("- [x] a  \n  b\\\n  c", ['a<br id="0"/>b<br id="1"/>c'], "- [x] A  \n  B\\\n  C"),
        (
            "## 1. Use `a` ## \n\n    code\n\n~~~\ncode\n~~~",
            ["1. Use {0}"],
            "## 1. USE `a` ## \n\n    code\n\n~~~\ncode\n~~~",
        ),
        ("|a|`b\\|` c \\| d|\n|-|-|\n|\\*e|", ["a", "{0} c | d", "*e"], "|A|`b\\|` C \\| D|\n|-|-|\n|\\*E|"),
        ("[![Build](a.svg)](b) see <a@b.org>", ["Build", "see {0}"], "[![BUILD](a.svg)](b) SEE <a@b.org>"),
        ("A note[^n], $x$.\n\n[^n]: Here", ["A note<x0/>, {1}.", "Here"], "A NOTE[^n], $x$.\n\n[^n]: HERE"),
        ("Use [`Trainer`] or a_b", ["Use [{0}] or a_b"], "USE [`Trainer`] OR A_B"),
        ("Press <kbd>Tab</kbd> <i>now</i>", ["Press {0} <g1>now</g1>"], "PRESS <kbd>Tab</kbd> <i>NOW</i>"),
        ("> <p>a &amp;\n> *b*</p>", ["a & *b*"], "> <p>A &amp; *B*</p>"),
        ('<div translate="no">\n\nno\n\n</div>\n\nyes', ["yes"], '<div translate="no">\n\nno\n\n</div>\n\nYES'),
        (
            'a <div translate="no">no <div>no</div> no</div> b',
            ["a {0} b"],
            'A <div translate="no">no <div>no</div> no</div> B',
        ),
        ('a <p class="notranslate">no\n\nb', ["a <x0/>{1}", "b"], 'A <p class="notranslate">no\n\nB'),
        (
            'a <div translate="no">no\n\nno</div> b',
            ["a <x0/>{1}", "{0}<x1/> b"],
            'A <div translate="no">no\n\nno</div> B',
        ),
        ("a <pre>no</pre> b <p>c</p>", ['a {0} b<br id="1"/>c'], "A <pre>no</pre> B <p>C</p>"),
        ("[a]\n\n[a]: https://b.org/c\\(d\\)", ["a"], "[A][a]\n\n[a]: https://b.org/c\\(d\\)"),
        (":::tip\nBe\nquick\n:::", ["Be quick"], ":::tip\nBE QUICK\n:::"),
        ('!!! note "a"\n    Be quick', ["Be quick"], '!!! note "a"\n    BE QUICK'),
        ("# Go :tada: {#go}", ["Go"], "# GO :tada: {#go}"),
        (
            "[Go]({{ site.url }}/a) to https://a.org/_b_/c.",
            ["<g0>Go</g0> to {1}."],
            "[GO]({{ site.url }}/a) TO https://a.org/_b_/c.",
        ),
        (
            "---\ntitle: 'a' # b\nx: {title: c}\ndescription: >\n  d\n---\n",
            ["a", "d"],
            "---\ntitle: 'A' # b\nx: {title: c}\ndescription: >\n  D\n---\n",
        ),
        ("+++\ndraft = true\n+++\n\n---\na: b\n---\n", ["a: b"], "+++\ndraft = true\n+++\n\n---\nA: B\n---\n"),
    ],
)
def test_prose_is_translated_and_the_rest_stays(run, text, asked, output):
    stub, written, flags = run("markdown", text, loud)
    assert (stub.asked, written, flags) == (asked, output, {})


@pytest.mark.parametrize(
    "text",
    [
        '!!! note "a"\n\n    ONE\n\n    ```\n    code\n\n    code\n    ```\n\n    TWO\n\n        code',
        '- ONE\n\n    ???+ tip\n        TWO\n\n        === "tab"\n\n            THREE',
        "<div markdown>\n!!! note\n    ONE\n</div>",
        "ONE\n: TWO\n\nONE\n\n:   TWO\n\n    THREE",
        "> [!tip] ONE\n> TWO",
        "::: a.b\n    options:\n      members: true\n\n:::{note}\n:class: tip\nONE\n:::",
        "[[autodoc]] a\n    - forward\n\nONE",
        'import a from "b";\n\n--8<-- "a.md"\n\n*[a]: b c\n\n(label)=\n# ONE { #one }',
        "{{< highlight go >}}\nif a {\n  b()\n}\n{{< /highlight >}}\nONE",
        "ONE \\(a + b\\) \\\\(x_i\\\\) ++ctrl+c++\n\n\\[\na * \\beta * c\n\\]",
    ],
)
def test_what_site_generators_add_keeps_its_meaning(through, text):
    source = re.sub("ONE|TWO|THREE", lambda word: word[0].lower(), text)
    assert through("markdown", source, loud) == (text, {})


def test_attributes_and_roles_move_with_what_they_belong_to(through):
    model = {"See <g0>it</g0>, <x1/> or {2} (not this)": "{2} <x1/> <g0>es</g0> (nicht)", "cat": "Katze"}
    output, _ = through("markdown", "See [it](a){:target=b}, ![cat](c){ width=5 } or {ref}`d` \\(not this\\)", model)
    assert output == "{ref}`d` ![Katze](c){ width=5 } [es](a){:target=b} (nicht)"


def test_a_link_that_is_found_by_its_text_still_resolves(through):
    labels = "\n\n[prices]: /p\n[ACME]: /a\n[logo]: /l.png\n"
    model = {"See <g0>prices</g0> of <g1>ACME</g1>": "<g1>ACME</g1>の<g0>価格</g0>", "logo": "ロゴ", "prices": "価格"}
    output, _ = through("markdown", "See [prices][] of [ACME] ![logo]\n\n[prices]" + labels, model)
    assert output == "[ACME]の[価格][prices] ![ロゴ][logo]\n\n[価格][prices]" + labels


def test_emphasis_that_markdown_cannot_write_is_html(through):
    output, _ = through("markdown", 'Press **"Save"** now', lambda _: "请按<g0>“保存”</g0>按钮")
    assert rendered(output) == "<p>请按<strong>“保存”</strong>按钮</p>\n"


def test_a_sign_that_the_source_has_bare_is_escaped_once_it_would_be_markup(through):
    output, _ = through("markdown", "2 * 3 [sic]\n\n[so]: /x", lambda _: "*a* [so]")
    assert rendered(output) == "<p>*a* [so]</p>\n"


def test_an_output_in_which_a_person_changed_a_link_is_backed_up(tmp_path):
    (source := tmp_path / "en.md").write_text("See [this](/en)")
    (output := tmp_path / "de.md").write_text("SEE [THIS](/de)")
    translate_file(Stub(loud), source, output)
    assert (tmp_path / BACKUPS / "de.md.bak").read_text() == "SEE [THIS](/de)"


def test_damaged_front_matter_is_refused_with_its_line(read):
    with pytest.raises(InputError, match="line 3: not valid YAML"):
        read("markdown", "---\nlayout: a\ntitle: b: c\n---\nText")
