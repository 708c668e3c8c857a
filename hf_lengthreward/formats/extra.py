"""The libraries of the `documents` extra. Each is imported when a file needs it."""

from importlib import import_module
from typing import Any

from ..errors import InputError


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"this format needs {name}, of the extra hf-lengthreward[documents]: pip install {name}"
        ) from None
