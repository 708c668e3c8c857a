import pytest

from hf_lengthreward import InputError
from tests.documents.formats.models import loud


@pytest.mark.parametrize(
    ("page", "asked"),
    [
        ("<p>One <b>big\n  <i>day</i></b> &amp; more<p>Two", ["One <g0>big <g1>day</g1></g0> & more", "Two"]),
        ("<li><a href=x> <i class=icon></i> Home </a></li>", ["Home"]),
        (
            "Run <a href=x><code>ls -l</code></a> now<br>\nor <!-- not --> later",
            ['Run {0} now<br id="1"/>or <x2/> later'],
        ),
        ("<a href=a>Home</a> <a href=b>Shop</a>", ['<br id="0"/>Home<br id="1"/>Shop<br id="2"/>']),
        ("<b>Come</b> <i>in</i>", ["<g0>Come</g0> <g1>in</g1>"]),
        ("<a href=x><h2>Card</h2><p>Text</p></a>", ["Card", "Text"]),
        ("Type &lt;g0&gt; or {1} <b>here</b>", ["Type <g0> or {1} <g2>here</g2>"]),
        ("Area in m<sup>2</sup>", ["Area in {0}"]),
        ("The house<sup><a href=#n>1</a></sup> is old", ["The house<x0/> is old"]),
        ('Cut <a href="off', ["Cut"]),
        ("<a href", []),
        ("<p>日本語の\n文です。", ["日本語の文です。"]),
        (
            "<pre>no <b title=no>no</b></pre><svg><title>no</title></svg><textarea placeholder=Yes>no</textarea>",
            ["Yes"],
        ),
        (
            "<div translate=no><p title=no>no <i translate=yes>Yes</i></div><p class=notranslate>no<p>So",
            ["{0} <g1>Yes</g1>", "So"],
        ),
        ("<input value=no data-title=no translate=no title=no><i class=material-icons>face</i>", []),
        ("<noscript><p>Turn it on</p></noscript><script src='x'/><p>After", ["Turn it on", "After"]),
        ('{% if a < b %}Hi {{ name|f:"<" }}{% else %}Bye{% endif %}', ['Hi {0}<br id="1"/>Bye']),
    ],
)
def test_the_model_reads_whole_blocks_with_simple_tags(run, page, asked):
    stub, output, flags = run("html", page)
    assert (stub.asked, output, flags) == (asked, page, {})


def test_tags_follow_their_words_and_a_fragment_gets_no_wrapper(through):
    model = {"Logo": "شعار", "A <g0>red</g0> <g1>car <x2/></g1>": "<g1><x2/> سيارة</g1> <g0>حمراء</g0>"}
    output, _ = through("html", " A <b>red</b> <a href=x>car <img alt=Logo></a>\n", model, target_lang="ar")
    assert output == ' <a href=x><img alt="شعار"> سيارة</a> <b>حمراء</b>\n'


@pytest.mark.parametrize(
    "answer",
    [
        "a b {2} c",
        "<g0>a <g1>b</g0></g1> {2}",
        "<g1><g0>a</g0></g1> {2}",
        "<g0><g1>a</g1> {2}</g0>",
        "<g0><g1>\0</g1></g0>{2}",
    ],
)
def test_a_translation_with_other_markup_is_flagged_and_not_written(through, answer):
    page = "<p>\n<a href=x>One <b>two</b></a> or <a href=y><code>z</code></a>"
    assert through("html", page, lambda _: answer) == (page, {"line 2": ["failed"]})


@pytest.mark.parametrize(
    ("page", "target", "expected"),
    [
        ("<html>", "pt_BR", '<html lang="pt-BR">'),
        (
            "<HTML LANG='en'><p lang=en-GB><q lang=la>",
            "he",
            """<HTML dir="rtl" LANG='he'><p dir="rtl" lang=he><q lang=la>""",
        ),
        (
            '<html xml:lang="fa" lang="fa" dir="rtl"><body dir=rtl>',
            "ja",
            '<html xml:lang="ja" lang="ja" dir="ltr"><body dir=ltr>',
        ),
        ("<html lang=en>", None, "<html lang=en>"),
    ],
)
def test_the_page_names_its_new_language_and_direction(through, page, target, expected):
    assert through("html", page, target_lang=target)[0] == expected


