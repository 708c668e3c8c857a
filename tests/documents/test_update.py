import json
import os
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward import InputError, translate_file
from hf_lengthreward.apps.cli import resources
from hf_lengthreward.apps.cli.main import main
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
    return {name: Path(name).read_bytes() for name in os.listdir()}


@each_format
def test_an_update_keeps_corrections_and_translates_only_what_is_new_or_changed(kind, caplog):
    output = f"out.{kind.suffix}"
    run(kind, TEXTS)
    for key in TEXTS:
        kind.correct(output, key, f"by hand {key}")
    caplog.set_level("INFO")
    assert run(kind, {"d": "Print it", "a": "Open it", "b": "Shut it"}, update=True) == ["Print it", "Shut it"]
    assert kind.read(output) == {"d": "PRINT IT", "a": "by hand a", "b": "SHUT IT"}
    is_po = kind.suffix == "po"  # there, the source is a part of the key
    assert ("1 kept, 2 new, 0 changed, 2 removed" if is_po else "1 kept, 1 new, 1 changed, 1 removed") in caplog.text
    kept = Path(output if is_po else f"{output}.bak").read_text("utf-8")
    assert "by hand b" in kept and "by hand c" in kept and Path(f"{output}.bak").exists() != is_po


@each_format
def test_an_update_with_nothing_to_do_loads_no_model_and_changes_no_byte(kind, monkeypatch):
    run(kind, TEXTS)
    kind.correct(f"out.{kind.suffix}", "a", "Öffnen")
    before = everything()
    monkeypatch.setattr(resources, "load_translator", None)
    files = f"--input in.{kind.suffix} --output out.{kind.suffix} --format {named_format(f'in.{kind.suffix}')}"
    assert main(f"translate --model ./nowhere --update {files}".split()) == 0
    assert everything() == before


@each_format
def test_overwriting_keeps_every_version_that_has_work_of_its_own(kind, caplog):
    output = f"out.{kind.suffix}"
    run(kind, TEXTS), run(kind, TEXTS | {"d": "More"})
    assert not list(Path().glob("*.bak*"))
    for text in ("first", "second", "second"):
        kind.correct(output, "a", text)
        run(kind, TEXTS | {"d": "More"})
    assert [kind.read(path)["a"] for path in sorted(Path().glob("*.bak*"))] == ["first", "second"]
    assert f"kept as {output}.bak.2" in caplog.text and "--update" in caplog.text


def test_an_old_output_that_cannot_be_read_is_backed_up_or_refused():
    Path("out.json").write_text('{"a": "by hand",')
    with pytest.raises(InputError, match=r"out\.json, line 1: not valid JSON"):
        run(KEYED[0], TEXTS, update=True)
    run(KEYED[0], TEXTS)
    assert Path("out.json.bak").read_text() == '{"a": "by hand",'


def test_without_its_record_every_translation_is_current_and_keeps_its_spelling():
    Path("de.json").write_text('{"a": "\\u00d6ffnen\\/", "date": "DD.MM.YYYY", "empty": ""}')
    asked, text = update("en.json", "de.json", '{"n": 1, "a": "Changed", "date": "MM/DD/YYYY", "empty": "Go"}')
    assert (asked, text) == (["Go"], '{"n": 1, "a": "\\u00d6ffnen\\/", "date": "DD.MM.YYYY", "empty": "[Go]"}')


def test_a_record_of_version_1_tells_what_has_changed():
    Path(".de.json.sources").write_bytes(Path(__file__).with_name("sources_v1.json").read_bytes())
    Path("de.json").write_text('{"a": "Auf", "b": "Zu", "c": "Save it"}')
    asked, _ = update("en.json", "de.json", json.dumps(TEXTS | {"b": "Shut it"}))
    assert asked == ["Shut it", "Save it"]
    Path(".de.json.sources").write_text("<<<<<<< ours")
    with pytest.raises(InputError, match="damaged, perhaps by a merge"):
        update("en.json", "de.json")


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
    assert '\nmsgid "Back"\nmsgstr "Zurück"' in text and not Path("de.po.bak").exists()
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


