import json
import os
import subprocess
from pathlib import Path

import javaproperties
import polib
import pytest
import yaml

from hf_lengthreward import InputError, translate_file
from hf_lengthreward.apps.cli import resources
from hf_lengthreward.apps.cli.main import main
from hf_lengthreward.core.atomic import BACKUPS
from hf_lengthreward.documents.formats.suffixes import named_format
from tests.documents.files import KEYED
from tests.msgfmt import check_catalogue, needs_gettext
from tests.stub import Stub

TEXTS = {"a": "Open it", "b": "Close it", "c": "Save it"}
each_format = pytest.mark.parametrize("kind", KEYED, ids=lambda kind: kind.suffix)


def run(kind, texts, **options):
    Path(f"in.{kind.suffix}").write_text(kind.source(texts))
    translate_file(stub := Stub(str.upper, "en", "de"), f"in.{kind.suffix}", f"out.{kind.suffix}", **options)
    return stub.asked


def update(source, output, text=None, target="de", **options):
    if text is not None:
        Path(source).write_text(text, "utf-8")
    translate_file(stub := Stub(lambda text: f"[{text}]", "en", target), source, output, update=True, **options)
    if output.endswith(".po"):
        check_catalogue(output)
    return stub.asked, Path(output).read_text("utf-8")


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@each_format
def test_an_update_keeps_corrections_and_translates_only_what_is_new_or_changed(kind, caplog):
    output = f"out.{kind.suffix}"
    run(kind, TEXTS)
    for key in TEXTS:
        kind.correct(output, key, f"by hand {key}")
    run(kind, TEXTS, update=True)
    caplog.set_level("INFO")
    assert run(kind, {"d": "Print it", "a": "Open it", "b": "Shut it"}, update=True) == ["Print it", "Shut it"]
    assert kind.read(output) == {"d": "PRINT IT", "a": "by hand a", "b": "SHUT IT"}
    is_po = kind.suffix == "po"  # there, the source is a part of the key
    assert ("1 kept, 2 new, 0 changed, 2 removed" if is_po else "1 kept, 1 new, 1 changed, 1 removed") in caplog.text
    kept = Path(output if is_po else f"{BACKUPS}/{output}.bak").read_text("utf-8")
    assert "by hand b" in kept and "by hand c" in kept


@each_format
def test_an_update_with_nothing_to_do_loads_no_model_and_changes_no_byte(kind, monkeypatch):
    run(kind, TEXTS)
    kind.correct(f"out.{kind.suffix}", "a", "Öffnen")
    run(kind, TEXTS, update=True)  # the record takes note
    before = everything()
    monkeypatch.setattr(resources, "load_translator", None)
    files = f"--input in.{kind.suffix} --output out.{kind.suffix} --format {named_format(f'in.{kind.suffix}')}"
    assert main(f"translate --model ./nowhere --update {files}".split()) == 0
    assert everything() == before


@each_format
def test_overwriting_keeps_every_version_that_has_work_of_its_own(kind, caplog):
    output = f"out.{kind.suffix}"
    run(kind, TEXTS), run(kind, TEXTS | {"d": "More"})
    assert not Path(BACKUPS).exists()
    for text in ("first", "second", "second"):
        kind.correct(output, "a", text)
        run(kind, TEXTS | {"d": "More"})
    assert [kind.read(path)["a"] for path in sorted(Path(BACKUPS).glob("*.bak*"))] == ["first", "second"]
    assert f"{output}.bak.2" in caplog.text and "--update" in caplog.text


def test_an_old_output_that_cannot_be_read_is_backed_up_or_refused():
    Path("out.json").write_text('{"a": "by hand",')
    with pytest.raises(InputError, match=r"out\.json, line 1: not valid JSON"):
        run(KEYED[0], TEXTS, update=True)
    run(KEYED[0], TEXTS)
    assert Path(BACKUPS, "out.json.bak").read_text() == '{"a": "by hand",'


