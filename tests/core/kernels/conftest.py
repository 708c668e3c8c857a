import os
from functools import cache

import pytest
import torch

from hf_lengthreward.core.kernels import builds, products, simd
from tests.core.kernels.emulated import COMPILERS, Emulated, cross_compile, missing_tools

BUILDS = [(name, threads) for name in builds.NAMES for threads in (1, 2)]
BUILDS += [(compiler, 2) for compiler in COMPILERS]  # for NEON, under qemu


@pytest.fixture(scope="session")
def cross_compiled(tmp_path_factory):
    return cache(lambda compiler: cross_compile(compiler, tmp_path_factory.mktemp(compiler)))


@pytest.fixture(params=BUILDS, ids=lambda p: f"neon-by-{p[0]}" if p[0] in COMPILERS else f"{p[0]}-{p[1]}")
def kernels(request, monkeypatch, cross_compiled, tmp_path):
    """Puts one build of the kernels in use."""
    name, threads = request.param
    if name in COMPILERS:
        if missing := missing_tools(name):
            (pytest.fail if os.environ.get("REQUIRE_QEMU") else pytest.skip)(f"needs {', '.join(missing)}")
        monkeypatch.chdir(request.config.rootpath)
        library = Emulated(cross_compiled(name), tmp_path / "shared")
        request.addfinalizer(library.close)
        monkeypatch.setattr(simd, "address", library.address)
    else:
        library = simd.connected(builds.load(name)) or pytest.skip(f"there are no {name} kernels here")
    monkeypatch.setattr(simd, "library", library)
    monkeypatch.setattr(products, "_known_to_be_fast", lambda: True)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    torch.manual_seed(0)
