"""Warnings for the two ways in which a CPU does without our kernels."""

import warnings
import weakref
from functools import cache
from typing import Any

import torch

from . import simd

_warned: "weakref.WeakSet[Any]" = weakref.WeakSet()


def warn_if_slow(model: Any) -> None:
    """Each warning comes once: for the process, or for the model."""
    if model.device.type != "cpu":
        return
    if simd.build.fault:
        _warn_of_no_kernels(simd.build.fault)
    if model.dtype in (torch.float16, torch.bfloat16) and model not in _warned:
        _warned.add(model)
        warnings.warn(
            f"this model is in {str(model.dtype).removeprefix('torch.')} on a CPU, and hf_lengthreward's fast kernels "
            'need float32: call model.float(), or load it with dtype="float32"',
            stacklevel=2,
        )


@cache
def _warn_of_no_kernels(fault: str) -> None:
    warnings.warn(f"hf_lengthreward is running without its fast CPU kernels, because {fault}", stacklevel=2)
