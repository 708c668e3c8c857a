import os
import shutil
import subprocess
from pathlib import Path

import pytest

from hf_lengthreward.core.atomic import BACKUPS, write_atomically


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {path.name: path.read_text() for path in Path().rglob("*") if path.is_file() and path.name != ".gitignore"}


def test_our_own_file_is_replaced_with_no_copy():
    write_atomically("out", "one"), write_atomically("out", "two")
    assert files() == {"out": "two"}


def test_a_file_that_we_did_not_write_is_copied_to_a_free_hidden_name():
    Path(BACKUPS).mkdir(), Path("out").write_text("theirs"), Path(BACKUPS, "out.bak").write_text("older")
    Path("out").chmod(0o600)
    write_atomically("out", "ours")
    assert files() == {"out": "ours", "out.bak": "older", "out.bak.2": "theirs"}
    assert Path(BACKUPS, "out.bak.2").stat().st_mode == Path("out").stat().st_mode


def test_a_change_is_seen_even_if_the_size_and_the_time_are_as_they_were():
    write_atomically("out", "one")
    before = os.stat("out")
    Path("out").write_text("won")
    os.utime("out", ns=(before.st_atime_ns, before.st_mtime_ns))
    write_atomically("out", "two")
    assert files() == {"out": "two", "out.bak": "won"}


def test_the_same_bytes_are_not_copied_twice():
    for new in ("theirs", "one", "two"):
        Path("out").write_text("theirs")
        write_atomically("out", new)
    assert files() == {"out": "two", "out.bak": "theirs"}


def test_a_persons_file_stays_theirs_when_we_have_edited_it():
    Path("out").write_text("theirs")
    write_atomically("out", "theirs, and more", is_edit=True)
    Path(BACKUPS, "out.bak").unlink()
    write_atomically("out", "ours")
    assert files() == {"out": "ours", "out.bak": "theirs, and more"}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_does_not_see_the_copies():
    Path("out").write_text("theirs")
    assert write_atomically("out", "ours").read_text() == "theirs"
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], text=True) == "?? out\n"


@pytest.mark.skipif(os.name == "nt", reason="its times are too coarse")
@pytest.mark.parametrize("text", "abcde")
def test_the_time_of_our_file_is_not_in_the_future_and_hardly_in_the_past(text):
    Path("before").touch(), write_atomically("out", text), Path("after").touch()
    before, ours, after = (os.stat(name).st_mtime_ns for name in ("before", "out", "after"))
    assert before - 10**7 < ours <= after
