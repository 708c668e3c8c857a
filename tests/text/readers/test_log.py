from contextlib import closing

import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.log import Log


def test_what_a_crash_left_stays_until_the_next_append(tmp_path):
    (path := tmp_path / "log").write_bytes(b"one\nhalf of tw")
    with closing(Log(path, 4)) as log:
        assert (b"".join(log.blocks()), path.read_bytes()) == (b"one\n", b"one\nhalf of tw")
        log.append(b"two\n")
        assert (b"".join(log.blocks(4)), log.size) == (b"two\n", 8)
    assert path.read_bytes() == b"one\ntwo\n"


def test_a_file_that_was_cut_short_is_not_filled_up(tmp_path):
    (path := tmp_path / "log").write_bytes(b"on")
    with closing(Log(path, 4)) as log, pytest.raises(InputError, match="cut short"):
        log.append(b"two\n")
    assert path.read_bytes() == b"on"