def test_the_page_is_read_in_its_own_encoding_and_names_the_new_one(through):
    page = '<meta http-equiv=Content-Type content="text/html; charset=ISO-8859-1">“é”'
    assert through("html", page.encode("cp1252"), loud)[0] == "\ufeff" + page.replace("ISO-8859-1", "utf-8")[:-2] + "É”"
    assert through("html", "<head></head>Go", {"Go": "Gå"})[0] == '<head><meta charset="utf-8"/></head>Gå'


def test_front_matter_stays_but_for_its_title(through):
    page = "---\nlayout: post\ntitle: About\n---\nText <b>here</b>"
    assert through("html", page, loud)[0] == "---\nlayout: post\ntitle: ABOUT\n---\nTEXT <b>HERE</b>"


def test_a_memorys_translation_is_text_and_must_have_the_markup(run):
    stub, output, _ = run(
        "html", "<p>Q &amp; A<p>See <b>this</b>", loud, memory={"Q & A": "<F&A>", "See <g0>this</g0>": "Da"}
    )
    assert (stub.asked, output) == (["See <g0>this</g0>"], "<p>&lt;F&amp;A&gt;<p>SEE <b>THIS</b>")


def test_only_elements_that_are_closed_count_as_nesting(read):
    assert len(read("html", "<p><font>Old style" * 150).asked) == 150
    with pytest.raises(InputError, match="line 101: over the limit of 100 levels"):
        read("html", "<div>\n" * 101 + "</div>" * 101)


@pytest.mark.parametrize(
    "tag",
    [
        *(f'<meta name="{name}" content="@">' for name in ("Description", "keywords", "twitter:image:alt")),
        '<meta content="@" property="og:title">',
        *(f'<input type="{kind}" value="@">' for kind in ("SUBMIT", "button", "reset")),
        '<input type="button" name="go" value="@">',
        *(f'<{name} label="@">' for name in ("optgroup", "option", "track")),
        '<th abbr="@">',
        '<a download="@.tar.gz">',
        '<div aria-roledescription="@" aria-labelledby="red">',
    ],
)
def test_translatable_attributes_are_translated(through, tag):
    assert through("html", tag.replace("@", "red car"), loud) == (tag.replace("@", "RED CAR"), {})


def test_what_a_program_reads_or_a_form_sends_is_not_translated(read):
    page = """<meta name=viewport content="width=device-width"><meta property=og:type content=website>
    <input type=submit name=action value=Save><input value=Paris><input type=radio value=red><button value=go></button>
    <td abbr=red></td><textarea name=note>Dear all</textarea><input type=hidden value=secret>"""
    assert read("html", page).asked == []


@pytest.mark.parametrize("kind", ["html", "markdown"])
@pytest.mark.parametrize(
    ("options", "written"),
    [
        ("<option>Red</option>", '<option value="Red">RED</option>'),
        (
            "<option selected> Dark\n red <OPTION>Blue",
            '<option selected value="Dark red"> DARK RED <OPTION value="Blue">BLUE',
        ),
        ('<option>Big "red"<!-- x -->', '<option value="Big &quot;red&quot;">BIG "RED"<!-- x -->'),
        ("<option>Size {{ n }}", '<option value="Size {{ n }}">SIZE {{ n }}'),
        ("<option value=''>Any<option :value=x>One", "<option value=''>ANY<option :value=x>ONE"),
    ],
)
def test_an_option_still_sends_its_old_text(through, kind, options, written):
    page = "Pick <select name=c>@</select>" if kind == "markdown" else "<select name=c>@</select>"
    assert through(kind, page.replace("@", options), loud)[0] == page.replace("Pick", "PICK").replace("@", written)


def test_what_keeps_its_text_gets_no_value(through):
    page = "<select><option>12<option translate=no>Red</option><option>XL</select>"
    assert through("html", page, loud)[0] == page
    assert through("markdown", "Say <textarea>hello</textarea> now", loud)[0] == "SAY <textarea>hello</textarea> NOW"


@pytest.mark.parametrize("opener", ["<", "&lt;"])
def test_a_frames_own_page_is_translated_and_escaped_twice(run, opener):
    inner = "<p title=&quot;@&quot;>@<script>go()</script><select><option>Red</select>".replace("<", opener)
    page = f'<iframe srcdoc="{inner}"></iframe>'
    stub, output, _ = run("html", page.replace("@", "Tea &amp;amp; cake"), lambda _: "<b> & c")
    assert (stub.asked, output) == (["Tea & cake"] * 2, page.replace("@", "&amp;lt;b&amp;gt; &amp;amp; c"))
