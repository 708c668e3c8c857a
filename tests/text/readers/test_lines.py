import bz2
import codecs
import gzip
import lzma
import os
import random
import sys

import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.lines import MAX_LINE_CHARS, read_lines, read_text, text_encoding

LINES = ["Grüße aus Köln", "", "第二行 😀", "  indented", "last"]
MARKS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
}


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "text").write_bytes(data)
        return read_lines(tmp_path / "text", **options)

    return read


def saved_at_random(rng):
    """Random lines, and the bytes of one of the ways to save them."""
    end = rng.choice(["\n", "\r\n", "\r"])
    letters = "ab äß語😀\t\"'\u2028\u2029\x85\x0c\x0b\x1c" + ("" if end == "\r" else "\r")
    lines = ["".join(rng.choices(letters, k=rng.randrange(8))).rstrip("\r") for _ in range(rng.randint(2, 12))]
    encoding = rng.choice(list(MARKS))
    text = end.join(lines) + (end if not lines[-1] or rng.random() < 0.5 else "")
    data = (b"" if encoding == "utf-8" and rng.random() < 0.5 else MARKS[encoding]) + text.encode(encoding)
    return lines, rng.choice([bytes, bytes, gzip.compress, bz2.compress])(data)


def test_every_way_of_saving_gives_the_same_lines(read):
    rng = random.Random(0)
    for _ in range(600):
        lines, data = saved_at_random(rng)
        assert read(data) == lines, data


def test_a_pipe_gives_the_same_lines(monkeypatch):
    rng = random.Random(1)
    for _ in range(600):
        lines, data = saved_at_random(rng)
        near, far = os.pipe()
        os.write(far, data)
        os.close(far)
        with open(near) as pipe:
            monkeypatch.setattr(sys, "stdin", pipe)
            assert read_lines("-") == lines, data


def test_random_bytes_are_read_or_refused_but_never_crash(read):
    rng, outcomes = random.Random(2), set()
    for _ in range(400):
        data = bytearray(saved_at_random(rng)[1])
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            "".join(read(bytes(data[: rng.choice([None, rng.randrange(len(data))])]))).encode()
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_line_ends_that_fall_between_two_blocks_count_once(read, end):
    lines = ["x" * (2**16 - 1), *["y" * 1000] * 1200]
    assert read((end.join(lines) + end).encode()) == lines


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("given", [None, "UTF-16"])
def test_utf16_needs_no_mark(read, encoding, given):
    assert read("\r\n".join(LINES).encode(encoding), encoding=given) == LINES


def test_xz_is_read(read):
    assert read(lzma.compress("\n".join(LINES).encode())) == LINES


@pytest.mark.parametrize("level", range(1, 10))
def test_bzip2_is_read_at_every_level(read, level):
    assert read(bz2.compress("\n".join(LINES).encode(), level)) == LINES


def test_the_content_decides_the_compression(tmp_path):
    (tmp_path / "unpacked.gz").write_text("a\nb\n")
    assert read_lines(tmp_path / "unpacked.gz") == ["a", "b"]


def test_utf16_that_starts_in_another_script_needs_its_mark_or_its_name(read):
    data = "Привет, мир\nДа\n".encode("utf-16-le")
    for given in (None, "utf-16"):
        with pytest.raises(InputError, match=r"utf-16-le.*--encoding"):
            read(data, encoding=given)
    assert read(data, encoding="utf-16-le") == ["Привет, мир", "Да"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["ä\r\nb\n\nc\rd", "ä\rb\r"])
def test_a_whole_text_keeps_its_line_ends(tmp_path, encoding, text):
    (tmp_path / "t").write_bytes(text.encode(encoding))
    assert (read_text(tmp_path / "t"), text_encoding(tmp_path / "t")) == (text, encoding)


def test_a_whole_text_has_a_limit_and_names_a_bad_line(tmp_path):
    (tmp_path / "t").write_bytes(b"a\r\nb\nK\xf6ln")
    with pytest.raises(InputError, match="line 3: not valid utf-8"):
        read_text(tmp_path / "t")
    with pytest.raises(InputError, match="limit of 4 characters"):
        read_text(tmp_path / "t", max_chars=4)


def test_marks_of_joined_files_are_dropped(read):
    assert read("a\n".encode("utf-8-sig") + "b\n".encode("utf-8-sig")) == ["a", "b"]


def test_bad_bytes_are_named_by_file_line_and_option(read):
    data = b"fine\n" * 30_000 + "Köln\n".encode("cp1252")
    with pytest.raises(InputError, match=r"text, line 30001: not valid utf-8.*--encoding"):
        read(data)
    assert read(data, encoding="cp1252")[-1] == "Köln"


def test_a_character_cut_in_half_at_the_end_is_refused(read):
    with pytest.raises(InputError, match="line 2: not valid utf-16"):
        read("a\nb".encode("utf-16")[:-1])


def test_a_mark_wins_over_the_given_encoding(read):
    assert read("Köln".encode("utf-8-sig"), encoding="cp1252") == ["Köln"]


def test_utf8_read_as_another_encoding_warns(read, caplog):
    read("Köln und Bonn\n".encode(), encoding="cp1252")
    assert "looks like UTF-8" in caplog.text
    caplog.clear()
    read("Köln und Bonn\n".encode("cp1252"), encoding="cp1252")
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["latin-99", "base64", "rot13", "idna", "punycode"])
def test_what_is_no_text_encoding_is_refused(read, encoding):
    with pytest.raises(InputError, match="unknown encoding"):
        read(b"text\n", encoding=encoding)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(random.Random(0).randbytes(500).hex().encode())[:-20], "cut short"),
        (b"PK\x03\x04" + b"\0" * 30, "save it as CSV or text"),
        (b"a\n" + b"x" * (MAX_LINE_CHARS + 1) + b"\n", "line 2: over the limit of 1,000,000"),
        (gzip.compress(b"x" * 20 * MAX_LINE_CHARS, 1), "line 1: over the limit"),
    ],
    ids=["cut gzip", "zip", "long line", "endless line"],
)
def test_unreadable_files_are_refused_with_the_cause(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_a_line_at_the_limit_is_read(read):
    assert list(map(len, read(b"x" * MAX_LINE_CHARS + b"\r\ny"))) == [MAX_LINE_CHARS, 1]


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_lines(tmp_path / "missing")
    with pytest.raises(InputError, match="directory"):
        read_lines(tmp_path)


def test_a_cr_only_file_may_end_with_the_lf_that_an_editor_adds(tmp_path):
    (tmp_path / "mac.txt").write_bytes(b"one\rtwo\rthree\n")
    assert read_lines(tmp_path / "mac.txt") == ["one", "two", "three"]


def test_an_accent_at_the_very_end_is_no_sign_of_utf8(tmp_path, caplog):
    (path := tmp_path / "in").write_bytes(b"w5,w\xe9\n")
    assert read_lines(path, encoding="cp1252") == ["w5,wé"] and not caplog.text