def test_without_its_record_every_translation_is_current_and_keeps_its_spelling():
    Path("de.json").write_text('{"a": "\\u00d6ffnen\\/", "date": "DD.MM.YYYY", "empty": ""}')
    asked, text = update("en.json", "de.json", '{"n": 1, "a": "Changed", "date": "MM/DD/YYYY", "empty": "Go"}')
    assert (asked, text) == (["Go"], '{"n": 1, "a": "\\u00d6ffnen\\/", "date": "DD.MM.YYYY", "empty": "[Go]"}')


def test_a_record_of_version_1_tells_what_has_changed():
    Path(".de.json.sources").write_bytes(Path(__file__).with_name("sources_v1.json").read_bytes())
    Path("de.json").write_text('{"a": "Auf", "b": "Zu", "c": "Save it"}')
    asked, _ = update("en.json", "de.json", json.dumps(TEXTS | {"b": "Shut it"}))
    assert asked == ["Shut it", "Save it"]


def test_a_translation_follows_its_text_along_a_list_and_to_a_new_key():
    update("en.json", "de.json", '{"steps": ["One", "Two"], "old": "Help"}')
    Path("de.json").write_text('{"steps": ["Eins", "Zwei"], "old": "Hilfe"}')
    asked, text = update("en.json", "de.json", '{"steps": ["Zero", "One", "Two"], "new": "Help"}')
    assert (asked, text) == (["Zero"], '{"steps": ["[Zero]", "Eins", "Zwei"], "new": "Hilfe"}')


def test_plural_forms_that_only_the_target_has_are_kept():
    source = '{"n_one": "{{count}} day", "n_other": "{{count}} days"%s}'
    Path("ro.json").write_text(update("en.json", "ro.json", source % "", "ro")[1].replace("[", "de mână "))
    asked, text = update("en.json", "ro.json", source % ', "go": "Go"', "ro")
    assert (asked, text.count("de mână"), list(json.loads(text))) == (["Go"], 3, ["n_one", "n_few", "n_other", "go"])


HEADER = 'msgid ""\nmsgstr ""\n"Language: de\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
GERMAN = f"""# By the team.
{HEADER}"Plural-Forms: nplurals=2; plural=(n != 1);\\n"

# Checked twice.
#: old.py:1
msgid "Open the file"
msgstr "Datei "
"\\303\\266ffnen"

msgid "Delete the old user account"
msgstr "Altes Konto löschen"

msgid "%d day"
msgid_plural "%d days"
msgstr[0] "%d Tag"
msgstr[1] "%d Tage"

#~ msgid "Back"
#~ msgstr "Zurück"
"""
TEMPLATE = """#: new.py:2
msgid "Open the file"
msgstr ""

msgid "Delete the old user accounts"
msgstr ""

msgid "%d day"
msgid_plural "%d whole days"
msgstr[0] ""
msgstr[1] ""

msgid "Back"
msgstr ""
"""


def test_a_catalogue_keeps_its_header_comments_spelling_and_all_old_translations():
    Path("de.po").write_text(GERMAN, "utf-8")
    _, text = update("all.pot", "de.po", TEMPLATE, None)
    assert text.startswith(GERMAN.partition('msgid "Delete')[0].replace("old.py:1", "new.py:2"))
    assert '#~ msgstr "Altes Konto löschen"' in text and '# earlier translation: "%d Tage"' in text
    assert '\nmsgid "Back"\nmsgstr "Zurück"' in text
    assert update("all.pot", "de.po") == ([], text)


@needs_gettext
def test_an_entry_that_msgmerge_left_fuzzy_is_translated_once_in_place():
    Path("de.po").write_text(GERMAN, "utf-8"), Path("all.pot").write_text(f"{HEADER}\n{TEMPLATE}")
    subprocess.run(["msgmerge", "-qU", "--previous", "--backup=none", "de.po", "all.pot"], check=True)
    asked, text = update("de.po", "de.po")
    entry = polib.pofile(text).find("Delete the old user accounts")
    assert (entry.msgstr, entry.fuzzy, "Open the file" in asked) == (f"[{entry.msgid}]", True, False)
    assert "Altes Konto löschen" in entry.tcomment and "old user account" in entry.tcomment
    assert update("de.po", "de.po") == ([], text)


