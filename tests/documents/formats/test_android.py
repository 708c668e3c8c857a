from xml.etree import ElementTree

import pytest

from hf_lengthreward import InputError, translate_file
from tests.documents.formats.models import loud
from tests.stub import Stub

NAMESPACE = 'xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2"'


def resources(*lines):
    return f"<resources {NAMESPACE}>\n" + "".join(f"  {line}\n" for line in lines) + "</resources>"


def string(content, more=""):
    return resources(f'<string name="a"{more}>{content}</string>')


@pytest.mark.parametrize(
    ("content", "asked", "expected"),
    [
        ('\n  Don\\\'t\n  \\"go\\"\\n\\u00e9 &amp; ', 'Don\'t "go"\né &', 'DON\\\'T \\"GO\\"\\nÉ &amp;'),
        ('"it\'s  so "', "it's  so", "IT\\'S \\u0020SO\\u0020"),
        ("\\@home <b>now</b>", "@home <g0>now</g0>", "\\@HOME <b>NOW</b>"),
        ("In <xliff:g>Acme</xliff:g><!-- c -->", "In {0}<x1/>", "IN <xliff:g>Acme</xliff:g><!-- c -->"),
        ('<xliff:g id="n">%1$d</xliff:g>%% sure', "%1$d% sure", '<xliff:g id="n">%1$d</xliff:g>%% SURE'),
        ("<![CDATA[<b>it\\'s</b>]]>", "<b>it's</b>", "<![CDATA[<b>IT\\'S</b>]]>"),
    ],
)
def test_the_model_reads_and_writes_text_with_no_escapes(run, content, asked, expected):
    stub, output, _ = run("android", string(content), lambda text: loud(text.replace("% s", "% S")))
    assert (stub.asked, output) == ([asked], string(expected))


def test_references_stay_and_what_is_not_translatable_is_left_out(run):
    text = resources(
        '<string name="a" translatable="false">No</string><string name="b">?attr/no</string><string name="c"/>',
        '<string-array name="d"><item>@string/a</item><item>Yes</item></string-array><color name="e">red</color>',
        '<string-array name="f" translatable="false"><item>No</item></string-array>',
    )
    stub, output, _ = run("android", text)
    assert stub.asked == ["Yes"] and [each.get("name") for each in ElementTree.fromstring(output)] == [*"bcde"]
    assert run("android", text.replace("<resources", '<resources translatable="false"'))[1].count("name=") == 0


def test_an_update_removes_a_copy_of_what_is_not_translatable_but_not_an_override(tmp_path):
    copy, theirs = (f'<string name="{name}" translatable="false">{text}</string>' for name, text in ("ax", "bz"))
    (source := tmp_path / "en.xml").write_text(resources(copy, theirs.replace(">z", ">y")))
    (output := tmp_path / "de.xml").write_text(resources(copy, theirs))
    translate_file(Stub({}), source, output, update=True)
    assert output.read_text() == resources(theirs)


def test_signs_of_per_cent_in_a_plain_string_do_not_stop_the_build(through):
    assert through("android", string("Half"), lambda _: "5% a 6% b")[0] == string("5% a 6% b", ' formatted="false"')


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("ru", {"one": "21 days", "few": "2 days", "many": "5 days", "other": "1.5 days"}),
        ("ja", {"other": "2 days"}),
    ],
)
def test_a_plural_gets_the_targets_categories(run, target, expected):
    count = "<xliff:g>%d</xliff:g>"
    items = f'<item quantity="one">One day</item><item quantity="other">{count} days</item>'
    stub, output, _ = run("android", resources(f'<plurals name="a">{items}</plurals>'), loud, target_lang=target)
    assert [item.get("quantity") for item in ElementTree.fromstring(output)[0]] == list(expected)
    assert output.count(f">{count} DAYS</item>") == len(expected) and {*expected.values()} <= {*stub.asked}


def test_an_update_notices_markup_that_has_changed(tmp_path):
    source, output, asked = tmp_path / "en.xml", tmp_path / "de.xml", []
    for address in "aab":
        source.write_text(string(f'See <a href="{address}">this</a>'))
        translate_file(stub := Stub(loud, "en", "de"), source, output, update=True)
        asked.append(len(stub.asked))
    assert (asked, output.read_text()) == ([1, 0, 1], string('SEE <a href="b">THIS</a>'))


def test_an_update_keeps_a_reference_that_a_person_wrote(tmp_path):
    (source := tmp_path / "en.xml").write_text(string("Fine"))
    (output := tmp_path / "de.xml").write_text(string("@android:string/ok"))
    translate_file(Stub({}), source, output, update=True)
    assert output.read_text() == string("@android:string/ok")


def test_entities_stay_as_they_are_and_nothing_is_fetched(run, tmp_path):
    (secret := tmp_path / "other.txt").write_text("Other")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 9}">' for n in range(20))
    head = f'<!DOCTYPE resources [<!ENTITY e0 "ha">{laughs}<!ENTITY file SYSTEM "{secret.as_uri()}">]>'
    stub, output, _ = run("android", head + string("Use &e20; or &file;"), loud)
    assert (stub.asked, output) == (["Use {0} or {1}"], head + string("USE &e20; OR &file;"))
    with pytest.raises(InputError, match="line 2: not valid XML"):
        run("android", head + string("Go", ' b="&e20;"'))


def test_a_file_is_read_in_its_own_encoding_and_names_the_new_one(through):
    text = '<?xml version="1.0" encoding="windows-1251"?>' + string("да")
    expected = "\ufeff" + text.replace("windows-1251", "UTF-8").replace("да", "ДА")
    assert through("android", text.encode("cp1251"), loud)[0] == expected
