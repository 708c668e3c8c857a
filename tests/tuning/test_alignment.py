import random

import pytest

from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.alignment import shift_warning, swap_warning
from tests.tuning.made_up import candidate, replay_of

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
