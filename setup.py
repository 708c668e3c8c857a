"""The kernels in C. Where they do not build, torch does their work, and the first decode on a CPU says so."""

import os
import platform
import sys
import zlib
from pathlib import Path

from setuptools import Extension, setup

FOLDER = Path("hf_lengthreward/core/kernels/c")
AVX512 = ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"]
X86 = {"avx2": ["-mavx2", "-mfma"], "avx512": AVX512, "avx512_vnni": [*AVX512, "-mavx512vnni"]}
ARM = {"neon": ["-march=armv8.2-a+dotprod"]}


def kernels(name: str) -> Extension:
    """A plain shared library. It calls nothing of Python, so one build serves every version."""
    return Extension(
        ".".join([*FOLDER.parts, name]),
        [f"{FOLDER.as_posix()}/{name}.c"],
        depends=sorted(path.as_posix() for path in FOLDER.glob("*.h")),
        extra_compile_args=[
            *("-O2", "-g0", "-ffp-contract=fast", "-fno-strict-aliasing", *(X86 | ARM)[name]),
            f"-DINTERFACE_CHECKSUM={zlib.crc32((FOLDER / 'interface.h').read_bytes())}",
        ],
        libraries=["m"],
        py_limited_api=True,
        optional="CIBUILDWHEEL" not in os.environ,  # a wheel for others must have them
    )


if __name__ == "__main__":
    if sys.platform == "darwin":  # python.org's Python would compile each file for both of Apple's processors
        os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
    setup(
        ext_modules=[*map(kernels, ARM if platform.machine().lower() in ("aarch64", "arm64") else X86)],
        options={"bdist_wheel": {"py_limited_api": "cp310"}},
    )
