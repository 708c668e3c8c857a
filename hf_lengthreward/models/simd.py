"""The kernels in `c/`, which are built at installation where there is a compiler for x86. Torch can do all they do.

C checks nothing, so every tensor must be one that `takes` accepts, and every array int64 unless it says otherwise.
"""

import ctypes
import os
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

INSTRUCTION_SETS = ("avx512", "avx2")  # the best first
_VERSION = 1  # as in kernels.h: a checkout may hold a library that was built from older sources
_TYPES = {"p": ctypes.c_void_p, "n": ctypes.c_int64, "d": ctypes.c_double, "i": ctypes.c_int, "-": None}
_SIGNATURES = {  # the result, then the arguments
    "attend_to_past": "ipnnnpnpnpdpn",
    "attend_to_source": "ipnnnpppndpn",
    "checksum": "npnn",
    "log_softmax": "-pnnnn",
    "multiply": "ipnnnppppnpn",
    "rms_norm": "-pnnpdp",
    "top": "-pnpppnnppn",
}


@cache
def load(name: str) -> Any:
    """The library for an instruction set, or None if it was not built or this CPU cannot run it."""
    try:
        loaded = ctypes.CDLL(str(Path(__file__).parent / "c" / f"{name}{EXTENSION_SUFFIXES[0]}"))
    except OSError:
        return None
    if loaded.version() != _VERSION:
        return None
    for function, signature in _SIGNATURES.items():
        getattr(loaded, function).restype, *getattr(loaded, function).argtypes = map(_TYPES.get, signature)
    return loaded


def instruction_set() -> str | None:
    """That of the kernels in use. HF_LENGTHREWARD_KERNELS may name one, or "torch" for none."""
    wanted = os.environ.get("HF_LENGTHREWARD_KERNELS")
    return next((name for name in INSTRUCTION_SETS if wanted in (None, "", name) and load(name)), None)


library: Any = (_name := instruction_set()) and load(_name)


def takes(x: Tensor) -> bool:
    return library is not None and x.is_cpu and x.dtype is torch.float32 and x.is_contiguous()


def check(failed: int) -> None:
    if failed:
        raise MemoryError("a kernel found no memory")


def checksum(x: Tensor) -> int:
    return library.checksum(x.data_ptr(), x.numel(), torch.get_num_threads())


def rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    out, width = torch.empty_like(x), x.shape[-1]
    assert weight.shape == (width,)
    library.rms_norm(x.data_ptr(), x.numel() // width, width, weight.data_ptr(), epsilon, out.data_ptr())
    return out


def log_softmax_(scores: Tensor, *, keep_banned: bool = False) -> Tensor:
    """With `keep_banned`, a row that is all −∞ stays so."""
    library.log_softmax(scores.data_ptr(), *scores.shape, keep_banned, torch.get_num_threads())
    return scores


def top(
    scores: Tensor, totals: np.ndarray, starts: np.ndarray, widths: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each sentence's best `count` of `totals[row] + scores[row, token]`, and their `row · vocabulary + token`."""
    best, places = np.empty((len(starts), count), np.float32), np.empty((len(starts), count), np.int64)
    rows: list[np.ndarray] = [np.ascontiguousarray(totals, np.float32)]
    rows += [np.ascontiguousarray(each, np.int64) for each in (starts, widths)]
    found, threads = (best.ctypes.data, places.ctypes.data), torch.get_num_threads()
    library.top(scores.data_ptr(), scores.shape[1], *(x.ctypes.data for x in rows), *best.shape, *found, threads)
    return best, places


def attend_to_past(projected: Tensor, pool: Tensor, paths: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """See `History`. `paths` is [rows, length] in int64, and `bias` [heads, 1, length]."""
    (rows, length), (_, capacity, heads, width) = paths.shape, pool.shape
    assert projected.shape == (rows, 3 * heads * width) and paths.is_contiguous()
    assert bias is None or (takes(bias) and bias.shape == (heads, 1, length))
    out = projected.new_empty(rows, heads * width)
    past = pool.data_ptr(), capacity, paths.data_ptr(), length, None if bias is None else bias.data_ptr()
    threads = torch.get_num_threads()
    check(library.attend_to_past(projected.data_ptr(), rows, heads, width, *past, scale, out.data_ptr(), threads))
    return out


def attend_to_source(queries: Tensor, source: Tensor, spans: Tensor, longest: int, heads: int, scale: float) -> Tensor:
    """`source` is [tokens, keys and values]. `spans` is [2, rows] in int64: each row's first token, and how many."""
    (rows, size), out, firsts = queries.shape, torch.empty_like(queries), spans.data_ptr()
    assert spans.shape == (2, rows) and source.shape[1] == 2 * size
    read, threads = (source.data_ptr(), firsts, firsts + 8 * rows, longest), torch.get_num_threads()
    check(
        library.attend_to_source(queries.data_ptr(), rows, heads, size // heads, *read, scale, out.data_ptr(), threads)
    )
    return out
