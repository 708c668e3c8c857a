import pytest

from hf_lengthreward.errors import InputError
from recipes.classical.files import read_sentences


@pytest.mark.parametrize("text", ["a b\n\nc", "a b\r\rc\r", "a b\r\n\r\nc\r\n\x1a", "\ufeffa\tb \n \nc\x1a"])
def test_line_ends_and_marks_add_no_word_and_no_sentence(tmp_path, text):
    (tmp_path / "input").write_bytes(text.encode())
    assert read_sentences(tmp_path / "input") == [("a", "b"), (), ("c",)]


def test_binary_data_is_refused_even_if_it_is_valid_utf8(tmp_path):
    (tmp_path / "model").write_bytes(b"a header of text\n\0\0\0\0")
    with pytest.raises(InputError, match="model, line 2: this is binary data"):
        read_sentences(tmp_path / "model")
