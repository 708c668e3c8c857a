import gzip
import json
from pathlib import Path

import polib
import pytest

from hf_lengthreward import InputError, translate_file
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.readers.memories import load_memory
from tests.stub import Stub
from tests.text.conftest import scripted  # noqa: F401 (a fixture)

TMX = """<?xml version="1.0" encoding="UTF-16"?>
<tmx version="1.4"><header srclang="en-US"/><body>
<tu><tuv xml:lang="de-DE"><seg>Das <bpt i="1">&lt;b&gt;</bpt>Café<ept i="1">&lt;/b&gt;</ept></seg></tuv>
<tuv xml:lang="fr"><seg>Le café</seg></tuv><tuv xml:lang="EN-US"><seg>The café</seg></tuv></tu></body></tmx>"""
FILES = {
    "a.tmx": TMX.encode("utf-16"),
    "named.tmx": TMX.replace("<tmx", '<tmx xmlns="http://www.lisa.org/tmx14"').encode("utf-16"),
    "weblate.csv": "source,target,fuzzy\nThe café,Das <b>Café</b>,False\nGo,Los,True\n".encode(),
    "status.csv": "Source,Translation status,Translation\nThe café,done,Das <b>Café</b>\n".encode(),
    "notes.csv": "English,German,Notes\nThe café,Das <b>Café</b>,\nA,B\nC,D,a note\nE,F,\n".encode(),
    "mac.po": '# A note.\rmsgid "The café"\rmsgstr "Das <b>Café</b>"\r'.encode(),
    "short.csv": "To,An\nThe café,Das <b>Café</b>\n".encode(),
    "a.po": 'msgid "The café"\nmsgstr "Das <b>Café</b>"\n\n#, fuzzy\nmsgid "Go"\nmsgstr "Los"\n'.encode(),
    "a.csv": "German;English\nDas <b>Café</b>;The café\n;Go\n".encode("utf-8-sig"),
    "a.tsv.gz": gzip.compress("The café\tDas <b>Café</b>\n".encode()),
    "a.jsonl": json.dumps({"translation": {"en": "The café", "de": "Das <b>Café</b>"}}).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_its_finished_pairs(name):
    Path(name).write_bytes(FILES[name])
    memory = load_memory(name, Languages.of("en", "de"))
    assert [memory.get(text) for text in (" The cafe\u0301\n", "the café", "Go")] == ["Das <b>Café</b>", None, None]


@pytest.mark.parametrize(
    ("name", "content", "target", "message"),
    [
        ("a.tmx", TMX.encode("utf-16"), None, "give one of them as --target-lang"),
        ("a.tmx", TMX.encode("utf-16"), "ro", "no pairs from en into ro"),
        ("a.tmx", b"<tmx><body>", "de", "not valid XML"),
        ("a.po", b'msgid ""\nmsgstr "Language: fr\\n"\n', "de", "a catalogue for 'fr'"),
        ("a.srt", b"", "de", "cannot be a memory"),
    ],
    ids=range(5),
)
def test_an_unclear_memory_is_refused(name, content, target, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_memory(name, Languages.of("en", target))


def test_a_translator_decodes_only_what_no_memory_has(scripted):  # noqa: F811
    seen = []
    translator = scripted(lambda text: seen.append(text) or "neu", memory=[{"A": "first"}, {"A": "second", "B": "b"}])
    results = translator.translate([" A ", "B", "C"], memory={"B": "the call's"}, faithful=True, max_chars=9)
    assert [(each.text, each.from_memory, each.flags) for each in results] == [
        (" first ", True, ()),
        ("the call's", True, ("over_budget",)),
        ("neu", False, ()),
    ]
    assert (seen, results[0].to_dict()["from_memory"]) == (["C"], True)


def test_a_catalogue_is_filled_by_context_from_a_memory_and_from_itself_and_nothing_is_escaped_twice():
    def entry(source, context=None, text="", flags=""):
        return f'#, {flags}\n{f"msgctxt {json.dumps(context)}" * bool(context)}\nmsgid "{source}"\nmsgstr "{text}"\n\n'

    plural = 'msgid "%d day"\nmsgid_plural "%d days"\nmsgstr[0] "{}"\nmsgstr[1] "{}"\n'
    remembered = [entry("May", "month", "Mai"), entry("Open", None, "Öffnen"), entry("%s is 9%%", None, "%s: 9 %%")]
    Path("old.po").write_text("".join(remembered) + plural.format("%d Tag", "%d Tage"), "utf-8")
    wanted = [entry("May", "month"), entry("May", "verb"), entry("May"), entry("Open", "state"), entry("Help", "menu")]
    wanted += [entry("%s is 9%%", flags="c-format"), entry("Save", None, "Sichern"), entry("Save ")]
    Path("in.po").write_text("".join(wanted) + plural.format("", ""))
    translate_file(stub := Stub(str.upper, "en", "de"), "in.po", "out.po", memory=["old.po", {"Help": "Hilfe"}])
    *entries, days = polib.pofile("out.po")
    assert [each.msgstr for each in entries] == [
        "Mai",
        "MAY",
        "MAY",
        "OPEN",
        "Hilfe",
        "%s: 9 %%",
        "Sichern",
        "Sichern ",
    ]
    assert (days.msgstr_plural, stub.asked) == ({0: "%d Tag", 1: "%d Tage"}, ["May", "May", "Open"])
    assert [each.msgid for each in entries if not each.fuzzy] == ["Save"]


def test_a_translated_spreadsheet_serves_without_the_apostrophes_that_guard_its_cells():
    Path("a.csv").write_text("source,translation,flags\n'- Go,'- Los,\n'Tis so,'S ist so,\n")
    memory = load_memory("a.csv", Languages.of("en", "de"))
    assert (memory.get("- Go"), memory.get("'Tis so")) == ("- Los", "'S ist so")


def test_a_file_that_gives_nothing_is_named(caplog):
    Path("a.csv").write_text("Go\nStop\n")
    load_memory("a.csv", Languages.of("en", "de"))
    assert "a.csv has no finished translations" in caplog.text
