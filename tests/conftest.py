import os
import re
from importlib.util import find_spec

import pytest

# Tiny models gain nothing from threads, and test workers would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

if find_spec("hypothesis"):  # `pytest -m gpu` runs without it
    from hypothesis import HealthCheck, settings

    settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` imports only the files that have such tests, so it needs no library but torch and Transformers."""
    if config.option.markexpr != "gpu":
        return None
    files = collection_path.rglob("test_*.py") if collection_path.is_dir() else [collection_path]
    return None if any(re.search(rb"mark\.gpu|import .*\bCUDA\b", file.read_bytes()) for file in files) else True


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
