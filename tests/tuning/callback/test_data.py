from itertools import cycle

import pytest
import torch
from datasets import Dataset

from hf_lengthreward import InputError
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.trainer import tuning_pairs
from tests.tiny import PAD, tiny_tokenizer

from .training import REFERENCES, SOURCES, tokenised

PAIRS = list(zip(SOURCES, REFERENCES, strict=True))


def padded():
    batch = tiny_tokenizer()(SOURCES, text_target=REFERENCES, padding=True, return_tensors="pt")
    labels = torch.where(batch["labels"] == PAD, -100, batch["labels"])
    return [{"input_ids": ids, "labels": row} for ids, row in zip(batch["input_ids"], labels, strict=True)]


def read(data, references=None, limit=None, prefix="", **columns):
    return tuning_pairs(data, references, tiny_tokenizer(), limit, prefix, **columns)


@pytest.mark.parametrize(
    "make",
    [
        lambda: read(SOURCES, REFERENCES),
        lambda: read(SOURCES, [REFERENCES]),
        lambda: read(PAIRS),
        lambda: read(iter(PAIRS)),
        lambda: read(Dataset.from_dict({"a": SOURCES, "b": REFERENCES}), source_column="a", reference_column="b"),
        lambda: read([{"translation": {"fr": r, "en": s}} for s, r in PAIRS], source_lang="en", target_lang="fr"),
        lambda: read(tokenised(SOURCES, REFERENCES)),
        lambda: read(tokenised(SOURCES, REFERENCES).to_iterable_dataset()),
        lambda: read(tokenised([f"w7 w8 {source}" for source in SOURCES], REFERENCES), prefix="w7 w8 "),
        lambda: read(padded()),
    ],
)
def test_every_form_of_the_data_gives_the_same_pairs(make):
    assert make() == Pairs(SOURCES, [REFERENCES])


def test_a_slice_is_spread_over_the_whole_set():
    assert read(SOURCES, REFERENCES, limit=3) == read(padded(), limit=3) == read([PAIRS[0], PAIRS[2], PAIRS[4]])


def test_an_endless_stream_gives_a_slice():
    assert len(read(cycle(PAIRS))) == 1000


def test_unknown_tokens_stay_in_the_source():
    assert read(tokenised(["w5 ??? w6"], ["w7"])).sources == ["w5 <unk> w6"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("dev.en", "not the string 'dev.en'"),
        ({"train": [], "test": []}, "one dataset, not all of train, test"),
        ([], "empty"),
        ([{"input_ids": [5, 1]}], "needs `labels`"),
        ([(1, 2)], "pairs of texts"),
        ([("w4", "w5"), ("w6",)], "pairs of texts"),
    ],
)
def test_unusable_data_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)
