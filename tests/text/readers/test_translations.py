import json

import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.pairs import read_translations

TEXTS = ['Er sagte "text": {ja}', "", "Grüße"]
RECORDS = [{"line": n, "source": "s", "text": text, "n_best": [{"text": "other"}]} for n, text in enumerate(TEXTS, 1)]


@pytest.fixture
def read(tmp_path):
    def read(text, name="out", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_translations(str(tmp_path / name), **options)

    return read


@pytest.mark.parametrize("style", [{}, {"separators": (",", ":")}, {"separators": (" , ", " : ")}, {"indent": 2}])
@pytest.mark.parametrize("keys", [("line", "source", "text"), ("n_best", "text", "line"), ("text",)])
def test_records_are_read_in_any_key_order_and_spacing(read, style, keys):
    records = [{key: record[key] for key in keys} for record in RECORDS]
    stream = "\n".join(json.dumps(record, **style) for record in records)
    assert read(stream) == read(f"\n{stream}\n\n") == read(json.dumps(records, **style)) == TEXTS
    assert read(stream + "\n{damaged", limit=2) == TEXTS[:2]


@pytest.mark.parametrize("first", ["{name} is here", '{"answer": 1}', "[music]", "", 'the "text": here'])
def test_text_that_resembles_json_is_text(read, first):
    assert read(f"{first}\nsecond\n") == [first, "second"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("out", '{"text": "a"}\n{"text": "b\n{"text": "c"}\n', "line 2: .* damaged"),
        ("out", '{"text": "a"}\n\n{"line": 2}\n', 'line 3: .* under "text"'),
        ("out.jsonl", '{"translation": "a"}\n', 'line 1: .* under "text"'),
    ],
)
def test_a_record_with_no_text_is_refused(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name)
