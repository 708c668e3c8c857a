import random

import pytest

from hf_lengthreward.core.engine.scheduler import TOKENS_PER_SENTENCE, make_batches, run_in_batches, share_batches
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.search.strategy import Cap, Request
from tests.tiny import tiny_model


def random_sources(seed, longest):
    generator = random.Random(seed)
    return [
        tuple(generator.choices(range(3), k=generator.randint(1, longest))) for _ in range(generator.randint(0, 99))
    ]


def requests(sources):
    return [Request(source=source, prompt=(0,), cap=Cap(9), end_tokens=(1,)) for source in sources]


def batches_of(sources, size):
    return [[sources[place] for place in batch] for batch in make_batches(requests(sources), size)]


def test_batches_hold_each_source_once_sorted_by_length_and_within_both_sizes():
    for seed in range(50):
        sources = random_sources(seed, 400)
        batches = batches_of(sources, 6)
        flat = [source for batch in batches for source in batch]
        assert sorted(flat) == sorted(sources)
        assert list(map(len, flat)) == sorted(map(len, flat), reverse=True)
        assert all(len(batch) <= 6 and len(batch) * len(batch[0]) <= 6 * TOKENS_PER_SENTENCE for batch in batches)
        assert batches_of(sources[::-1], 6) == batches


def test_short_sources_fill_their_batches():
    assert [len(batch) for batch in batches_of([(i,) for i in range(10)], 4)] == [4, 4, 2]


def test_ranks_get_whole_batches_and_differ_by_at_most_one_batch_of_tokens():
    for seed in range(50):
        sources = random_sources(seed, 60)
        batches = make_batches(requests(sources), 4)
        shares = share_batches(requests(sources), batches, 3)
        assert sorted(batch for share in shares for batch in share) == sorted(batches)
        loads = [sum(len(sources[i]) for batch in share for i in batch) for share in shares]
        assert max(loads) - min(loads) <= max((sum(len(sources[i]) for i in batch) for batch in batches), default=0)


def test_a_batch_is_split_when_cublas_finds_no_memory_and_not_on_its_other_errors():
    def decode(sentences, places):
        if len(sentences) > 2:
            raise RuntimeError(f"CUDA error: CUBLAS_STATUS_{status} when calling `cublasCreate(handle)`")
        return [len(sentences)] * len(sentences)

    def run():
        return run_in_batches(
            tiny_model(), requests([(0,), (1,), (2,)]), Search(), decode, Ranks(), lambda places: None
        )

    status = "ALLOC_FAILED"
    assert run() == [2, 2, 1]
    status = "EXECUTION_FAILED"
    with pytest.raises(RuntimeError, match=status):
        run()