def test_a_spreadsheet_with_a_reviewers_column_is_backed_up_and_other_cells_follow_the_input():
    update("in.csv", "out.csv", "source,page\n=Go,1\n")
    Path("out.csv").write_text("source,page,translation,flags,note\n'=Go,1,Los,,too short\n")
    assert update("in.csv", "out.csv", "source,page\n=Go,2\n") == ([], "source,page,translation,flags\n'=Go,2,Los,\n")
    assert "too short" in Path("out.csv.bak").read_text()


def test_a_format_without_keys_refuses_an_update():
    with pytest.raises(InputError, match="--update needs a format with keys"):
        update("in.txt", "out.txt", "Go")


class Killed(BaseException): ...


STEPS = st.tuples(
    st.sampled_from(["translate", "update", "update", "resume", "correct", "correct", "change", "remove"]),
    st.sampled_from("abcd"),
    st.none() | st.integers(0, 7),
)


@pytest.mark.parametrize("kind", KEYED[:4], ids=lambda kind: kind.suffix)  # the others keep a record, as JSON does
def test_no_order_of_work_loses_a_persons_translation(kind, monkeypatch):
    """A run may be killed before any of its writes. A correction must stay in some file, and in place if it can."""
    replace, writes_left = os.replace, [None]

    def replace_or_die(*paths):
        if writes_left[0] is not None and (writes_left.append(writes_left.pop() - 1) or writes_left[0] < 0):
            raise Killed
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_or_die)
    monkeypatch.setattr(os, "fsync", lambda _: None)

    @settings(max_examples=60)
    @given(st.lists(STEPS, min_size=4, max_size=14))
    def check(steps):
        os.chdir(tempfile.mkdtemp(dir=home))
        texts, output, numbers = dict(TEXTS), f"out.{kind.suffix}", count()
        written, in_place, answers = [], {}, {}  # the corrections; those that an update must keep; their sources
        sources_of_output = None  # None: a run was killed, so they are not known
        for step, key, dies_after in [("translate", "", None), *steps, ("update", "", None)]:
            if step == "change" or (step == "remove" and len(texts) > 1):
                texts = (
                    texts | {key: f"Text {next(numbers)}"}
                    if step == "change"
                    else {k: texts[k] for k in texts if k != key}
                )
            elif step == "correct" and key in kind.read(output):
                with suppress(ValueError):
                    written.remove(kind.read(output)[key])  # the person replaces their own work
                written.append(text := f"by hand {next(numbers)}.")
                kind.correct(output, key, text)
                answers[text] = sources_of_output and sources_of_output[key]
                in_place[key] = text
            elif step in ("translate", "update", "resume"):
                writes_left[0], sources_of_output = dies_after, None
                in_place = {k: t for k, t in in_place.items() if step != "translate" and answers[t] == texts.get(k, "")}
                with suppress(Killed):
                    try:
                        run(kind, texts, update=step != "translate", resume=step == "resume", chunk_lines=1)
                    except InputError as error:
                        assert step == "resume" and "cannot resume" in str(error)
                        continue
                    now, sources_of_output = kind.read(output), dict(texts)
                    assert now.keys() == texts.keys() and in_place.items() <= now.items()
                    assert all(now[k] == t.upper() or answers.get(now[k], "") in (t, None) for k, t in texts.items())
            saved = b"".join(everything().values()).decode()
            assert [text for text in written if text not in saved] == []

    home = os.getcwd()
    check()


def test_a_number_that_was_set_for_the_language_is_backed_up():
    Path("de.json").write_text('{"a": "Auf", "first_day": 1}')
    update("en.json", "de.json", '{"a": "Open", "b": "Go", "first_day": 0}')
    assert json.loads(Path("de.json.bak").read_text())["first_day"] == 1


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
    assert (asked, text) == (["New"], "id,source,translation,flags\n1,New,[New],\n2,Help,Hilfe,\n")
    assert "1 kept, 0 new, 1 changed" in caplog.text
