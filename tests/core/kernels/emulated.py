"""The NEON kernels on a machine of another kind: cross-compiled, run by qemu, and called like a loaded library.

Both processes map one file at the same address. `address` gives C a place there, and each call copies to and from it.
"""

import ctypes
import mmap
import runpy
import shutil
import struct
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from hf_lengthreward.core.kernels.builds import ffi

HERE = Path(__file__).parent
COMPILERS = {"gcc": ["aarch64-linux-gnu-gcc"], "clang": ["clang", "--target=aarch64-linux-gnu"]}
_BYTES, _ADDRESS = 2**28, 2**45  # far from where either process puts anything


def missing_tools(compiler):
    return [tool for tool in ("qemu-aarch64", COMPILERS["gcc"][0], COMPILERS[compiler][0]) if not shutil.which(tool)]


def cross_compile(compiler, folder):
    """With the flags of a real build. Returns the command that starts the kernels."""
    neon = runpy.run_path(str(HERE.parents[2] / "setup.py"))["kernels"]("neon")
    library, server = folder / "neon.so", folder / "server"
    flags = [*neon.extra_compile_args, "-Wall", "-Werror", "-shared", "-fPIC", *(f"-l{x}" for x in neon.libraries)]
    subprocess.run([*COMPILERS[compiler], *neon.sources, *flags, "-o", library], check=True)
    subprocess.run([*COMPILERS["gcc"], HERE / "kernel_server.c", "-fopenmp", "-ldl", "-o", server], check=True)
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", server, library]


class Emulated:
    def __init__(self, command, shared):
        with shared.open("w+b") as file:
            file.truncate(_BYTES)
            self._memory = mmap.mmap(file.fileno(), _BYTES)
        self._places, self._used = {}, 0  # (our address, bytes) → (the place in the file, what keeps ours alive)
        command = [*command, shared, str(_ADDRESS), str(_BYTES)]
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self._server.communicate()
        assert self._server.returncode == 0

    def address(self, x):
        if x is None:
            return ffi.NULL
        return ffi.cast(
            "void *", self._share(x.ctypes.data if isinstance(x, np.ndarray) else x.data_ptr(), x.nbytes, x)
        )

    def _share(self, start, size, owner):
        if (start, size) not in self._places:
            self._places[start, size] = self._used, owner
            self._used += size + -size % 64
        return _ADDRESS + self._places[start, size][0]

    def _number(self, argument):
        if not isinstance(argument, ffi.CData):
            return int(argument)
        number = int(ffi.cast("intptr_t", argument))
        is_ours = ffi.typeof(argument).item.cname not in ("void", "Weights")  # a struct from `ffi.new`
        return self._share(number, len(ffi.buffer(argument)), argument) if is_ours else number

    def _call(self, name, *arguments):
        numbers = [*map(self._number, arguments)]
        before = {key: ctypes.string_at(*key) for key in self._places}
        for (start, size), (place, _) in self._places.items():
            self._memory[place : place + size] = before[start, size]
        self._server.stdin.write(struct.pack("32s10q", name.encode(), *numbers, *[0] * (10 - len(numbers))))
        self._server.stdin.flush()
        (result,) = struct.unpack("q", self._server.stdout.read(8))
        for (start, size), (place, _) in self._places.items():
            if (after := self._memory[place : place + size]) != before[start, size]:
                ctypes.memmove(start, after, size)
        if name in ("pack", "borrow"):
            return ffi.cast("Weights *", result)
        return result if name == "checksum" else result % 2**32

    def __getattr__(self, name):
        return partial(self._call, name)

    def release(self, weights):
        """The garbage collector may call this in the middle of another call, or after the last."""
