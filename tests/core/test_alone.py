import os
import subprocess
import sys


def test_core_runs_with_only_torch_and_transformers(tmp_path, request):
    command = [sys.executable, "-m", "tests.core.alone_program", str(tmp_path)]
    environment = {name: value for name, value in os.environ.items() if name != "HF_LENGTHREWARD_KERNELS"}
    done = subprocess.run(command, cwd=request.config.rootpath, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
