import os
from pathlib import Path

import pytest

from hf_lengthreward import InputError, translate_file
from tests.stub import Stub

SOURCES = [("in.txt", "Go\n", "line 1"), ("in.json", '{"a": "Go"}', "key a")]


def listed(place):
    return ["place,source,translation,flags,confidence", f"{place},Go,GO,,0.900"]


@pytest.mark.parametrize(("name", "text", "place"), SOURCES)
def test_a_dash_is_standard_output(name, text, place, capfdbinary):
    Path(name).write_text(text)
    translate_file(Stub(str.upper), name, "out", review="-")
    assert capfdbinary.readouterr().out.decode("utf-8-sig").splitlines() == listed(place)
    assert not list(Path().glob("-*"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize(("name", "text", "place"), SOURCES)
def test_a_pipe_is_written_to_and_not_replaced(name, text, place):
    Path(name).write_text(text)
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        translate_file(Stub(str.upper), name, "out", review="pipe")
        assert reader.read().decode("utf-8-sig").splitlines() == listed(place)
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize(("review", "warns"), [("r.xlsx", True), ("r.jsonl", True), ("r.tsv.gz", False), ("r", False)])
def test_a_name_that_promises_another_format_gets_a_warning(review, warns, caplog):
    Path("in.txt").write_text("Go\n")
    translate_file(Stub(str.upper), "in.txt", "out", review=review)
    assert (f"{review} is a CSV file" in caplog.text) == warns


@pytest.mark.parametrize("review", ["out.partial", "out.partial.json", ".out.sources"])
def test_a_review_may_not_be_one_of_the_outputs_own_files(review):
    Path("in.json").write_text('{"a": "Go"}')
    with pytest.raises(InputError, match="would overwrite"):
        translate_file(Stub(), "in.json", "out", review=review)


def test_a_missing_input_leaves_no_folder_behind():
    with pytest.raises(InputError, match=r"cannot read in\.txt"):
        translate_file(Stub(), "in.txt", "new/out", review="review.csv")
    assert os.listdir() == []
