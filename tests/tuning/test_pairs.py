import random
from itertools import cycle

import pytest
import torch
from datasets import Dataset

from hf_lengthreward import InputError
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.pairs import shift_warning, swap_warning
from hf_lengthreward.tuning.tasks import pairs_by_task
from tests.tiny import PAD, tiny_tokenizer
from tests.tuning.callback.training import REFERENCES, SOURCES, tokenised
from tests.tuning.made_up import candidate, replay_of

PAIRS = list(zip(SOURCES, REFERENCES, strict=True))


def padded():
    batch = tiny_tokenizer()(SOURCES, text_target=REFERENCES, padding=True, return_tensors="pt")
    labels = torch.where(batch["labels"] == PAD, -100, batch["labels"])
    return [{"input_ids": ids, "labels": row} for ids, row in zip(batch["input_ids"], labels, strict=True)]


def by_task(data, references=None, limit=None, prefix="", **options):
    return pairs_by_task(data, references, limit, tiny_tokenizer(), None, prefix, **options)


def read(*data, **options):
    (pairs,) = by_task(*data, **options).values()
    return pairs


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


def test_each_prefix_of_a_large_set_in_which_they_alternate_gets_its_own_pairs():
    prefixes = ["translate English to German: ", "summarize: "]
    found = by_task([(f"{prefixes[i % 2]}text {i}", f"{i % 2}") for i in range(1000)], limit=10)
    assert {task: pairs.references for task, pairs in found.items()} == {
        (("prefix", prefix),): [[str(place)] * 10] for place, prefix in enumerate(prefixes)
    }
    assert all(source.startswith("text") for pairs in found.values() for source in pairs.sources)


@pytest.mark.parametrize(
    "sources", [["Anna: hi", "Bob: hi"] * 3, ["summarize: a"] * 4, ["note: a", "tip: b"] * 2 + ["plain words"] * 5]
)
def test_words_before_a_colon_are_otherwise_part_of_the_text(sources):
    assert by_task(sources, sources) == {(): Pairs(sources, [sources])}


def test_an_endless_stream_gives_a_slice():
    assert len(read(cycle(PAIRS), limit=1000)) == 1000


def test_a_length_ratio_takes_only_the_references_that_are_named():
    rows = [{"source": source, "target": reference} for source, reference in PAIRS]
    for data in (PAIRS, rows, padded()):
        assert read(data, length_ratio=1.2) == Pairs(SOURCES, [])
    named = [read(SOURCES, REFERENCES, length_ratio=1.2), read(rows, length_ratio=1.2, reference_column="target")]
    assert named == [Pairs(SOURCES, [REFERENCES])] * 2


def test_unknown_tokens_stay_in_the_source():
    assert read(tokenised(["w5 ??? w6"], ["w7"])).sources == ["w5 <unk> w6"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("dev.en", "not 'dev.en'"),
        ({"train": [], "test": []}, "one split of the dataset, not all of train, test"),
        ([], "no sources"),
        ([{"input_ids": [5, 1]}], "needs `labels`"),
        ([(1, 2)], "pairs of texts"),
        ([("w4", "w5"), ("w6",)], "pairs of texts"),
    ],
)
def test_unusable_data_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


ENGLISH, GERMAN = "The old bridge was closed for repairs.", "Die alte Brücke war wegen Bauarbeiten gesperrt."


def parallel(seed, count=300):
    rng = random.Random(seed)
    lengths = [rng.randint(10, 200) for _ in range(count)]
    return ["s" * n for n in lengths], ["r" * round(n * rng.uniform(0.9, 1.4)) for n in lengths]


@pytest.mark.parametrize("seed", range(5))
def test_aligned_files_and_files_of_unrelated_lengths_raise_no_warning(seed):
    sources, references = parallel(seed)
    assert shift_warning(Pairs(sources, [references])) is None
    assert shift_warning(Pairs(sources, [parallel(seed + 10)[1]])) is None  # summaries, say


def test_a_shift_is_found_with_its_direction_and_place():
    sources, references = parallel(0)
    assert "line 1: " in shift_warning(Pairs(sources, [["title", "", *references[:-2]]]))
    assert "line n + 2" in shift_warning(Pairs(sources, [["title", "", *references[:-2]]]))
    late = shift_warning(Pairs(sources, [[*references[:150], *references[151:], "end"]]))
    assert "line 151" in late and "line n - 1" in late


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [(ENGLISH, GERMAN, None), (GERMAN, ENGLISH, "swapped"), (GERMAN, GERMAN, "the same texts")],
)
def test_swapped_files_show_in_outputs_that_copy_the_source(source, reference, message):
    warning = swap_warning(replay_of([[candidate("Die alte Brücke war gesperrt.", -1)]], [reference], [source]))
    assert warning is None if message is None else message in warning