def test_a_spreadsheet_keeps_a_reviewers_cells_and_those_that_nobody_touched_follow_the_input():
    update("in.csv", "out.csv", "source,comment\n=Go,1\nStop,1\n")
    head, theirs = "note;source;comment;translation\n", '=LEN(D3);"Stop";mine;Halt\n'
    Path("out.csv").write_text(f"{head}too short;'=Go;1;Los\n{theirs}")
    asked, text = update("in.csv", "out.csv", "source,comment\n=Go,2\nStop,2\nWait,2\n")
    assert (asked, text) == (["Wait"], f"{head}too short;'=Go;2;Los\n{theirs};Wait;2;[Wait]\n")
    assert update("in.csv", "out.csv", "source,page\nWait,7\n")[1] == head[:-1] + ";page\n;Wait;2;[Wait];7\n"


@pytest.mark.parametrize("sorted_too", [False, True])
def test_rows_with_one_source_keep_their_own_translations_when_the_table_is_sorted(sorted_too):
    rows = ["Open,,verb,Öffnen\n", "Open,seen,state,Offen\n"]
    Path("out.csv").write_text(
        old := "source,note,use,translation\n" + "".join(rows[:: -1 if sorted_too else 1]), "utf-8"
    )
    assert update("in.csv", "out.csv", "source,note,use\nOpen,,state\nOpen,,verb\n") == ([], old)


@pytest.mark.parametrize(("cell", "after"), [("Go\xa0on ", "Go\xa0on "), ("Go on!", "Go on")])
def test_a_row_keeps_its_translation_when_its_source_is_changed_only_in_the_output(cell, after):
    Path("out.csv").write_text("id,source,translation\n1,Go on,Weiter\n")
    update("in.csv", "out.csv", "id,source\n1,Go on\n")
    Path("out.csv").write_text(f"id,source,translation\n1,{cell},Weiter\n", "utf-8")
    assert update("in.csv", "out.csv") == ([], f"id,source,translation\n1,{after},Weiter\n")


def test_a_format_without_keys_refuses_an_update():
    with pytest.raises(InputError, match="--update needs a format with keys"):
        update("in.txt", "out.txt", "Go")


def test_a_templates_plural_rule_does_not_stand_against_the_catalogues():
    Path("de.po").write_text(GERMAN, "utf-8")
    header = HEADER.replace(": de", ": en") + '"Plural-Forms: nplurals=2; plural=n>1;\\n"\n\n'
    assert update("en.po", "de.po", header + TEMPLATE)[1].startswith(GERMAN.partition("# Checked")[0])
    finished = GERMAN.replace("(n != 1)", "n!=1")
    assert update("other.po", "de.po", finished)[0] == []
    with pytest.raises(InputError, match="different Plural-Forms"):
        update("other.po", "de.po", finished.replace("n!=1", "n>1"))


@pytest.mark.parametrize("added", ["translation", "translation,note,flags"])
def test_a_row_keeps_its_translation_when_it_is_renumbered_and_the_reviewer_has_changed_the_columns(added, caplog):
    caplog.set_level("INFO")
    Path("out.csv").write_text(f"id,source,{added}\n1,Help,Hilfe" + ",checked," * ("note" in added))
    asked, text = update("in.csv", "out.csv", "id,source\n1,New\n2,Help\n")
    own = ",checked," * ("note" in added)
    assert (asked, text) == (["New"], f"id,source,{added}\n1,New,[New]{',' * own.count(',')}\n2,Help,Hilfe{own}")
    assert "1 kept, 1 new, 0 changed" in caplog.text


