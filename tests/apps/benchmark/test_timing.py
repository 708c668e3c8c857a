import math

import pytest

import hf_lengthreward as hlr
from hf_lengthreward.apps.benchmark import meters
from hf_lengthreward.apps.benchmark.meters import Turns, speed_up, take_turns
from hf_lengthreward.apps.benchmark.suite import Suite
from hf_lengthreward.apps.benchmark.systems import generate
from hf_lengthreward.apps.benchmark.workload import random_sentences, save_random_opus_mt, sorted_batches


def test_systems_take_turns_at_going_first_and_stop_before_the_deadline(monkeypatch):
    calls = []
    monkeypatch.setattr(meters, "perf_counter", lambda: sum(calls))
    systems = {name: lambda batch, cost=cost: calls.append(cost) or batch for name, cost in {"a": 1, "b": 3}.items()}
    found = take_turns(systems, [[turn] for turn in range(9)], deadline=15)
    assert calls == [1, 3, 3, 1, 1, 3]
    assert found == {"a": Turns([1, 1, 1], [0, 1, 2]), "b": Turns([3, 3, 3], [0, 1, 2])}


def test_the_interval_is_students():
    ratio = speed_up(Turns([1, 1, 1, 1, 1]), Turns([1.8, 1.9, 2, 2.1, 2.2]))
    half = 2.776 * math.sqrt(0.025 / 4) / math.sqrt(5)  # the table's value for 4 degrees of freedom
    assert (ratio.times, *ratio.interval) == pytest.approx((2, 2 / math.exp(half), 2 * math.exp(half)), rel=1e-3)
    assert speed_up(Turns([1, 1]), Turns([2, 3])).interval is None


def test_batches_hold_like_lengths_and_start_in_the_middle():
    batches = sorted_batches(["x" * length for length in (5, 1, 4, 2, 6, 3)], 2, 4)
    assert [[*map(len, batch)] for batch in batches] == [[3, 4], [1, 2], [5, 6], [3, 4]]


def test_no_timed_text_is_used_to_warm_up():
    suite = Suite(["a", "b", "a", "c"], math.inf)
    assert (suite.warm_up, suite.timed) == (["a"], ["b", "c"])


def test_the_random_model_ends_each_output_near_its_sources_length(tmp_path):
    save_random_opus_mt(tmp_path)
    model, tokenizer = hlr.load_model(tmp_path, device="cpu")
    words, lengths = " ".join(random_sentences(3)).split(), [8, 20, 40]
    outputs = generate(model, tokenizer, [" ".join(words[:length]) for length in lengths], 1)
    assert [len(output.split()) for output in outputs] == pytest.approx(lengths, rel=0.2, abs=2)
