"""Which build of the kernels in `c/` this machine runs, or why it runs none. It needs no torch."""

import os
import platform
import sys
import zlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

VARIABLE = "HF_LENGTHREWARD_KERNELS"
NAMES = ("avx512_vnni", "avx512", "avx2", "neon")  # the best first
TORCH = "torch"  # the variable's value for none of them

_FOLDER = Path(__file__).parent / "c"
_INTERFACE = (_FOLDER / "interface.h").read_bytes()
_REINSTALL = "install hf-lengthreward again, with --force-reinstall --no-deps --no-cache-dir"
_ACCEPT = f"set {VARIABLE}={TORCH} to hide this"

try:
    from cffi import FFI
except ImportError:
    ffi: Any = None
else:
    ffi = FFI()
    ffi.cdef(_INTERFACE.decode())


class Build(NamedTuple):
    name: str
    library: Any = None  # has the functions of interface.h
    fault: str = ""  # why there is no library, and what to do about it


@cache
def load(name: str, folder: Path = _FOLDER) -> Build:
    try:
        # It is never unloaded, since packed weights are released through it even while Python exits.
        library = ffi.dlopen(str(folder / f"{name}.abi3.so"), getattr(os, "RTLD_NODELETE", 0))
    except OSError as error:
        return Build(TORCH, fault=f"they cannot be loaded ({error}): {_REINSTALL}")
    if library.interface_checksum() != zlib.crc32(_INTERFACE):
        return Build(TORCH, fault=f"they were built from other sources: {_REINSTALL}")
    if not library.runs_on_this_cpu():
        return Build(TORCH, fault=f"this CPU lacks the instructions for the {name} kernels: {_ACCEPT}")
    return Build(name, library)


def best_build(folder: Path = _FOLDER) -> Build:
    """The best that this CPU runs, unless HF_LENGTHREWARD_KERNELS names one."""
    wanted, built = os.environ.get(VARIABLE), [name for name in NAMES if (folder / f"{name}.abi3.so").exists()]
    if wanted == TORCH:
        return Build(TORCH)
    if ffi is None:
        return Build(TORCH, fault=f"cffi is not installed: pip install cffi, or {_ACCEPT}")
    if not built:
        return Build(TORCH, fault=_why_not_built())
    if wanted and wanted not in built:
        return Build(TORCH, fault=f"{VARIABLE} is {wanted!r}: unset it, or name one of {', '.join([*built, TORCH])}")
    builds = [load(name, folder) for name in ([wanted] if wanted else built)]
    return next((build for build in builds if build.library), builds[-1])


def _why_not_built() -> str:
    if sys.platform == "win32":
        return f"there are none for Windows: use WSL, or {_ACCEPT}"
    if platform.machine().lower() not in ("x86_64", "amd64", "aarch64", "arm64"):
        return f"there are none for {platform.machine()} processors: {_ACCEPT}"
    compiler = "run xcode-select --install" if sys.platform == "darwin" else "install GCC or clang"
    return f"they were not compiled when it was installed: {compiler}, and {_REINSTALL}"
