"""Real CPU ranks, connected over the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.tiny import tiny_texts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

ROOT = Path(__file__).parents[3]


@pytest.fixture
def port(cli):
    Path("en").write_text("\n".join(tiny_texts(11)))
    Path("de").write_text("\n".join(tiny_texts(11, seed=1, shortest=6, longest=14)))
    Path("one").write_text(tiny_texts(1)[0])
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return str(free.getsockname()[1])


@contextmanager
def started(command, log, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | variables
    with open(f"{log}.out", "w") as out, open(f"{log}.err", "w") as err:
        process = subprocess.Popen(command, stdout=out, stderr=err, env=env, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def test_the_cpu_recipe_prints_what_one_process_prints(cli, model_folder, port):
    arguments = "translate --input en --batch-size 2 --chunk-lines 7 --word-reward 1 --model"
    command = [ROOT / "recipes/launch/cpu.sh", *arguments.split(), model_folder]
    with started(command, "launch", PORT=port, RANKS="2") as launcher:
        assert launcher.wait(600) == 0, Path("launch.err").read_text()
    assert Path("launch.out").read_text() == cli(arguments, model_folder).out
    assert Path("launch.err").read_text().count("translated 11 lines") == 1


def test_ranks_agree_with_one_process_and_one_that_fails_ends_the_run(cli, model_folder, port):
    pairs = "--source en --reference de --batch-size 2 --json"
    commands = [
        f"tune {pairs} --output tuned",
        f"tune {pairs} --learned-rewards --max-new-tokens 5 --source-lang en --target-lang en",
        f"evaluate {pairs} --word-reward 2 --baseline",
        "translate --input one --format jsonl",
    ]
    command = [
        sys.executable,
        "-m",
        "tests.apps.cli.rank",
        model_folder,
        *commands,
        "translate --input en --output out",
    ]
    world = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    with ExitStack() as stack:  # with no launcher to stop the survivor
        ranks = [
            stack.enter_context(started(command, rank, RANK=rank, LOCAL_RANK=rank, ACCELERATE_USE_CPU="true", **world))
            for rank in "01"
        ]
        assert [rank.wait(600) for rank in ranks] == [1, 1]
    assert "ZeroDivisionError" in Path("1.err").read_text() and not list(Path().glob("out*"))
    saved = Path("tuned/length_config.json").read_text()
    assert Path("1.out").read_text() == ""
    assert Path("0.out").read_text() == "".join(
        cli(line, "--device cpu --model", model_folder).out for line in commands
    )
    assert Path("tuned/length_config.json").read_text() == saved
