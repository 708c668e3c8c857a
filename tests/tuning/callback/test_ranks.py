import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import hf_lengthreward as hlr
from hf_lengthreward import load_model

from .multilingual import expected_of, save_base
from .training import CAP, REFERENCES, SOURCES


def test_two_ranks_get_the_reward_of_one_process_and_only_the_first_writes(tmp_path):
    save_base(tmp_path / "base")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    shared["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.tuning.callback.rank_program", tmp_path],
            cwd=Path(__file__).parents[3],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    expected = [None]
    for step in (2, 4):
        model, tokenizer = load_model(tmp_path / "tuned" / f"checkpoint-{step}", device="cpu")
        options = {"initial_reward": expected[-1], "batch_size": 2, "progress": False, **CAP}
        expected.append(hlr.tune(model, tokenizer, SOURCES, REFERENCES, **options).word_reward)
    common = {"ranks": 2, "same_weights": True, "rewards": expected[1:], "restored": expected[-1]}
    common["needless_imports"] = []  # training with the callback loads no file format and no command
    common["multilingual"] = expected_of(tmp_path / "lora" / "checkpoint-2")
    reports = [json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1)]
    assert reports == [common | {"writes": 2}, common | {"writes": 0}]
