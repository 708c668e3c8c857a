import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hf_lengthreward.core.kernels import builds
from hf_lengthreward.core.kernels.builds import VARIABLE, best_build

FLAGS = {"avx512_vnni": "avx512_vnni", "avx512": "avx512bw", "avx2": "avx2", "neon": "asimddp"}  # in /proc/cpuinfo


@pytest.fixture(autouse=True)
def no_wish(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)


@pytest.mark.skipif(not os.environ.get("CI"), reason="a checkout may be used without a build")
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs Linux with GCC")
def test_an_installation_uses_the_best_kernels_that_the_cpu_has():
    flags = Path("/proc/cpuinfo").read_text().split()
    assert best_build().name == next((name for name, flag in FLAGS.items() if flag in flags), "torch")


def test_the_kernels_can_be_turned_off_without_a_fault(monkeypatch):
    monkeypatch.setenv(VARIABLE, "torch")
    assert best_build() == ("torch", None, "")


@pytest.mark.parametrize(
    ("system", "machine", "cure"),
    [
        ("linux", "aarch64", "install GCC or clang"),
        ("darwin", "arm64", "xcode-select --install"),
        ("win32", "AMD64", "use WSL"),
        ("linux", "riscv64", f"none for riscv64 processors: set {VARIABLE}=torch"),
    ],
)
def test_with_nothing_built_the_fault_names_the_cure(system, machine, cure, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(platform, "machine", lambda: machine)
        build = best_build(tmp_path)
    assert build.library is None and cure in build.fault


def test_a_damaged_library_and_an_unknown_name_are_told_apart(monkeypatch, tmp_path):
    (tmp_path / "avx2.abi3.so").write_text("damaged")
    assert "cannot be loaded" in best_build(tmp_path).fault
    monkeypatch.setenv(VARIABLE, "sse")
    assert "is 'sse': unset it, or name one of avx2, torch" in best_build(tmp_path).fault


@pytest.mark.skipif(not best_build().library, reason="needs our kernels")
def test_a_library_that_was_built_for_another_interface_is_not_used(monkeypatch, tmp_path):
    shutil.copy(builds._FOLDER / f"{best_build().name}.abi3.so", tmp_path)
    monkeypatch.setattr(builds, "_INTERFACE", builds._INTERFACE + b"\n")
    assert best_build(tmp_path).library is None and "other sources" in best_build(tmp_path).fault


def test_the_version_names_the_kernels_without_importing_torch():
    command = [sys.executable, "-X", "importtime", "-m", "hf_lengthreward", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[3])
    assert done.stdout.splitlines()[1].startswith(f"CPU kernels: {best_build().name}")
    assert " torch\n" not in done.stderr
