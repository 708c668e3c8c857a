import json

import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.pairs import Pairs, pairs_from_dataset, read_parallel, read_translations


@pytest.fixture
def read(tmp_path):
    def read(**files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return read_parallel([tmp_path / name for name in files])

    return read


def test_unequal_files_are_refused_with_both_counts(read):
    with pytest.raises(InputError, match=r"en has 3 and .*de has 2"):
        read(en="a\nb\nc\n", de="a\nb\n")


def test_blank_lines_at_the_end_of_one_file_do_not_count(read):
    assert read(en="a\n\nb\n\n \n", de="x\n\ny") == [["a", "", "b"], ["x", "", "y"]]


@pytest.mark.parametrize("text", ["", "\n \n"])
def test_an_empty_file_is_refused(read, text):
    with pytest.raises(InputError, match="de is empty"):
        read(en="a\nb\n", de=text)


def test_a_pair_needs_a_source_and_one_of_its_references():
    assert Pairs(["a", " ", "c", "d"], [["1", "2", "", ""], ["1", "2", "3", ""]]).filled() == [0, 2]
    assert Pairs(["a", ""], []).filled() == [0]


def test_a_dataset_gives_pairs_by_column_or_by_language():
    import datasets

    features = datasets.Features(translation=datasets.Translation(["de", "en"]))
    dataset = datasets.Dataset.from_list([{"translation": {"en": "cat", "de": "Katze"}}], features)
    expected = Pairs(["cat"], [["Katze"]])
    assert pairs_from_dataset(dataset, source_lang="en", target_lang="de") == expected
    assert pairs_from_dataset(dataset.to_iterable_dataset(), source_column="en") == expected
    assert pairs_from_dataset(dataset, source_column="de", with_references=False) == Pairs(["Katze"], [])
    assert pairs_from_dataset([{"article": "cat", "highlights": "Katze", "id": "7"}]) == expected
    with pytest.raises(InputError, match=r"'translation\.de', 'translation\.en'"):
        pairs_from_dataset(dataset)
    with pytest.raises(InputError, match=r"one split .* train, test"):
        pairs_from_dataset(datasets.DatasetDict(train=dataset, test=dataset))
    with pytest.raises(InputError, match="empty"):
        pairs_from_dataset(dataset.select([]))


TEXTS = ['Er sagte "text": {ja}', "", "Grüße"]
RECORDS = [{"line": n, "source": "s", "text": text, "n_best": [{"text": "other"}]} for n, text in enumerate(TEXTS, 1)]


@pytest.fixture
def translations(tmp_path):
    def translations(text, name="out", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_translations(str(tmp_path / name), **options)

    return translations


@pytest.mark.parametrize("style", [{}, {"separators": (",", ":")}, {"separators": (" , ", " : ")}, {"indent": 2}])
@pytest.mark.parametrize("keys", [("line", "source", "text"), ("n_best", "text", "line"), ("text",)])
def test_records_are_read_in_any_key_order_and_spacing(translations, style, keys):
    records = [{key: record[key] for key in keys} for record in RECORDS]
    stream = "\n".join(json.dumps(record, **style) for record in records)
    assert (
        translations(stream) == translations(f"\n{stream}\n\n") == translations(json.dumps(records, **style)) == TEXTS
    )
    assert translations(stream + "\n{damaged", limit=2) == TEXTS[:2]


@pytest.mark.parametrize("first", ["{name} is here", '{"answer": 1}', "[music]", "", 'the "text": here'])
def test_text_that_resembles_json_is_text(translations, first):
    assert translations(f"{first}\nsecond\n") == [first, "second"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("out", '{"text": "a"}\n{"text": "b\n{"text": "c"}\n', "line 2: .* damaged"),
        ("out", '{"text": "a"}\n\n{"line": 2}\n', 'line 3: .* under "text"'),
        ("out.jsonl", '{"translation": "a"}\n', 'line 1: .* under "text"'),
    ],
)
def test_a_record_with_no_text_is_refused(translations, name, text, message):
    with pytest.raises(InputError, match=message):
        translations(text, name)
