import errno
import gzip
import json
import os
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from hf_lengthreward.core.atomic import BACKUPS, write_atomically
from hf_lengthreward.documents.output import FileOutput, StreamOutput, check_output
from hf_lengthreward.errors import InputError


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def unfinished(path="out"):
    with closing(FileOutput(path)) as output:
        output.require({"beam": 4})
        output.write(["eins", "zwei"], {"lines": 2})


def finish(path="out", **options):
    with closing(FileOutput(path, **options)) as output:
        output.require({"beam": 4})
        output.write(["drei"], None)
        output.finish()


def test_the_output_gets_its_name_only_when_it_is_whole():
    Path("out").write_text("older\n")
    unfinished()
    assert (Path("out").read_text(), Path("out.partial").read_text()) == ("older\n", "eins\nzwei\n")
    finish(resume=True)
    assert Path("out").read_text() == "eins\nzwei\ndrei\n"
    assert sorted(os.listdir()) == [BACKUPS, "out"] and Path(BACKUPS, "out.bak").read_text() == "older\n"


def test_a_run_can_be_resumed_twice():
    unfinished()
    with closing(FileOutput("out", resume=True)) as output:
        output.write(["und"], None)
    finish(resume=True)
    assert Path("out").read_text() == "eins\nzwei\nund\ndrei\n"


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_each_version_is_resumed(version):
    shutil.copy(Path(__file__).with_name(f"checkpoint_v{version}.json"), "out.partial.json")
    Path("out.partial").write_bytes(b"eins\nzwei\nand half of a li")
    finish(resume=True)
    assert Path("out").read_text() == "eins\nzwei\ndrei\n"


@pytest.mark.parametrize(
    ("stored", "faithful", "split"),
    [({}, False, False), ({"--split-sentences": True}, False, True), ({"--faithful": True}, True, True)],
)
def test_a_run_of_version_1_goes_on_with_the_defaults_that_it_began_with(stored, faithful, split):
    unfinished()
    record = Path("out.partial.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 1, "identity": stored}))
    for _ in range(2):  # the second time, the checkpoint is of today's version
        with closing(FileOutput("out", resume=True)) as output:
            with pytest.raises(InputError, match="a change in --faithful"):
                output.require({"--faithful": not faithful})
            output.require({"--faithful": None, "split_sentences": None})
            assert output.checkpoint.pinned == {"faithful": faithful, "split_sentences": split}
            output.write(["mehr"], None)


def test_a_compressed_output_resumes():
    unfinished("out.gz")
    finish("out.gz", resume=True)
    assert gzip.decompress(Path("out.gz").read_bytes()) == b"eins\nzwei\ndrei\n"


def test_an_unfinished_run_is_discarded_only_on_request():
    unfinished()
    with pytest.raises(InputError, match=r"--resume.*--restart"):
        finish()
    FileOutput("out", restart=True).close()  # as when the model then fails to load
    assert Path("out.partial").read_text() == "eins\nzwei\n"
    finish(restart=True)
    assert Path("out").read_text() == "drei\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("out.partial", "eins\n", "has been changed"),
        ("out.partial", "EINS\nzwei\n", "has been changed"),
        ("out.partial.json", "{", "damaged"),
        ("out.partial.json", '{"format_version": 3}', "newer version"),
    ],
)
def test_changed_files_are_not_resumed(name, content, message):
    unfinished()
    Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        finish(resume=True)
    assert Path(name).read_text() == content


def test_two_runs_cannot_write_one_file():
    with closing(FileOutput("out")), pytest.raises(InputError, match="another run"):
        FileOutput("out", resume=True)
    assert os.listdir() == []


def test_no_text_adds_a_line():
    with closing(FileOutput("out")) as output:
        output.write(["a\nb\r\nc\u2028d\x85e", "", "f\n"], None)
        output.finish()
    assert Path("out").read_text() == "a b c d e\n\nf\n"


def test_a_link_is_followed_and_permissions_are_kept():
    Path("real").touch(0o600)
    Path("out").symlink_to("real")
    for write in (finish, lambda: write_atomically("out", "drei\n")):
        write()
        assert Path("out").is_symlink() and Path("real").read_text() == "drei\n"
        assert Path("real").stat().st_mode & 0o777 == 0o600


def test_a_failed_atomic_write_leaves_the_old_file(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically("config", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*config"):
        write_atomically("config", "new")
    assert os.listdir() == ["config"] and Path("config").read_text() == "old"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("./folder/../in", "overwrite an input"),
        ("link", "overwrite an input"),
        ("hard", "overwrite an input"),
        ("folder", "it is a folder"),
        ("new/", "it is a folder"),
        ("in/out", "Not a directory"),
        ("x" * 300, "too long"),
        ("", "empty"),
    ],
)
def test_a_bad_output_is_refused(path, message):
    Path("in").write_text("text")
    Path("folder").mkdir()
    Path("link").symlink_to("in")
    Path("hard").hardlink_to("in")
    with pytest.raises(InputError, match=message):
        check_output(path, ["in"])


def test_checking_an_output_makes_nothing():
    check_output("new/deeper/out")
    check_output("new/deeper", folder=True)
    assert os.listdir() == []


def test_a_stream_that_takes_a_few_bytes_at_a_time_gets_them_all(monkeypatch):
    taken = []
    raw = SimpleNamespace(write=lambda data: taken.append(data[:3]) or len(data[:3]), flush=lambda: None)
    monkeypatch.setattr("sys.stdout", SimpleNamespace(buffer=raw))
    StreamOutput("-").write(["one", "two"], None)
    assert b"".join(taken) == b"one\ntwo\n"
