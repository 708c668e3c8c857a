import csv
import json
import os
from pathlib import Path

import numpy as np
import polib
import pytest

from hf_lengthreward import InputError, Translator, load_model, translate_file
from hf_lengthreward.apps.cli.main import main
from tests.apps.cli.conftest import model_folder  # noqa: F401 (a fixture)
from tests.stub import Stub
from tests.tiny import tiny_texts

TEXTS = tiny_texts(6)
FILES = {"txt": "\n".join(TEXTS), "json": json.dumps(dict(zip("abcdef", TEXTS, strict=True)))}


@pytest.mark.parametrize("suffix", FILES)
@pytest.mark.parametrize("resumed_by", ["Python", "the command"])
def test_a_call_that_was_interrupted_is_resumed(model_folder, monkeypatch, suffix, resumed_by):  # noqa: F811
    Path(source := f"in.{suffix}").write_text(FILES[suffix])
    translator, real, asked = Translator(*load_model(model_folder), max_new_tokens=6), Translator.translate, []
    translate_file(translator, source, "whole", chunk_lines=4, review="whole.csv")

    def interrupted(self, texts, **options):
        asked.append(texts)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return real(self, texts, **options)

    monkeypatch.setattr(Translator, "translate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        translate_file(translator, source, "out", chunk_lines=4, review="out.csv")
    if resumed_by == "Python":
        translate_file(translator, source, "out", chunk_lines=4, review="out.csv", resume=True)
    else:
        options = "--max-new-tokens 6 --output out --chunk-lines 4 --review out.csv --resume"
        assert main(f"translate --model {model_folder} --input {source} {options}".split()) == 0
    assert asked == [TEXTS[:4], TEXTS[4:], TEXTS[4:]] and not [name for name in os.listdir() if "partial" in name]
    assert all(Path(f"out{end}").read_bytes() == Path(f"whole{end}").read_bytes() for end in ("", ".csv"))


@pytest.mark.parametrize("added", ["", ', "c": "Found now"'])
def test_a_journal_of_version_2_resumes_even_if_the_file_now_gives_other_texts(added):
    for name in ("partial", "partial.json"):
        Path(f"out.{name}").write_bytes(Path(__file__).with_name(f"journal_v2.{name}").read_bytes())
    Path("in.json").write_text('{"a": "Open it", "b": "Close it"' + added + "}")
    translate_file(stub := Stub(str.upper), "in.json", "out", chunk_lines=1, resume=True)
    assert stub.asked == ["Close it", "Found now"][: 1 + bool(added)]
    assert Path("out").read_text().startswith('{"a": "Öffnen", "b": "CLOSE IT"')


@pytest.mark.parametrize(
    ("name", "text", "places"),
    [("in.txt", "Go\n\n=Stop\n", ["line 3", "line 1"]), ("in.json", '["Go", "=Stop"]', ["key [1]", "key [0]"])],
)
def test_the_review_lists_the_worst_first_as_text(name, text, places):
    Path(name).write_text(text)
    stub = Stub(lambda text: (text.upper(), ["short"] * ("Stop" in text)))
    assert translate_file(stub, name, "out", review="review.csv") == {places[0]: ("short",)}
    assert list(csv.reader(Path("review.csv").read_text("utf-8-sig").splitlines())) == [
        ["place", "source", "translation", "flags", "confidence"],
        [places[0], "'=Stop", "'=STOP", "short", "0.100"],
        [places[1], "Go", "GO", "", "0.900"],
    ]
    with pytest.raises(InputError, match="would overwrite an input"):
        translate_file(stub, name, "out", review=name)


def test_a_spreadsheet_can_carry_the_confidence_and_keeps_a_last_column_with_no_name():
    Path("in.csv").write_text("id,source,\n1,Go,a note\n2,Stop,\n")
    translate_file(Stub(str.upper), "in.csv", "out.csv", confidence_column=True)
    assert (
        Path("out.csv").read_text()
        == "id,source,,translation,flags,confidence\n1,Go,a note,GO,,0.900\n2,Stop,,STOP,,0.900\n"
    )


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


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_each_line_gets_its_own_limit_in_every_chunk(kind):
    Path("in.txt").write_text("a\nb\nc\n")
    translate_file(stub := Stub(), "in.txt", "out", max_chars=kind([5, 6, 7]), chunk_lines=2)
    assert stub.limits == [5, 6, 7]
