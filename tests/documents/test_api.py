import csv
import json
import os
from pathlib import Path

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


def test_a_journal_of_version_2_resumes():
    for name in ("partial", "partial.json"):
        Path(f"out.{name}").write_bytes(Path(__file__).with_name(f"journal_v2.{name}").read_bytes())
    Path("in.json").write_text('{"a": "Open it", "b": "Close it"}')
    translate_file(stub := Stub(str.upper), "in.json", "out", chunk_lines=1, resume=True)
    assert (stub.asked, Path("out").read_text()) == (["Close it"], '{"a": "Öffnen", "b": "CLOSE IT"}')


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
