"""The kernels in C. Where they do not build, as on ARM or without a compiler, torch does their work."""

from glob import glob

from setuptools import Extension, setup

FOLDER = "hf_lengthreward/models/c"
FLAGS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni", "-mfma"],
}

setup(
    ext_modules=[
        Extension(
            f"{FOLDER.replace('/', '.')}.{name}",
            [f"{FOLDER}/{name}.c"],
            depends=sorted(glob(f"{FOLDER}/*.h")),
            extra_compile_args=["-O2", "-g0", "-ffp-contract=fast", "-fno-strict-aliasing", "-fopenmp", *flags],
            extra_link_args=["-fopenmp"],
            libraries=["m"],
            optional=True,
        )
        for name, flags in FLAGS.items()
    ]
)
