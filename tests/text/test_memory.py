import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from hf_lengthreward import InputError
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.memory import load_memory

TMX = """<?xml version="1.0" encoding="UTF-16"?>
<tmx version="1.4"><header srclang="en-US"/><body>
<tu><tuv xml:lang="de-DE"><seg>Das <bpt i="1">&lt;b&gt;</bpt>Café<ept i="1">&lt;/b&gt;</ept></seg></tuv>
<tuv xml:lang="fr"><seg>Le café</seg></tuv>
<tuv xml:lang="EN-US"><seg>The &lt;b>café&lt;/b></seg></tuv></tu></body></tmx>"""
FILES = {
    "a.tmx": TMX.encode("utf-16"),
    "named.tmx": TMX.replace("<tmx", '<tmx xmlns="http://www.lisa.org/tmx14"').encode("utf-16"),
    "weblate.csv": "source,target,fuzzy\nThe <b>café</b>,Das <b>Café</b>,False\nGo,Los,True\n".encode(),
    "status.csv": "Source,Translation status,Translation\nThe <b>café</b>,done,Das <b>Café</b>\n".encode(),
    "notes.csv": "English,German,Notes\nThe <b>café</b>,Das <b>Café</b>,\nA,B\nC,D,a note\nE,F,\n".encode(),
    "mac.po": '# A note.\rmsgid "The <b>café</b>"\rmsgstr "Das <b>Café</b>"\r'.encode(),
    "short.csv": "To,An\nThe <b>café</b>,Das <b>Café</b>\n".encode(),
    "a.po": 'msgid "The <b>café</b>"\nmsgstr "Das <b>Café</b>"\n\n#, fuzzy\nmsgid "Go"\nmsgstr "Los"\n'.encode(),
    "a.csv": "German;English\nDas <b>Café</b>;The <b>café</b>\n;Go\n".encode("utf-8-sig"),
    "a.tsv.gz": gzip.compress("The <b>café</b>\tDas <b>Café</b>\n".encode()),
    "a.jsonl": json.dumps({"translation": {"en": "The <b>café</b>", "de": "Das <b>Café</b>"}}).encode(),
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_its_finished_pairs(name):
    Path(name).write_bytes(FILES[name])
    memory = load_memory(name, Languages.of("en", "de"))
    assert [memory.get(text) for text in (" The <b>cafe\u0301</b>\n", "the <b>café</b>", "Go")] == [
        "Das <b>Café</b>",
        None,
        None,
    ]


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


def test_a_translator_decodes_only_what_no_memory_has(scripted):
    seen = []
    translator = scripted(lambda text: seen.append(text) or "neu", memory=[{"A": "first"}, {"A": "second", "B": "b"}])
    results = translator.translate([" A ", "B", "C"], memory={"B": "the call's"}, faithful=True, max_chars=9)
    assert [(each.text, each.from_memory, each.flags) for each in results] == [
        (" first ", True, ()),
        ("the call's", True, ("over_budget",)),
        ("neu", False, ()),
    ]
    assert (seen, results[0].to_dict()["from_memory"]) == (["C"], True)


def test_a_translated_spreadsheet_serves_without_the_apostrophes_that_guard_its_cells():
    Path("a.csv").write_text("source,translation,flags\n'- Go,'- Los,\n'Tis so,'S ist so,\n")
    memory = load_memory("a.csv", Languages.of("en", "de"))
    assert (memory.get("- Go"), memory.get("'Tis so")) == ("- Los", "'S ist so")


def test_a_file_that_gives_nothing_is_named(caplog):
    Path("a.csv").write_text("Go\nStop\n")
    load_memory("a.csv", Languages.of("en", "de"))
    assert "a.csv has no finished translations" in caplog.text


def test_a_memory_is_read_without_the_formats_of_documents():
    Path("a.po").write_text('msgid "Go"\nmsgstr "Los"\n')
    program = (
        "import sys; from hf_lengthreward.text.memory import Languages, load_memory; "
        "print(load_memory('a.po', Languages()).get('Go'), [name for name in sys.modules if '.documents' in name])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "Los []\n"
