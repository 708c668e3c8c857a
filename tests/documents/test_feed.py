import random
import threading

import pytest

from hf_lengthreward.documents.worker import MAX_CHUNK_CHARS, Feed, chunks
from hf_lengthreward.errors import InputError


def test_chunks_keep_every_line_in_order_within_the_limit():
    rng = random.Random(0)
    for _ in range(200):
        lines, limit = [rng.choice([None, "", *"abcdefgh"]) for _ in range(rng.randrange(300))], rng.randint(1, 40)
        groups = list(chunks(lines, limit))
        assert [line for group in groups for line in group] == [line for line in lines if line is not None]
        assert all(0 < len(group) <= limit for group in groups)


def test_chunks_grow_to_the_limit_and_long_lines_end_them_early():
    assert list(map(len, chunks(["a"] * 500, 150))) == [32, 64, 128, 150, 126]
    assert list(map(len, chunks(["a" * (MAX_CHUNK_CHARS // 2)] * 5, 150))) == [2, 2, 1]


def test_a_pause_in_a_pipe_ends_a_chunk():
    answered = threading.Event()

    def typed():
        yield "first"
        yield "second" if answered.wait(30) else "too late"

    groups = chunks(Feed.from_pipe(typed(), "pipe").lines, 100)
    assert next(groups) == ["first"]
    answered.set()
    assert list(groups) == [["second"]]


def test_the_digest_tells_where_lines_end():
    assert Feed.from_file(lambda: ["a\nb", "c"], "f").digest != Feed.from_file(lambda: ["a", "b\nc"], "f").digest


def test_a_file_that_changes_during_the_run_is_refused():
    versions = iter([["a", "b"], ["a", "c"]])
    feed = Feed.from_file(lambda: next(versions), "input")
    with pytest.raises(InputError, match="input changed"):
        list(feed.lines)
