import json
from pathlib import Path

import pytest
import torch

from hf_lengthreward.apps.benchmark import suite
from tests.tiny import tiny_texts


@pytest.fixture
def benchmark(cli, model_folder, monkeypatch):
    """Runs the command on a tiny model, and returns its figures of each kind."""
    monkeypatch.setattr(suite, "MOST_ROUNDS", 3)
    monkeypatch.setattr(suite, "find_spec", lambda _: None)
    monkeypatch.setattr("hf_lengthreward.apps.benchmark.systems._max_length", lambda _: 4)
    Path("texts").write_text("\n".join(tiny_texts(40)))

    def benchmark():
        run = cli("benchmark --device cpu --input texts --json --model", model_folder)
        assert run.status == 0, run.err
        figures = [json.loads(line) for line in run.out.splitlines()]
        assert [figure["kind"] for figure in figures[:3]] == ["setup", "check", "check"]
        return {kind: [each for each in figures if each["kind"] == kind] for kind in ("check", "speed", "skipped")}

    return benchmark


def test_the_largest_batch_is_the_last_that_fits_and_all_systems_get_the_same_batches(benchmark, monkeypatch):
    generate, batches = suite.generate, {}

    def in_little_memory(model, tokenizer, texts, num_beams):
        if len(texts) * num_beams > 128:
            raise torch.OutOfMemoryError("CUDA out of memory")
        batches.setdefault("generate" in vars(model), []).append(texts)
        return generate(model, tokenizer, texts, num_beams)

    monkeypatch.setattr(suite, "generate", in_little_memory)
    found = benchmark()
    ours = [figure for figure in found["speed"] if figure["system"] == "ours"]
    assert [(each["batch"], each["beams"]) for each in ours] == [(32, 1), (32, 4), (1, 1), (1, 4), (128, 1)]
    assert [(each["beams"], each["reason"]) for each in found["skipped"]] == [(4, "there is too little memory")]
    assert batches[True] == batches[False]
    assert [check["identical"] for check in found["check"]] == [{"ours": 8}] * 2


def test_outputs_that_differ_are_counted(benchmark, monkeypatch):
    def wrong_if_enabled(model, tokenizer, texts, num_beams):
        return ["wrong" if "generate" in vars(model) and place == 0 else "right" for place in range(len(texts))]

    monkeypatch.setattr(suite, "generate", wrong_if_enabled)
    assert [check["identical"] for check in benchmark()["check"]] == [{"ours": 7}] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-seconds nan", "--max-seconds must be a finite number"),
        ("--input one", "need --model"),
        ("--model m --input missing", "missing: No such file"),
        ("--model m --input one", "at least two different lines"),
        ("--model m --input latin", "not in UTF-8"),
    ],
)
def test_a_mistake_is_named(cli, options, message):
    Path("one").write_text("same\n\nsame\n")
    Path("latin").write_bytes(b"caf\xe9\nth\xe9\n")
    run = cli("benchmark", options)
    assert (run.status, run.out) == (2, "") and message in run.err
