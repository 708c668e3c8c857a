import os
from pathlib import Path

import pytest

from hf_lengthreward.core.atomic import write_atomically


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {name: Path(name).read_text() for name in os.listdir()}


def test_our_own_file_is_replaced_with_no_copy():
    write_atomically("out", "one"), write_atomically("out", "two")
    assert files() == {"out": "two"}


def test_a_file_that_we_did_not_write_is_copied_to_a_free_hidden_name():
    Path("out").write_text("theirs"), Path("out.bak").write_text("a"), Path(".out.bak").write_text("b")
    Path("out").chmod(0o600)
    write_atomically("out", "ours")
    assert files() == {"out": "ours", "out.bak": "a", ".out.bak": "b", ".out.bak.2": "theirs"}
    assert Path(".out.bak.2").stat().st_mode == Path("out").stat().st_mode


def test_a_change_is_seen_even_if_the_size_and_the_time_are_as_they_were():
    write_atomically("out", "one")
    before = os.stat("out")
    Path("out").write_text("won")
    os.utime("out", ns=(before.st_atime_ns, before.st_mtime_ns))
    write_atomically("out", "two")
    assert files() == {"out": "two", ".out.bak": "won"}


def test_the_same_bytes_are_not_copied_twice():
    for new in ("theirs", "one", "two"):
        Path("out").write_text("theirs")
        write_atomically("out", new)
    assert files() == {"out": "two", ".out.bak": "theirs"}


def test_a_persons_file_stays_theirs_when_we_have_edited_it():
    Path("out").write_text("theirs")
    write_atomically("out", "theirs, and more", is_edit=True)
    os.remove(".out.bak")
    write_atomically("out", "ours")
    assert files() == {"out": "ours", ".out.bak": "theirs, and more"}