RESOURCES = "<resources>\n{}</resources>\n".format
IN_PLACE = {  # the input, the output, and the output after the update
    "own values.yml": (
        "en:\n  price:\n    precision: 2\n    first: true\n    format: '%u%n'\n    delimiter: ','\n    label: Price\n"
        "  order: [':year', ':day']\n  hint: Hint\n  closed: Closed\n",
        "de-CH:\n    # agreed\n    price: {precision: 0, first: no, format: '%n %u', delimiter: '', label: Preis}\n"
        "    order: [':day']\n    hint: ~ # none\n    own: Eigen\n",
        {"# none\n": '# none\n    closed: "[Closed]"\n'},
    ),
    "empty on purpose.yml": ("am: am\npm: pm\n", "am: ''\n", {"\n": '\npm: "[pm]"\n'}),
    "a block into brackets.yml": (
        "a:\n  b: B\n  c:\n    n: 1\n    d: It's, so\n",
        "a: {b: X}\n",
        {"X": """X, c: {n: 1, d: "[It's, so]"}"""},
    ),
    "brackets into a block.yml": ("a: {b: B, c: [C]}\n", "a:\n   b: X\n", {"X\n": 'X\n   c: ["[C]"]\n'}),
    "an empty root.yml": ("en:\n  a: A\n", "# ours\nde-CH: # all\n", {"all\n": 'all\n  a: "[A]"\n'}),
    "empty brackets.yml": ("en:\n  a:\n    b: B\n", "de-CH: {} # all\n", {" {} # all": ' # all\n  a:\n    b: "[B]"'}),
    "inherited.yml": (
        "a: {x: X}\nb:\n  x: X\n  z: Z\n",
        "a: &a {x: Ix}\nb:\n  <<: *a\n",
        {"*a\n": '*a\n  z: "[Z]"\n'},
    ),
    "overridden.yml": (
        "a: &a {x: X}\nb:\n  <<: *a\n  x: Z\n",
        "a: &a {x: Ix}\nb:\n  <<: *a\n",
        {"*a\n": '*a\n  x: "[Z]"\n'},
    ),
    "new aliases.yml": (
        "a: &a\n  x: X\nn: &n N\nb:\n  <<: *a\nc: [*n, *n]\n",
        "a: # ours\n  x: Ix\nn: &own En\n",
        {"a: #": "a: &a #", "En\n": "En\nb:\n  <<: *a\nc: [*own, *own]\n"},
    ),
    "no alias.yml": ("a: &n A\nb: 'B: *n, C'\n", "a: &own X\n", {"X\n": "X\nb: '[B: *n, C]'\n"}),
    "metadata.arb": (
        '{\n  "@@locale": "en",\n  "a": "A",\n  "@a": {"description": "D"},\n  "b": "B",\n  "n": 1\n}',
        '{\r\n\t"@@locale": "de_CH",\r\n\t"n": null,\n\t"a": "X"\r\n}',
        {'"X"': '"X",\r\n\t"b": "[B]"'},
    ),
    "empty.json": ('{\n    "a": {\n        "b": "B"\n    }\n}', "{}", {"{}": '{\n  "a": {\n      "b": "[B]"\n  }\n}'}),
    "own values.xml": (
        RESOURCES('<integer name="n">1</integer><color name="c">#fff</color><string name="a">A</string>'),
        RESOURCES('  <!-- ours -->\n  <bool name="b">true</bool>\n  <integer name="n">2</integer> <!-- so -->\n'),
        {"so -->": 'so -->\n  <string name="a">[A]</string>'},
    ),
    "a namespace.xml": (
        '<resources xmlns:x="x" xmlns:y="y"><string name="a">A <x:g>%s</x:g></string></resources>',
        "<resources/>",
        {"/>": ' xmlns:x="x">\n    <string name="a">[A <x:g>%s</x:g>]</string>\n</resources>'},
    ),
    "comments.properties": (
        "a=A\nb=Bé\nc=C",
        "# ours\nc\n\na : X\\\n  Y\n",
        {"c\n": "c=[C]\n", "Y": "Y\nb=[B\\u00e9]"},
    ),
    "no references.po": (
        '#: a.py:1\nmsgid "A"\nmsgstr ""\n\n#: a.py:2\nmsgid "B"\nmsgstr ""\n',
        f'{HEADER}\nmsgid "A"\nmsgstr "X"\n',
        {'"X"\n': '"X"\n\n#, fuzzy\nmsgid "B"\nmsgstr "[B]"\n'},
    ),
    "order.po": (
        'msgid "A"\nmsgstr ""\n\nmsgid "B"\nmsgstr ""\n\nmsgid "C"\nmsgstr ""\n',
        f'{HEADER}\n#: ours\nmsgid ""\n"C"\nmsgstr "Z"\n\n\n# ok\nmsgid "A"\nmsgstr "X"\n',
        {'"X"\n': '"X"\n\n#, fuzzy\nmsgid "B"\nmsgstr "[B]"\n'},
    ),
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_all_that_an_update_has_no_reason_to_touch_stays_byte_for_byte(name):
    source, expected, changes = IN_PLACE[name]
    Path(name).write_bytes(expected.encode())
    for old, new in changes.items():
        expected = expected.replace(old, new)
    for _ in range(2):
        update(f"en {name}", name, source)
        assert Path(name).read_bytes().decode() == expected


@pytest.mark.parametrize(("encoding", "given"), [("utf-16", None), ("utf-8-sig", None), ("cp1252", "cp1252")])
def test_an_output_keeps_its_encoding(encoding, given):
    Path("en.json").write_text('{"a": "A", "b": "B"}'), Path("de.json").write_text('{"a": "Ä"}', encoding)
    translate_file(Stub({"B": "Ö"}), "en.json", "de.json", update=True, encoding=given)
    assert Path("de.json").read_bytes() == '{"a": "Ä", "b": "Ö"}'.encode(encoding)


def test_a_catalogue_becomes_utf8_only_when_its_charset_cannot_hold_a_translation():
    Path("de.po").write_text(GERMAN.replace("UTF-8", "ISO-8859-1").replace("\\303\\266", "ö"), "latin-1")
    for source, translation, encoding in [("Go", "Los ä", "iso-8859-1"), ("Stop", "„Halt“", "utf-8")]:
        Path("all.pot").write_text(f'msgid "Back"\nmsgstr ""\n\nmsgid "{source}"\nmsgstr ""\n')
        translate_file(Stub({source: translation}), "all.pot", "de.po", update=True)
        catalogue = polib.pofile("de.po")
        assert (catalogue.encoding.lower(), [each.msgstr for each in catalogue if not each.obsolete]) == (
            encoding,
            ["Zurück", translation],
        )


RENAMED = {  # the input, and the output; then "old" becomes "new" in the input
    "yml": (
        "old: {a: A, b: B, n: 2}\nx_old: X\n",
        "old: # so\n  b: Be\n  a: Ah\n  n: 0\n  own: 1\nx_old: &x Ix # ok\nz: *x\n",
    ),
    "json": ('{"old": {"a": "A", "n": 2}, "old_one": "X"}', '{"old_one" : "Ix", "old": {"n": null, "a": "Ah"}}'),
    "properties": ("a=A\nold=B\n", "# why\n  old : Be\na=Ah\n"),
    "xml": (
        RESOURCES('<string name="old">A</string><string name="b">@string/old</string>'),
        RESOURCES('<string name="old" own="1">Ah</string> <!-- ok -->\n<string name="b">@string/old</string>'),
    ),
}


@pytest.mark.parametrize("suffix", RENAMED)
def test_a_renamed_entry_changes_only_its_key(suffix):
    source, output = RENAMED[suffix]
    Path(f"de.{suffix}").write_text(output)
    assert update(f"en.{suffix}", f"de.{suffix}", source) == ([], output)
    assert update(f"en.{suffix}", f"de.{suffix}", source.replace("old", "new")) == ([], output.replace("old", "new"))


def test_one_text_that_moves_does_not_take_its_old_section_along():
    Path("de.yml").write_text("a: {x: Ix, v: Vau, z: Zett, own: 1}\n")
    update("en.yml", "de.yml", "a: {x: X, v: V, z: Z}\n")
    assert update("en.yml", "de.yml", "b: {x: X}\n") == ([], "a: {own: 1}\nb: {x: Ix}\n")


def test_a_key_that_is_renamed_in_both_files_while_its_source_changes_is_listed():
    Path("de.json").write_text('{"a": "Weg", "b": "Auf"}')
    update("en.json", "de.json", '{"a": "Delete", "b": "Open"}')
    Path("en.json").write_text('{"x": "Keep", "y": "Open"}'), Path("de.json").write_text('{"x": "Weg", "y": "Auf"}')
    assert translate_file(Stub(), "en.json", "de.json", update=True) == {"key x": ("conflict",)}


@pytest.mark.parametrize(
    ("source", "expected"), [("a: C\nb: B\n", {"a": "[C]", "b": "Eins"}), ("a: A\nb: C\n", {"a": "Eins", "b": "[C]"})]
)
def test_an_alias_that_only_the_output_has_never_stands_for_another_source(source, expected):
    Path("de.yml").write_text("a: &x Eins\nb: *x # the same\n")
    update("en.yml", "de.yml", "a: A\nb: B\n")
    assert yaml.safe_load(update("en.yml", "de.yml", source)[1]) == expected


@pytest.mark.parametrize(
    ("suffix", "source"),
    [
        ("xml", RESOURCES('<string name="a">A</string><color name="c">#111</color>')),
        ("arb", '{"@@locale": "en_111", "a": "A", "@a": {"description": "111"}}'),
    ],
)
def test_a_copy_that_an_output_could_do_without_follows_the_input_too(suffix, source):
    first = update(f"en.{suffix}", f"de.{suffix}", source)[1]
    assert update(f"en.{suffix}", f"de.{suffix}", source.replace("111", "222")) == ([], first.replace("111", "222"))


def test_a_value_follows_the_input_only_while_it_is_our_copy():
    Path("de.json").write_text('{"a": "X", "theirs": 1}')
    update("en.json", "de.json", '{"a": "A", "theirs": 1, "ours": 1, "edited": 1}')
    Path("de.json").write_text(Path("de.json").read_text().replace('"edited": 1', '"edited": 7'))
    _, text = update("en.json", "de.json", '{"a": {"b": "B"}, "theirs": 2, "ours": 2, "edited": 2}')
    assert json.loads(text) == {"a": {"b": "[B]"}, "theirs": 1, "ours": 2, "edited": 7}


def test_an_update_that_would_damage_the_output_writes_nothing():
    Path("de.yml").write_text("a: [X]\n")
    with pytest.raises(InputError, match=r"de\.yml is left as it is.*\*a has no anchor"):
        update("en.yml", "de.yml", "a: [&a A]\nb: *a\n")
    assert Path("de.yml").read_text() == "a: [X]\n"


def test_lists_of_unequal_length_are_not_paired_by_guess(caplog):
    Path("de.json").write_text(old := '{"sizes": ["Klein", "Gross"]}')
    Path("en.json").write_text('{"sizes": ["Small", "Medium", "Large"]}')
    for _ in range(2):
        assert translate_file(Stub({}), "en.json", "de.json", update=True) == {"key sizes": ("unpaired",)}
    assert Path("de.json").read_text() == old and caplog.text.count("its 2 items go with which of the input's 3") == 2


def test_an_item_moves_with_all_that_it_has():
    Path("de.yml").write_text("- name: Klein # ok\n  own: 1\n- name: Gross\n")
    update("en.yml", "de.yml", "- name: Small\n- name: Large\n")
    assert update("en.yml", "de.yml", "- name: Large\n- name: Small\n") == (
        [],
        "- name: Gross\n- name: Klein # ok\n  own: 1\n",
    )


def test_items_that_were_all_edited_and_may_have_been_moved_too_are_listed():
    update("en.json", "de.json", '["Small", "Large"]')
    Path("de.json").write_text('["Klein", "Gross"]'), Path("en.json").write_text('["Large", "Small"]')
    assert list(translate_file(Stub(), "en.json", "de.json", update=True)) == ["key [0]", "key [1]"]
    assert Path("de.json").read_text() == '["Gross", "Klein"]'


@pytest.mark.parametrize("kind", [each for each in KEYED if each.suffix != "po"], ids=lambda kind: kind.suffix)
def test_a_conflict_is_listed_beside_a_new_translation_until_it_is_accepted(kind, caplog):
    output, texts = f"out.{kind.suffix}", TEXTS | {"a": "Open all"}
    run(kind, TEXTS), kind.correct(output, "a", "Mach auf")
    assert run(kind, texts, update=True, accept=True) == ["Open all"]  # nobody has seen it yet
    assert run(kind, texts, update=True, review="review.csv") == []
    assert caplog.text.count("source:   Open all\n  current:  Mach auf\n  proposed: OPEN ALL") == 2
    assert Path("review.csv").read_text("utf-8").splitlines()[1].endswith(",Open all,OPEN ALL,conflict,0.000,Mach auf")
    caplog.clear()
    run(kind, texts, update=True, accept=True), run(kind, texts, update=True)
    assert "conflict" not in caplog.text and kind.read(output)["a"] == "Mach auf"


@each_format
def test_an_output_is_not_updated_for_another_language(kind):
    run(kind, TEXTS)
    before = everything()
    with pytest.raises(InputError, match="the target language is 'fr'"):
        update(f"in.{kind.suffix}", f"out.{kind.suffix}", target="fr")
    assert everything() == before


@pytest.mark.parametrize(("name", "text"), [("yml", "{}:\n  a: A"), ("arb", '{{"@@locale": "{}", "a": "A"}}')])
def test_a_file_that_names_another_language_is_refused_even_with_no_record(name, text):
    Path(f"out.{name}").write_text(text.format("fr"))
    with pytest.raises(InputError, match="is in 'fr'"):
        update(f"in.{name}", f"out.{name}", text.format("en"))


@pytest.mark.parametrize(
    ("source", "remembered", "expected"),
    [
        ("Hi {0}", "Hallo", "[Hi {0}]"),
        ("Hi {0}", "Hallo {0} {1}", "[Hi {0}]"),
        ("Hi {0}", "l'ami {0}", "l''ami {0}"),
        ("Hi {0}", "l''ami {0}", "l''ami {0}"),
        ("<b>Hi</b>", "Hallo", "[<b>Hi</b>]"),
        ("On %B %Y", "Am %B %Y", "Am %B %Y"),
        ("%d of %s", "%s: %d", "[%d of %s]"),
        ("%d of %s", "%2$s: %1$d, 100%", "%2$s: %1$d, 100%%"),
        ("{n, select, other {by {a}}}", "{n, select, other {Stk}}", "{n, select, other {[by {a}]}}"),
        ("{n, select, other {by {a}}}", "{n, select, other {{a}: von}}", "{n, select, other {{a}: von}}"),
    ],
)
def test_a_memorys_entry_is_checked_and_escaped_like_any_translation(source, remembered, expected):
    _, text = update("en.properties", "de.properties", f"a={source}", memory={source: remembered})
    assert javaproperties.loads(text) == {"a": expected}


@pytest.mark.parametrize(
    ("source", "text", "output", "options"),
    [
        ("in.txt", "Go\n", "table.json", {}),
        ("in.txt", "Go\n", "out", {"review": "review.csv"}),
        ("in.srt", "1\n00:00:01,000 --> 00:00:02,000\nGo\n", "out.srt", {}),
        ("in.xml", RESOURCES('<string name="a">Go</string>'), "strings.xml", {}),
    ],
)
def test_no_file_that_a_person_has_changed_is_replaced_without_a_hidden_copy(source, text, output, options):
    Path(source).write_text(text)
    for model in (str.lower, str.upper):
        translate_file(Stub(model), source, output, **options)
    assert not Path(BACKUPS).exists()
    path = Path(options.get("review", output))
    path.write_bytes(theirs := path.read_bytes() + b"\n"), Path(f"{path}.bak").write_text("their own")
    visible = {name for name in os.listdir() if name[0] != "."}
    translate_file(Stub(str.upper), source, output, **options)
    assert (Path(BACKUPS, f"{path}.bak").read_bytes(), Path(f"{path}.bak").read_text()) == (theirs, "their own")
    assert {name for name in os.listdir() if name[0] != "."} == visible
