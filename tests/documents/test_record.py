import json
import shutil
import subprocess
from pathlib import Path

import pytest

from hf_lengthreward import InputError, translate_file
from tests.stub import Stub

TEXTS = {"a": "Open it", "b": "Close it", "c": "Save it"}
CHANGED = {key: f"{text} now" for key, text in TEXTS.items()}
RECORD = Path(".de.json.sources")


def update(texts):
    Path("en.json").write_text(json.dumps(texts, indent=1))
    flags = translate_file(stub := Stub(str.upper, "en", "de"), "en.json", "de.json", update=True)
    return stub.asked, flags


def test_a_record_of_version_2_opens_whole():
    """It has a conflict for a, an earlier version of b, and a failure for c."""
    shutil.copy(Path(__file__).with_name("sources_v2.jsonl"), RECORD)
    Path("de.json").write_text('{"a": "Auf", "b": "CLOSE IT", "c": "Save it now"}')
    assert update(CHANGED) == (["Close it now", "Save it now"], {"key a": ("conflict",), "key b": ("conflict",)})


def test_a_restored_output_is_listed_until_it_is_edited():
    update(TEXTS)
    older = Path("de.json").read_text()
    update(TEXTS | {"b": "Shut it"}), update(TEXTS | {"b": "Lock it"})
    Path("de.json").write_text(older)
    for asked in (["Lock it"], []):
        assert update(TEXTS | {"b": "Lock it"}) == (asked, {"key b": ("conflict",)})
    Path("de.json").write_text(older.replace("CLOSE IT", "Sperren"))
    assert update(TEXTS | {"b": "Lock it"}) == ([], {})


@pytest.mark.parametrize("damage", ['{"key": "b", "sour', "[1]", '{"key": "b", "source": 1}', "\0"])
def test_a_damaged_line_costs_only_its_own_key(damage, caplog):
    update(TEXTS)
    lines = RECORD.read_text().splitlines()
    assert lines == sorted(lines) and len(lines) == 1 + len(TEXTS)
    RECORD.write_text("\r\n".join([*lines[:2], damage, *lines[3:]]))
    assert update(CHANGED)[0] == ["Open it now", "Save it now"] and "1 damaged line(s), from line 3" in caplog.text


def test_a_record_of_version_1_that_git_could_not_merge_is_read(caplog):
    text = Path(__file__).with_name("sources_v1.json").read_text()
    RECORD.write_text(text.replace(' "input"', '<<<<<<< ours\n "input": "1",\n=======\n "input"'))
    Path("de.json").write_text('{"a": "Auf", "b": "Zu"}')
    assert update({"a": "Open it", "b": "Shut it"})[0] == ["Shut it"] and "damaged" not in caplog.text


def test_a_record_from_a_later_release_is_refused():
    update(TEXTS)
    RECORD.write_text('{"format_version": 3}\n')
    with pytest.raises(InputError, match="newer version"):
        update(TEXTS)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize(("keys", "is_clean"), [(("a1", "b1"), True), (("d", "e"), False)])
def test_two_branches_can_each_add_a_key(keys, is_clean):
    sides = []
    for added in ({keys[0]: "Left"}, {}, {keys[1]: "Right"}):
        RECORD.unlink(missing_ok=True), Path("de.json").unlink(missing_ok=True)
        update(TEXTS | added)
        sides.append(shutil.copy(RECORD, f"side{len(sides)}"))
    merged = subprocess.run(["git", "merge-file", "-p", *sides], capture_output=True, check=False)
    RECORD.write_bytes(merged.stdout)
    texts = TEXTS | dict(zip(keys, ("Left", "Right"), strict=True))
    Path("de.json").write_text(json.dumps({key: text.upper() for key, text in texts.items()}))
    asked, flags = update(texts | dict(zip(keys, ("Up", "Down"), strict=True)))
    assert (merged.returncode == 0, asked, flags) == (is_clean, ["Up", "Down"], {})
