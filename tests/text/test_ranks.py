import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from hf_lengthreward import Translator
from tests.tiny import tiny_model, tiny_tokenizer

from . import rank_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each of two CPU processes saw."""
    folder = tmp_path_factory.mktemp("ranks")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    sizes = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", rank_program.__name__, folder],
            env=os.environ | group | sizes | {"RANK": rank, "LOCAL_RANK": rank},
            cwd=Path(__file__).parents[2],
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


def test_every_rank_gets_exactly_the_results_of_one_process(ranks):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        expected = rank_program.results(Translator(tiny_model(), tiny_tokenizer(), **rank_program.OPTIONS))
    finally:
        torch.set_num_threads(threads)
    assert [rank["results"] for rank in ranks] == [expected, expected]


def test_each_batch_is_decoded_once_and_progress_counts_every_line(ranks):
    assert [rank["batches"] for rank in ranks] == [9, 9]
    assert [rank["progress"] for rank in ranks] == [36, 36]


@pytest.mark.parametrize(
    ("case", "starts"),
    [
        ("decode_error", ["RuntimeError: rank 1 failed: ZeroDivisionError", "ZeroDivisionError"]),
        ("progress_error", ["ZeroDivisionError", "RuntimeError: rank 0 failed: ZeroDivisionError"]),
        ("input_error", ["InputError: rank 1 failed: InputError: line 2", "InputError: line 2"]),
        ("different_texts", ["InputError: the ranks were given different texts"] * 2),
    ],
)
def test_an_error_on_one_rank_is_raised_on_all_and_leaves_them_in_step(ranks, case, starts):
    for rank, start in zip(ranks, starts, strict=True):
        assert rank[case].startswith(start)
        assert rank["afterwards"] == rank["results"]["one"]
