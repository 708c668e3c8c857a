import gzip
import json
import os
from pathlib import Path

import pytest

import hf_lengthreward as hlr
from hf_lengthreward.apps.cli import resources
from hf_lengthreward.text import translator as translator_module
from tests.documents.formats.test_subtitles import srt
from tests.stub import Stub
from tests.tiny import tiny_texts

TEXTS = tiny_texts(6)
FILES = {
    "in.srt": srt(*TEXTS, step=9),
    "in.pot": "".join(f'msgid "{text}"\nmsgstr ""\n\n' for text in TEXTS),
    "in.json": json.dumps({"menu": dict(zip("abcdef", TEXTS, strict=True))}, indent=1),
    "in.csv": "id,source,max\n" + "".join(f"{n},{text},{1 + n}\n" for n, text in enumerate(TEXTS)),
}


@pytest.fixture
def translate(cli, model_folder):
    for name, text in FILES.items():
        Path(name).write_text(text)
    return lambda options: cli("translate --max-new-tokens 8 --model", model_folder, options)


@pytest.mark.parametrize(
    ("name", "flags", "options", "place"),
    [
        ("in.srt", "--max-line-chars 5 --max-lines 1", {"max_line_chars": 5, "max_lines": 1}, "cue "),
        ("in.pot", "--max-chars 1", {"max_chars": 1}, "msgid 'w"),
        ("in.json", "--max-ratio 0.01", {"max_ratio": 0.01}, "key menu."),
        ("in.csv", "--format csv --max-chars-column max", {"max_chars_column": "max"}, "row "),
    ],
)
def test_the_command_and_the_call_write_the_same_document(translate, model_folder, name, flags, options, place):
    run = translate(f"--input {name} --output out.gz --chunk-lines 4 {flags}")
    translator = hlr.Translator(*hlr.load_model(model_folder), max_new_tokens=8)
    flagged = hlr.translate_file(translator, name, "called", **options)
    assert gzip.decompress(Path("out.gz").read_bytes()) == Path("called").read_bytes() != FILES[name].encode()
    over = [place for place, flags in flagged.items() if "over_budget" in flags]
    assert run.status == 0 and over[0].startswith(place) and f"length budget): {', '.join(over)}\n" in run.err
    assert sorted(os.listdir()) == sorted(
        [*FILES, "out.gz", "called", *[".out.gz.sources", ".called.sources"] * (name in ("in.json", "in.csv"))]
    )


def test_an_interrupted_run_leaves_no_output_and_resumes(translate, monkeypatch):
    command, real, asked = "--input in.json --output out.json --chunk-lines 4", hlr.Translator.translate, []
    whole = translate("--input in.json --chunk-lines 4").out

    def interrupted(self, texts, **options):
        asked.append(texts)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return real(self, texts, **options)

    monkeypatch.setattr(hlr.Translator, "translate", interrupted)
    assert translate(command).status == 130 and not Path("out.json").exists()
    Path("other.json").write_text(FILES["in.json"].replace("w", "v"))
    assert "a change in the input" in translate(f"{command} --resume --input other.json").err
    assert translate(f"{command} --resume").status == 0
    assert Path("out.json").read_text() == whole and asked == [TEXTS[:4], TEXTS[4:], TEXTS[4:]]


def test_text_and_a_name_alone_keep_bare_lines(translate):
    assert len(translate("--input in.srt --format text").out.splitlines()) == FILES["in.srt"].count("\n")
    assert "add --format csv" in translate("--input in.csv --output out.csv").err
    assert len(Path("out.csv").read_text().splitlines()) == len(TEXTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--input in.json --format srt", "in.json, line 1: expected a cue's number"),
        ("--input in.srt --output in.srt", "would overwrite an input"),
        ("--input in.srt --output out.vtt", "comes out as srt"),
        ("--input in.pot --max-cps 17", "--max-cps does not apply to the format po"),
        ("--input in.csv --max-chars-column max", "needs --format csv or tsv"),
        ("--input in.csv --max-lines 1", "needs subtitles"),
        ("--input in.csv --format csv --max-chars-column width", "no column 'width'"),
        ("--input in.srt --certify", "cannot go with the limits of cues"),
        ("--input in.srt --n-best 2", "needs --format jsonl"),
    ],
)
def test_a_mistake_is_refused_before_the_model_loads(translate, monkeypatch, options, message):
    monkeypatch.setattr(resources, "load_translator", None)
    run = translate(options)
    assert run.status == 2 and message in run.err and sorted(os.listdir()) == sorted(FILES)


def test_a_model_that_fails_throughout_leaves_the_old_output(translate):
    translator = Stub(lambda _: ("", ["failed"]))
    Path("out.srt").write_text("old")
    with pytest.raises(hlr.DecodingError):
        hlr.translate_file(translator, "in.srt", "out.srt")
    assert Path("out.srt").read_text() == "old"


@pytest.mark.parametrize(
    ("flags", "options", "is_whole"),
    [
        ("", {}, False),
        ("--prefix summarize:", {"prefix": "summarize:"}, True),
        ("--truncation", {"truncation": True}, True),
        ("--target-words 5", {"target_words": 5}, True),
        ("--prefix summarize: --faithful", {"prefix": "summarize:", "faithful": True}, False),
    ],
    ids=str,
)
def test_a_summariser_takes_each_row_whole(translate, model_folder, monkeypatch, flags, options, is_whole):
    Path("in.csv").write_text("id,source\n1,The bridge is closed today. The ferry runs as usual.\n")
    real, counts = translator_module.decode_lines, []

    def counted(lines, *args):
        counts.extend(len(line.segments) for line in lines)
        return real(lines, *args)

    monkeypatch.setattr(translator_module, "decode_lines", counted)
    assert translate(f"--input in.csv --format csv {flags}").status == 0
    hlr.translate_file(hlr.Translator(*hlr.load_model(model_folder), max_new_tokens=8), "in.csv", "out", **options)
    assert counts == [1 if is_whole else 2] * 2
